package selftest

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheRouteIsReadFromTheLog(t *testing.T) {
	var got Route
	got.add(routeIn(`a:1:1 [0] NCCL INFO NET/Plugin: Loaded net plugin AWS Libfabric (v8)
a:1:1 [0] NCCL INFO Using network AWS Libfabric
a:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read
a:1:1 [0] NCCL INFO Channel 01/0 : 0[0] -> 1[1] via P2P/CUMEM/read
a:1:1 [0] NCCL INFO Channel 00 : 0[0] -> 2[2] via SHM/direct/direct
a:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/AWS Libfabric/0(1)/GDRDMA/Shared
`))
	got.add(routeIn("b:1:1 [0] NCCL INFO Using network Socket\nb:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [receive] via NET/Socket/0\n"))
	want := Route{[]string{"NET/AWS Libfabric/GDRDMA", "NET/Socket", "P2P", "SHM"}, []string{"AWS Libfabric", "Socket"}, []string{"AWS Libfabric"}}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}
