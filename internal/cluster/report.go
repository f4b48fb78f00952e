package cluster

import (
	"fmt"
	"slices"

	"ncclbuild/builder"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/install"
	"ncclbuild/internal/library"
	"ncclbuild/internal/selftest"
)

// Outcome is how a node ended.
type Outcome string

// The outcomes.
const (
	Installed     Outcome = "installed"
	Unchanged     Outcome = "unchanged"
	RolledBack    Outcome = "rolled back"
	WouldInstall  Outcome = "would install"
	WouldRollBack Outcome = "would roll back"
	Failed        Outcome = "failed"
	Matches       Outcome = "matches" // with -status
	// PoweredDown is for a node that a dry run left alone, because a job would have booted it.
	PoweredDown Outcome = "powered down"
)

// Node is one node's row of the report.
type Node struct {
	Name     string           `json:"name"`
	GPUs     string           `json:"gpus"`
	Glibc    dotted.Version   `json:"glibc"`
	Outcome  Outcome          `json:"outcome"`
	Key      files.Digest     `json:"key,omitempty"`
	Selftest selftest.Outcome `json:"selftest,omitempty"`
	Message  string           `json:"message,omitempty"`
	Fix      string           `json:"fix,omitempty"`
	// Existing is the NCCL that the node's programs loaded before this run.
	Existing *library.Summary `json:"existing,omitempty"`
	// Loads is the NCCL that its programs get, with -status.
	Loads  string       `json:"loads,omitempty"`
	SHA256 files.Digest `json:"sha256,omitempty"`
	// InPlace is the NCCL that a rollback leaves there, or would.
	InPlace *install.InPlace `json:"in_place,omitempty"`

	partition   string // for its jobs, which may be a list
	listedIn    string // one partition that has it
	hasRun      bool   // its self-test has used a GPU
	lacksPython bool   // that was the artifact's own program, which cannot run across nodes
	cpus        int
	state       state
	booted      bool // a job was submitted to it while it was powered down
	survey      Survey
}

// Build is one artifact of the run.
type Build struct {
	Key     files.Digest `json:"key"` // empty in a dry run that has no toolkit yet
	Targets string       `json:"targets"`
	Missing bool         `json:"missing"` // the store lacked it
	Built   bool         `json:"built"`
	On      string       `json:"on,omitempty"`
	Lock    string       `json:"lock,omitempty"` // the path of its lock

	nodes   []*Node
	locked  builder.Request // its Lock names the lock of the build
	result  builder.Result  // as the building node reported it
	payload string
	// ownSource is the folder of a source that is not in the store. Only the building node gets it.
	ownSource, payloadWithSource string
}

// Report is what a run did.
type Report struct {
	Tag    string   `json:"tag"`
	Builds []*Build `json:"builds"`
	Nodes  []*Node  `json:"nodes"`
	// Across has a result for each partition in which at least two nodes have run the library.
	Across []Across `json:"across,omitempty"`
	// Upgrade is the install that a rollback undoes, as one of the nodes has recorded it.
	Upgrade *install.Entry `json:"upgrade,omitempty"`
}

func (n *Node) fail(err error) { n.Outcome, n.Message, n.Fix = Failed, err.Error(), fault.FixOf(err) }

func (n *Node) leaveDown() {
	n.Outcome, n.Message = PoweredDown, fmt.Sprintf("Slurm says that it is %s, and a command that only looks boots no node", n.state)
}

func failAll(nodes []*Node, err error) {
	for _, n := range nodes {
		n.fail(err)
	}
}

func healthy(nodes []*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return n.Outcome == Failed || n.Outcome == PoweredDown })
}
