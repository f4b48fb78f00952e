package selftest

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/toolchain"
)

func TestMain(m *testing.M) {
	bufferBytes = 1 << 20
	kit.Main(m)
}

// standIns returns a test of a stand-in for NCCL, on a stand-in for the driver. Their variables say how they behave.
func standIns(t *testing.T, flag string, variables ...string) (*kit.Shell, Test) {
	t.Parallel()
	s := kit.NewShell(t)
	compile := func(source, library string, more ...string) string {
		s.Exec(kit.Program(t, "gcc"), append([]string{"-O2", "-shared", "-fPIC", flag, kit.Testdata(t, source), "-o", library}, more...)...).Want(0)
		return s.Path(library)
	}
	driver := compile("driver.c", "libcuda.so.1")
	env := s.Env.With("LD_LIBRARY_PATH="+s.Dir, "SHARED="+s.Dir).With(variables...)
	return s, Test{
		Machine: toolchain.Machine{Root: s.Path("root"), Env: env}, Hardware: toolchain.Hardware{GPUs: make([]toolchain.GPU, 1)},
		Library: compile("nccl.c", "libnccl.so.2", driver), Python: kit.Program(t, "python3"),
	}
}

func outcomes(r Result) (list []Outcome) {
	for _, c := range r.Collectives {
		list = append(list, c.Outcome)
	}
	return list
}

func TestEveryCollectivePasses(t *testing.T) {
	for name, c := range map[string]struct {
		variables   []string
		gpus, ranks int
		says        string
	}{
		"three GPUs":       {[]string{"DEVICES=3"}, 3, 3, ""},
		"one GPU":          {[]string{"DEVICES=1"}, 1, 2, "two ranks shared"},
		"an exclusive GPU": {[]string{"DEVICES=1", "EXCLUSIVE=1"}, 1, 1, "none of NCCL's kernels"},
		"MIG instances":    {[]string{"CUDA_VISIBLE_DEVICES=MIG-aaaa, MIG-bbbb"}, 2, 2, "MIG instances"},
	} {
		t.Run(name, func(t *testing.T) {
			_, test := standIns(t, "-w", c.variables...)
			got := kit.Must(test.Run(t.Context()))(t)
			if !slices.Equal(outcomes(got), slices.Repeat([]Outcome{Passed}, 5)) || got.AllReduce != Passed || got.Version != "2.29.7" ||
				got.GPUs != c.gpus || got.Ranks != c.ranks || !strings.Contains(got.Reason, c.says) {
				t.Fatalf("%+v", got)
			}
			if first := got.Collectives[0]; first.Cases != 19 || (first.BusGBPerSecond > 0) != (c.ranks > 1) {
				t.Errorf("%+v", first)
			}
		})
	}
}

func TestAnOldGPUGetsOneRankAndFewKernelsOneCollective(t *testing.T) {
	_, test := standIns(t, "-w", "DEVICES=1")
	test.Hardware.GPUs[0].Capability, test.Partial = 52, true
	got := kit.Must(test.Run(t.Context()))(t)
	if got.Ranks != 1 || len(got.Collectives) != 1 || !strings.Contains(got.Reason, "before Pascal") || !strings.Contains(got.Reason, "built with -only") {
		t.Errorf("%+v", got)
	}
}

func TestAReleaseWithoutSendSkipsIt(t *testing.T) {
	_, test := standIns(t, "-DBEFORE_SEND", "DEVICES=1", "EXCLUSIVE=1")
	if got := kit.Must(test.Run(t.Context()))(t); !slices.Equal(outcomes(got), []Outcome{Passed, Passed, Passed, Passed, Skipped}) {
		t.Errorf("%+v", got)
	}
}

func TestFaultsAreCaughtAndShownWithTheLog(t *testing.T) {
	for fault, want := range map[string]struct{ err, log string }{
		"wrong sum": {"rank 1, all-reduce: wrong result for 1001 values of float32: index 1000 is", "rank 1 of 2 starts"},
		"no gather": {"rank 1, all-gather: wrong result for 1 values of uint8: index 0 is 255, not 0", "rank 1 of 2 starts"},
		"fail":      {"no code for this GPU", "NCCL WARN Cuda failure"},
		"crash":     {"rank 1, all-reduce: python3: signal: aborted", "rank 1 of 2 starts"},
		"hang":      {"all-reduce: python3: timed out", "of 2 starts"},
	} {
		t.Run(fault, func(t *testing.T) {
			_, test := standIns(t, "-w", "DEVICES=1", "FAULT="+fault)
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
			if len(got.Collectives) > 1 {
				t.Errorf("a collective that failed is reported: %+v", got.Collectives)
			}
		})
	}
}

func TestAJobWithNoGPUIsSkipped(t *testing.T) {
	_, test := standIns(t, "-w", "DEVICES=0")
	if got := kit.Must(test.Run(t.Context()))(t); got.AllReduce != Skipped || got.Reason != noUsableGPU {
		t.Errorf("%+v", got)
	}
}

func TestAFileThatIsNoLibraryFails(t *testing.T) {
	s, test := standIns(t, "-w", "DEVICES=1")
	test.Library = s.Write("broken.so", "not a library")
	if got, err := test.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "dlopen") || got.Version != "" {
		t.Errorf("%+v, %v", got, err)
	}
}

// A script stands in for the artifact's program.
func TestOutcomesWithNoPython(t *testing.T) {
	s, test := standIns(t, "-w")
	test.Python, test.Library = "", s.Path("lib/libnccl.so.2")
	for _, c := range []struct {
		allReduce string
		timeout   time.Duration
		want      Outcome
		says      string
	}{
		{"echo allreduce 2", time.Hour, Passed, "python3"},
		{"echo allreduce 1", time.Hour, Passed, "none of NCCL's kernels"},
		{"echo 'error: cudaGetDeviceCount: no CUDA-capable device is detected' >&2; exit 1", time.Hour, Skipped, "no usable GPU"},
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
		if got.Version != "2.29.7" || got.AllReduce != c.want || (err != nil) != (c.want == Failed) || !strings.Contains(says, c.says) {
			t.Errorf("%s: %+v, %v", c.allReduce, got, err)
		}
	}
}
