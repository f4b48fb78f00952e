package real

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/cluster"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
	"ncclbuild/internal/selftest"
	"ncclbuild/test/simulator"
	"ncclbuild/toolchain"
)

// installedOnSimulator installs the build of simulatedNCCL in the prefix p. The shell's selftest runs it on a simulated machine.
func installedOnSimulator(t *testing.T, m simulator.Machine) (*kit.Shell, *simulator.Binary) {
	t.Helper()
	s, nccl := simulatedNCCL(t)
	if m.Log != "" {
		m.Log = s.Path(m.Log)
	}
	nccl.StandInForSelftest(s)
	s = nccl.On(s, m)
	s.Run("install", "-lock=few-sm52.lock", "-prefix=p", "-partial", "-nobuild").Want(0)
	return s, nccl
}

func namesOfPassed(r selftest.Result) string {
	var names []string
	for _, c := range r.Collectives {
		if c.Outcome == selftest.Passed {
			names = append(names, c.Name)
		}
	}
	return strings.Join(names, "; ")
}

func TestCISelftestOnTwoSimulatedCards(t *testing.T) {
	t.Parallel()
	s, _ := installedOnSimulator(t, simulator.Machine{Card: simulator.M40, Log: "log"})
	result := s.Run("selftest", "-prefix=p", "-partial", "-json").Want(0).Field("allreduce", "passed").Field("transports", []string{"P2P"})
	if got := namesOfPassed(kit.JSON[selftest.Result](result)); got != "all-reduce; graph" {
		t.Error("these passed:", got)
	}
	wantNoted(t, simulator.Machine{Log: s.Path("log")}, "call cudaGraphRetainUserObject", "call cudaMalloc\n")
}

// One rank needs no kernel that the build leaves out, so this runs what a whole library would get.
func TestCISelftestOnALoneSimulatedM40(t *testing.T) {
	t.Parallel()
	s, nccl := simulatedNCCL(t)
	runOn := func(m simulator.Machine) (selftest.Result, error) {
		m.Card, m.GPUs = simulator.M40, 1
		machine := toolchain.Machine{Root: s.Path("root"), Env: nccl.On(s, m).Env}
		return selftest.Test{
			Machine: machine, Hardware: machine.Hardware(t.Context()), Library: nccl.Path, CUDA: dotted.Find("12.6"), Python: kit.Program(t, "python3"),
		}.Run(t.Context())
	}
	sound := simulator.Machine{Log: s.Path("log")}
	got := kit.Must(runOn(sound))(t)
	if got.AllReduce != selftest.Skipped || namesOfPassed(got) != "send/receive; pre-multiplied sum; graph" {
		t.Errorf("%+v", got)
	}
	wantNoted(t, sound, "call cudaGraphRetainUserObject", "call cudaMalloc\n")
	wrong := simulator.Machine{Planted: nccl.Plant(t, simulator.Fault{Pattern: `\bmul\.f32\b`, Replacement: "sub.f32"})}
	if got, err := runOn(wrong); err == nil || !strings.Contains(got.Reason, "pre-multiplied sum: wrong result") {
		t.Errorf("%+v, %v", got, err)
	}
}

func wantAcross(t *testing.T, r selftest.Result, nodes, ranks int) {
	t.Helper()
	if r.AllReduce != selftest.Passed || len(r.Nodes) != nodes || r.Ranks != ranks || r.Collectives[0].BusGBPerSecond <= 0 ||
		fmt.Sprint(r.Transports, r.Networks, r.Plugins) != "[NET/Socket] [Socket] []" {
		t.Errorf("%+v", r)
	}
}

func TestCISelftestUnderMPIRunAndTorchrun(t *testing.T) {
	t.Parallel()
	s, _ := installedOnSimulator(t, simulator.Machine{Card: simulator.M40})
	// mpirun puts its own folder first on PATH.
	test := []string{"env", "PATH=" + s.Env.Get("PATH"), kit.Binary(t), "selftest", "-prefix=p", "-partial"}
	passed := []string{"passed on 2 GPUs with 2 ranks", "NET/Socket; network: Socket; network plugin: none", "bus bandwidth"}
	mpirun := []string{"--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "--mca", "plm", "isolated", "-n", "2"}
	s.With("SIM_HOST_FROM=OMPI_COMM_WORLD_RANK").Exec(kit.Program(t, "mpirun"), append(mpirun, test...)...).Want(0, passed...)
	torchrun := []string{"-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", fmt.Sprint("--master_port=", freePort(t)), "--no_python"}
	s.With("SIM_HOST_FROM=RANK").Exec(part(t, parts.Torch21)+"/bin/python", append(torchrun, test...)...).Want(0, passed...)
}

// Each node has one M40, so its own test adds nothing, and only the test across the nodes can find the planted fault.
func TestCIClusterEndsWithAnAllReduceAcrossItsNodes(t *testing.T) {
	t.Parallel()
	s, nccl := simulatedNCCL(t)
	s = slurm(t, s, "", "")
	nccl.StandInForSelftest(s)
	m := simulator.Machine{Card: simulator.M40, GPUs: 1, HostFrom: "SLURMD_NODENAME"}
	args := []string{"cluster", "-partition=gpu", "-prefix=p/%n", "-store=store", "-partial", "-json",
		"-arch=5.2+PTX", "-only=" + simulatedKernels, "-tag=2.29.7", "-cuda=" + lockedToolkit(t), "-source=" + cuda(t, "12.6").source}
	report := kit.JSON[cluster.Report](nccl.On(s, m).Run(args...).Want(0).Field("nodes.3.outcome", "installed").Field("across.0.rounds", 1))
	wantAcross(t, report.Across[0].Result, 4, 4)

	t.Log("with one node that subtracts, it names that node, and the others pass")
	broken := m
	broken.Planted, broken.PlantedOn = nccl.Plant(t, simulator.WrongAdd), "n2"
	report = kit.JSON[cluster.Report](nccl.On(s, broken).Run(args...).Want(1, "1 of 4 nodes failed: n2", "wrong result"))
	wantAcross(t, report.Across[0].Result, 3, 3)
	t.Log("rounds:", report.Across[0].Rounds)

	t.Log("under a plain srun, it names a node that loads another library, and one that is silent")
	s.NCCL("p/n3/other/libnccl.so.2", "2.27.5", kit.GPUCode(52))
	srun := func(script string) kit.Result {
		return nccl.On(s, m).Exec("srun", "--partition=gpu", "--nodes=4", "--kill-on-bad-exit=0", "sh", "-c", "path=p/n1/lib/libnccl.so.2; "+script+"; exec ncclbuild selftest -path=$path -partial -force -timeout=30s")
	}
	srun(`[ $SLURMD_NODENAME != n3 ] || path=p/n3/other/libnccl.so.2`).Want(1, "different libraries", ") on n1, n2, n4, NCCL ", ") on n3")
	srun(`[ $SLURMD_NODENAME != n4 ] || exit 0`).Want(1, "nothing was heard from n4")
}

func TestSlowAWholeLibraryPassesTheWholeSelftest(t *testing.T) {
	s := sharing(shell(t))
	built := buildReleasedLock(t, s, "testdata/method-4/whole-sm80.lock", "-source="+cuda(t, "12.6").source)
	nccl := simulator.Link(t, built.Dir, lockedToolkit(t))
	nccl.StandInForSelftest(s)
	m := simulator.Machine{Card: simulator.A100, Log: s.Path("log")}
	// The simulator has no NVLink, and orders memory as LL128 needs.
	result := kit.JSON[selftest.Result](nccl.On(s, m).With("NCCL_PROTO=LL,LL128,Simple").Run("selftest", "-path="+built.Library, "-json").Want(0))
	if skipped := slices.DeleteFunc(result.Collectives, func(c selftest.Collective) bool { return c.Outcome == selftest.Passed }); len(skipped) != 1 || skipped[0].Name != "FP8" {
		t.Errorf("skipped: %+v", skipped)
	}
	functions := regexp.MustCompile(`(?m)^function .*ncclDev(Func|Kernel)_.*`).FindAllString(string(kit.Must(os.ReadFile(m.Log))(t)), -1)
	slices.Sort(functions)
	reached := len(slices.Compact(functions))
	if t.Log("device functions reached:", reached); reached < 350 {
		t.Error("too few")
	}
}
