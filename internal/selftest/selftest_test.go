package selftest

import (
	"errors"
	"strings"
	"testing"
	"time"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/toolchain"
)

func TestMain(m *testing.M) {
	bufferBytes = 1 << 20
	kit.Main(m)
}

// standIns returns a test of a stand-in for NCCL, on a stand-in for the driver. Their variables say how they behave.
func standIns(t *testing.T, variables ...string) (*kit.Shell, Test) {
	t.Parallel()
	s := kit.NewShell(t)
	compile := func(source, library string, more ...string) string {
		s.Exec(kit.Program(t, "gcc"), append([]string{"-O2", "-shared", "-fPIC", "-w", kit.Testdata(t, source), "-o", library}, more...)...).Want(0)
		return s.Path(library)
	}
	driver := compile("driver.c", "libcuda.so.1")
	env := s.Env.Without(toolchain.VisibleVariable).With("LD_LIBRARY_PATH="+s.Dir, "SHARED="+s.Dir).With(variables...)
	return s, Test{
		Machine: toolchain.Machine{Root: s.Path("root"), Env: env}, Hardware: toolchain.Hardware{GPUs: make([]toolchain.GPU, 1)},
		Library: compile("nccl.c", "libnccl.so.2", driver), Python: kit.Program(t, "python3"),
	}
}

// passedChecks returns the names of the checks that passed. Each of the others must say why it was skipped.
func passedChecks(t *testing.T, r Result) string {
	var names []string
	for _, c := range r.Collectives {
		if c.Outcome == Passed && c.Cases > 0 {
			names = append(names, c.Name)
		} else if c.Outcome != Skipped || c.Reason == "" || c.Cases > 0 {
			t.Errorf("%+v", c)
		}
	}
	return strings.Join(names, "; ")
}

func TestWhatRunsOnEachMachine(t *testing.T) {
	const (
		collectives = "all-reduce; all-gather; reduce-scatter; broadcast; send/receive; reduce; other reductions; pre-multiplied sum; "
		usual       = collectives + "ring, LL; ring, Simple; tree, LL; tree, Simple"
		withLL128   = "ring, LL; ring, LL128; ring, Simple; tree, LL; tree, LL128; tree, Simple"
		alone       = "send/receive; pre-multiplied sum"
	)
	for name, c := range map[string]struct {
		variables   string
		partial     bool
		gpus, ranks int
		passes      string
	}{
		"three GPUs":              {"DEVICES=3 NCCLBUILD_SELFTEST_PARTIAL=1", false, 3, 3, usual},
		"one GPU":                 {"DEVICES=1", false, 1, 2, usual},
		"MIG instances":           {"CUDA_VISIBLE_DEVICES=MIG-aaaa,MIG-bbbb", false, 2, 2, usual},
		"Hopper with NVLink":      {"DEVICES=2 CAPABILITY=90 NVLINK=1", false, 2, 2, collectives + "FP8; " + withLL128},
		"LL128 turned off":        {"DEVICES=2 NVLINK=1 NCCL_PROTO=^LL128", false, 2, 2, usual},
		"NVLink turned off":       {"DEVICES=2 NVLINK=1 NCCL_P2P_DISABLE=1", false, 2, 2, usual},
		"an exclusive GPU":        {"DEVICES=1 EXCLUSIVE=1 CAPABILITY=90", false, 1, 1, alone},
		"a lone Maxwell":          {"DEVICES=1 CAPABILITY=52", false, 1, 1, alone},
		"few kernels":             {"DEVICES=2", true, 2, 2, "all-reduce"},
		"few kernels on that one": {"DEVICES=1 CAPABILITY=52", true, 1, 1, "pre-multiplied sum"},
		"NCCL 2.4":                {"DEVICES=2 VERSION=2408", false, 2, 2, "all-reduce; all-gather; reduce-scatter; broadcast; reduce; other reductions"},
	} {
		t.Run(name, func(t *testing.T) {
			_, test := standIns(t, strings.Fields(c.variables)...)
			test.Partial = c.partial
			got := kit.Must(test.Run(t.Context()))(t)
			if passes := passedChecks(t, got); passes != c.passes || len(got.Collectives) != 16 || got.GPUs != c.gpus || got.Ranks != c.ranks {
				t.Fatalf("these passed: %s\n%+v", passes, got)
			}
			if exchanged := c.ranks > 1; (got.AllReduce == Passed) != exchanged || (got.Collectives[0].BusGBPerSecond > 0) != exchanged {
				t.Errorf("%+v", got)
			}
		})
	}
}

func TestALoneRankFindsAWrongKernel(t *testing.T) {
	_, test := standIns(t, "DEVICES=1", "CAPABILITY=52", "WRONG_MULTIPLIER=1")
	if got, err := test.Run(t.Context()); err == nil || !strings.HasPrefix(got.Reason, "rank 0, pre-multiplied sum: wrong result") {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestFaultsAreCaughtAndShownWithTheLog(t *testing.T) {
	for fault, want := range map[string]struct{ err, log string }{
		"wrong sum":  {"rank 1, all-reduce: wrong result for the all-reduce of 1001 values of float32: index 1000 is", "rank 1 of 2 starts, with MNNVL 0"},
		"no gather":  {"rank 1, all-gather: wrong result for the all-gather of 1 values of uint8: index 0 is 255, not 0", "rank 1 of 2 starts"},
		"wrong tree": {"rank 1, tree, LL: wrong result", "rank 1 of 2 starts"},
		"wrong FP8":  {"rank 1, FP8: wrong result for the all-reduce of 1001 values of float8e5m2: index 0 is 0xff, not 0x40", "rank 1 of 2 starts"},
		"exit":       {"rank 1, all-reduce: the process ended early", "rank 1 of 2 starts"},
		"fail":       {"no code for this GPU", "NCCL WARN Cuda failure"},
		"crash":      {"rank 1, all-reduce: python3: signal: aborted", "rank 1 of 2 starts"},
		"hang":       {"all-reduce: timed out", "of 2 starts"},
	} {
		t.Run(fault, func(t *testing.T) {
			_, test := standIns(t, "DEVICES=1", "CAPABILITY=90", "FAULT="+fault)
			if fault == "hang" {
				test.Timeout = time.Second
			}
			got, err := test.Run(t.Context())
			// On a busy machine the time may run out before the ranks have come as far as the hang.
			for errors.Is(err, run.ErrTimeout) && !strings.Contains(err.Error(), "all-reduce") && test.Timeout < time.Minute {
				test.Timeout *= 2
				got, err = test.Run(t.Context())
			}
			if err == nil || !strings.Contains(err.Error(), want.err) || got.AllReduce != Failed || !strings.Contains(strings.Join(got.Log, "\n"), want.log) {
				t.Errorf("%+v, %v", got, err)
			}
			if !strings.Contains(got.Reason, want.err) {
				t.Errorf("the reason is not the cause: %s", got.Reason)
			}
			for _, c := range got.Collectives {
				if strings.Contains(got.Reason, ", "+c.Name+": ") {
					t.Errorf("the check that failed is reported as %s", c.Outcome)
				}
			}
		})
	}
}

func TestGPUsThatCannotBeUsedFailUnlessTheyAreWithheld(t *testing.T) {
	_, sound := standIns(t, "DEVICES=0")
	sound.Hardware.Driver = dotted.Find("550.54")
	onlyOnTheBus := func(test *Test) { test.Hardware.GPUs = []toolchain.GPU{{FoundBy: "PCI id in sysfs"}} }
	lost := func(test *Test) {
		test.Hardware.Faults = []toolchain.DriverFault{{Kind: toolchain.GPULost, Message: "a GPU has fallen off the bus"}}
	}
	for _, c := range []struct {
		variable string
		change   func(*Test)
		want     Outcome
		reason   string
	}{
		{"", nil, Failed, noUsableGPU},
		{"CUDA_VISIBLE_DEVICES=7", nil, Failed, noUsableGPU},
		{"SLURM_JOB_ID=1", nil, Failed, noUsableGPU},
		{"", onlyOnTheBus, Failed, noUsableGPU},
		{"DEVICES=2", lost, Failed, "fallen off the bus"},
		{"SLURM_JOB_ID=1", onlyOnTheBus, Skipped, noneGranted},
		{"CUDA_VISIBLE_DEVICES=", nil, Skipped, allHidden},
		{"CUDA_VISIBLE_DEVICES=NoDevFiles", nil, Skipped, allHidden},
	} {
		test := sound
		if test.Machine.Env = test.Machine.Env.With(c.variable); c.change != nil {
			c.change(&test)
		}
		got, err := test.Run(t.Context())
		if got.AllReduce != c.want || (err != nil) != (c.want == Failed) || !strings.Contains(got.Reason, c.reason) {
			t.Errorf("%s, for %q: %+v, %v", c.variable, c.reason, got, err)
		}
	}
}

func TestAFileThatIsNoLibraryFails(t *testing.T) {
	s, test := standIns(t, "DEVICES=1")
	test.Library = s.Write("broken.so", "not a library")
	if got, err := test.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "dlopen") || got.Version != "" {
		t.Errorf("%+v, %v", got, err)
	}
}

// A script stands in for the artifact's program.
func TestOutcomesWithNoPython(t *testing.T) {
	s, test := standIns(t)
	test.Python, test.Library = "", s.Path("lib/libnccl.so.2")
	for _, c := range []struct {
		allReduce string
		timeout   time.Duration
		want      Outcome
		says      string
	}{
		{"echo allreduce 2", time.Hour, Passed, "python3"},
		{"echo allreduce 1", time.Hour, Skipped, needsTwoRanks},
		{"echo 'error: cudaGetDeviceCount: no CUDA-capable device is detected' >&2; exit 1", time.Hour, Failed, "CUDA sees none"},
		{"echo 'error: launching a kernel: no kernel image is available for execution on the device' >&2; exit 1", time.Hour, Failed, "no code for this GPU"},
		{"sleep 600", time.Millisecond, Failed, "timed out"},
	} {
		test.Timeout = c.timeout
		s.Write("bin/nccl-selftest", "#!/bin/sh\necho version 22907\n[ $# = 1 ] && exit\n"+c.allReduce+"\n")
		got, err := test.Run(t.Context())
		says := got.Reason
		if err != nil {
			says = err.Error()
		}
		hadTimeToLoad := c.timeout == time.Hour
		if hadTimeToLoad && got.Version != "2.29.7" || got.AllReduce != c.want || (err != nil) != (c.want == Failed) || !strings.Contains(says, c.says) {
			t.Errorf("%s: %+v, %v", c.allReduce, got, err)
		}
	}
}
