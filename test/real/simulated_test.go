package real

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/dev/kit"
	"ncclbuild/test/simulator"
)

// simulatedKernels is the -only pattern of the NCCL that runs on the simulator.
const simulatedKernels = "SendRecv|AllReduce Sum f32 RING *|AllGather RING *|Broadcast RING *|ReduceScatter Sum f32 RING *"

// m40Lock pins a build of those kernels for an M40, by the method that has the fallback for memory pools.
const m40Lock = "testdata/method-5/few-sm52.lock"

// simulatedNCCL returns a shell, and real NCCL for an M40 that is linked against the simulator. The tests share one build.
func simulatedNCCL(t *testing.T) (*kit.Shell, *simulator.Binary) {
	t.Helper()
	s := sharing(shell(t))
	result := buildReleasedLock(t, s, m40Lock, "-source="+cuda(t, "12.6").source)
	return s, simulator.Link(t, result.Dir, lockedToolkit(t))
}

// within returns the same shell for a subtest.
func within(t *testing.T, s *kit.Shell) *kit.Shell {
	other := *s
	other.T = t
	return &other
}

// wantNoted demands that a simulated machine's log has a line that starts with each text.
func wantNoted(t *testing.T, m simulator.Machine, texts ...string) {
	t.Helper()
	log := "\n" + string(kit.Must(os.ReadFile(m.Log))(t))
	for _, text := range texts {
		if !strings.Contains(log, "\n"+text) {
			t.Errorf("the simulator's log lacks %q:%s", text, log)
		}
	}
}

func TestCISimulatedCollectivesOverEachTransport(t *testing.T) {
	t.Parallel()
	s, nccl := simulatedNCCL(t)
	for _, c := range []struct {
		name      string
		machine   simulator.Machine
		ranks     int
		env, used string
	}{
		{"P2P", simulator.Machine{Card: simulator.M40}, 2, "NCCL_CUMEM_ENABLE=1", "via P2P/CUMEM"},
		{"P2P by CUDA's older IPC", simulator.Machine{Card: simulator.M40}, 2, "NCCL_CUMEM_ENABLE=0", "via P2P/IPC"},
		{"shared memory", simulator.Machine{Card: simulator.M40, GPUs: 3, NoPeers: true}, 3, "NCCL_CUMEM_ENABLE=1", "via SHM"},
		{"sockets", simulator.Machine{Card: simulator.M40, GPUs: 1, HostFrom: "RANK"}, 2, "NCCL_CUMEM_ENABLE=1", "via NET/Socket"},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.machine.Log = s.Path(c.name + ".log")
			result := nccl.Exercise(within(t, s).With("NCCL_DEBUG=INFO", c.env), c.machine, "collectives", c.ranks)
			result.Want(0, "passed", "NCCL version 2.29.7", c.used, "Bootstrap: Using lo:127.0.0.1")
			if checked := strings.Count(result.Stdout, "right: "); checked != 5*3 {
				t.Errorf("%d results were checked, not five collectives at three sizes", checked)
			}
			wantNoted(t, c.machine, "function _Z41ncclDevFunc_AllReduce_Sum_f32_RING_SIMPLE")
		})
	}
}

func TestCISimulatedGraph(t *testing.T) {
	t.Parallel()
	s, nccl := simulatedNCCL(t)
	m40 := simulator.Machine{Card: simulator.M40, Log: s.Path("m40.log")}
	nccl.Exercise(s, m40, "graph", 2).Want(0, "right: graph", "passed")
	wantNoted(t, m40, "call cudaGraphRetainUserObject", "call cudaMalloc\n")

	t.Log("over sockets the graph also calls the host, and a card with pools uses one")
	pools := simulator.Machine{Card: simulator.M40.WithPools(), HostFrom: "RANK", Log: s.Path("pools.log")}
	nccl.Exercise(s, pools, "graph", 2).Want(0, "right: graph", "passed")
	wantNoted(t, pools, "call cudaLaunchHostFunc", "call cudaMallocFromPoolAsync")
}

// NCCL frees a destroyed graph's memory just after a later launch. If that waits for the device, a rank does not return
// from its call until its peers have made theirs.
func TestCISimulatedHandshakeAfterAGraph(t *testing.T) {
	t.Parallel()
	s, nccl := simulatedNCCL(t)
	for name, card := range map[string]simulator.Card{
		"with pools":        simulator.M40.WithPools(),
		"with the fallback": simulator.M40,
	} {
		t.Run(name, func(t *testing.T) {
			nccl.Exercise(within(t, s), simulator.Machine{Card: card}, "handshake", 2).Want(0, "after a handshake", "passed")
		})
	}
}

func TestCISimulatedFaultsAreFound(t *testing.T) {
	t.Parallel()
	s, nccl := simulatedNCCL(t)
	for _, c := range []struct {
		name    string
		fault   simulator.Fault
		machine simulator.Machine
		shows   []string
	}{
		{"a wrong add", simulator.WrongAdd, simulator.Machine{}, []string{"wrong all-reduce"}},
		{"a shifted table", simulator.ShiftedTable, simulator.Machine{}, []string{"wrong "}},
		{"a hang", simulator.Hang, simulator.Machine{Patience: 1}, []string{"waits for ever", "planted", "the launch timed out"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.machine.Card, c.machine.Planted = simulator.M40, nccl.Plant(t, c.fault)
			nccl.Exercise(within(t, s), c.machine, "collectives", 2).Want(1, c.shows...)
			nccl.On(within(t, s), c.machine).Run("selftest", "-path="+nccl.Path, "-partial", "-force", "-json").Want(1).Field("allreduce", "failed")
		})
	}
}

// The lock differs from m40Lock only in its method.
func TestSlowTheOldFallbackHangsAndIsReported(t *testing.T) {
	s, source := sharing(shell(t)), "-source="+cuda(t, "12.6").source
	const lock = "testdata/method-4/few-sm52.lock"
	old := simulator.Link(t, buildReleasedLock(t, s, lock, source).Dir, lockedToolkit(t))
	old.Exercise(s, simulator.Machine{Card: simulator.M40, Patience: 5}, "handshake", 2).Want(1, "waits for ever")
	options := []string{"-lock=" + filepath.Base(lock), source, "-cuda=" + lockedToolkit(t)}
	s.Run(append([]string{"plan"}, options...)...).Want(0, "can hang a program that destroys a CUDA graph")
	s.Run(append([]string{"install", "-prefix=p", "-partial"}, options...)...).Want(3, "can hang a program that destroys a CUDA graph")
}
