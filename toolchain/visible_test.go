package toolchain

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ncclbuild/internal/base/run"
)

func TestHiddenGPUs(t *testing.T) {
	const smi = `[ "$1" = -L ] && exec echo 'GPU 0: GeForce GT 710 (UUID: GPU-aa11)
GPU 1: NVIDIA A100 (UUID: GPU-bb22)
  MIG 1g.10gb Device 0: (UUID: MIG-cc33)
GPU 2: NVIDIA A100 (UUID: GPU-dd44)'
echo 'GeForce GT 710, 00000000:01:00.0, 0x128B10DE, 470.1, 3.5
NVIDIA A100, 00000000:02:00.0, 0x20B210DE, 470.1, 8.0
NVIDIA A100, 00000000:03:00.0, 0x20B210DE, 470.1, 8.0'`
	for _, c := range []struct{ visible, order, want, note string }{
		{"", "", "3 [3.5 8.0]", ""},
		{"1, 2", "PCI_BUS_ID", "2 [8.0]", "leaving out 1 x GeForce GT 710"},
		{"0,-1,1", "PCI_BUS_ID", "1 [3.5]", "leaving out 2 x NVIDIA A100"},
		{"1", "", "1 [8.0]", "leaving out"},
		{"0", "", "2 [3.5 8.0]", "CUDA_DEVICE_ORDER=PCI_BUS_ID"},
		{"GPU-dd", "", "1 [8.0]", "leaving out"},
		{"MIG-cc33", "", "1 [8.0]", "leaving out"},
		{"MIG-GPU-bb22/1/0", "", "1 [8.0]", "leaving out"},
		{"-1", "", "3 [3.5 8.0]", "hides every GPU"},
		{"7", "", "3 [3.5 8.0]", "hides every GPU"},
	} {
		m := machine(t, map[string]string{"bin/nvidia-smi": "#!/bin/sh\n" + smi})
		m.Env = m.Env.With("CUDA_VISIBLE_DEVICES="+c.visible, "CUDA_DEVICE_ORDER="+c.order, "PATH="+m.Root+"/bin:/bin")
		h := m.Hardware(t.Context())
		notes := strings.Join(h.Notes, "\n")
		if got := fmt.Sprint(len(h.GPUs), " ", h.Capabilities()); got != c.want || !strings.Contains(notes, c.note) || len(h.GPUs)+len(h.Hidden) != 3 {
			t.Errorf("%+v: %s, with the notes %q", c, got, notes)
		}
	}
}

func TestTheDriverIsTheLibraryThatIsLoaded(t *testing.T) {
	gcc := run.Env{"PATH=/usr/bin:/bin"}.Find("gcc")
	if gcc == "" {
		t.Skip("missing: gcc")
	}
	for file, want := range map[string]string{"libcuda.so.560.35.03": "560.35.03", "libcuda.so": "470.239.06", "libcuda.so.1.1": "470.239.06"} {
		m := machine(t, map[string]string{"bin/nvidia-smi": "#!/bin/sh\necho 'Tesla V100, 00000000:08:00.0, 0x1DB110DE, 470.239.06, 7.0'"})
		compat := t.TempDir()
		if _, err := run.Command(gcc, "-shared", "-nostdlib", "-x", "c", os.DevNull, "-o", compat+"/"+file).Output(t.Context()); err != nil {
			t.Fatal(err)
		}
		if err := os.Symlink(file, compat+"/libcuda.so.1"); err != nil {
			t.Fatal(err)
		}
		without := m.Hardware(t.Context()).Driver
		m.Env = m.Env.With("LD_LIBRARY_PATH=" + compat)
		if with := m.Hardware(t.Context()).Driver; with.String() != want || without.String() != "470.239.06" {
			t.Errorf("%s gives the driver %s, and without it %s", file, with, without)
		}
	}
}
