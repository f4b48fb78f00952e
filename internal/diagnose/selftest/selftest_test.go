package selftest

import (
	"strings"
	"testing"
	"time"

	"ncclbuild/internal/dev/kit"
	"ncclbuild/toolchain"
)

func TestMain(m *testing.M) { kit.Main(m) }

// A script stands in for the test program, since no GPU is at hand.
func TestOutcomes(t *testing.T) {
	s := kit.NewShell(t)
	s.Library("driver/libcuda.so.1", "")
	machine, hardware := toolchain.Machine{Env: s.Env.With("LD_LIBRARY_PATH=" + s.Path("driver"))}, toolchain.Hardware{GPUs: make([]toolchain.GPU, 2)}
	for _, c := range []struct {
		allReduce string
		timeout   time.Duration
		want      Outcome
		says      string
	}{
		{"echo allreduce 2", time.Hour, Passed, ""},
		{"echo allreduce 1", time.Hour, Passed, "no kernel of NCCL's"},
		{"echo 'error: cudaGetDeviceCount: no CUDA-capable device is detected' >&2; exit 1", time.Hour, Skipped, "none of the GPUs"},
		{"echo 'error: launching a kernel: no kernel image is available for execution on the device' >&2; exit 1", time.Hour, Failed, "no code for this GPU"},
		{"sleep 600", time.Millisecond, Failed, "no answer in time"},
	} {
		timeout = c.timeout
		program := s.Write("program", "#!/bin/sh\necho version 22907\n[ $# = 1 ] && exit\n"+c.allReduce+"\n")
		got, err := Run(t.Context(), machine, hardware, program, "library")
		says := got.Reason
		if err != nil {
			says = err.Error()
		}
		if got.Version != "2.29.7" || got.AllReduce != c.want || (err != nil) != (c.want == Failed) || !strings.Contains(says, c.says) {
			t.Errorf("%s: %+v, %v", c.allReduce, got, err)
		}
	}
}
