package cluster

import (
	"io"
	"slices"
	"testing"

	"ncclbuild/gencode"
	"ncclbuild/toolchain"
)

func TestAFileServerSharesItsClientsPlace(t *testing.T) {
	var nodes []*Node
	for _, folder := range []Folder{{"/env", 7, "server"}, {"/env", 7, ""}, {"/env", 8, ""}, {"/opt", 9, "one"}, {"/opt", 9, "another"}} {
		nodes = append(nodes, &Node{survey: Survey{Place: folder}})
	}
	if places := placesOf(nodes); len(places) != 4 || len(places[0].nodes) != 2 {
		t.Errorf("%d places, the first with %d nodes", len(places), len(places[0].nodes))
	}
}

func TestASharedPlaceKeepsItsTargets(t *testing.T) {
	// The code for an absent A100 also runs on the GPU that is there.
	n := &Node{}
	n.survey.Destination.Hardware.GPUs, n.survey.Status.Gencode = []toolchain.GPU{{Capability: 86}}, gencode.ForGPUs(80, 86)
	p := placesOf([]*Node{n})[0]
	(&Cluster{Notes: io.Discard}).keepTargets(p)
	if got := p.destination.Hardware.Capabilities(); !slices.Equal(got, []gencode.Capability{80, 86}) {
		t.Errorf("plans for %v", got)
	}
}
