package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

func TestVirtualGPUsAreKnownByTheirProfiles(t *testing.T) {
	isVirtual := func(name string) bool {
		return parseSMI([]byte(name + ", 00000000:02:00.0, 0x20B010DE, 550.54, 8.0")).GPUs[0].Virtual
	}
	for _, name := range []string{"GRID V100-16Q", "NVIDIA H100XM-80C", "NVIDIA A40-48C", "GRID A100D-3-40C", "GRID A100DX-80C MIG 7g.80gb", "GRID T4-1B4"} {
		if !isVirtual(name) {
			t.Errorf("%s is taken for a whole card", name)
		}
	}
	for _, row := range text.Table(string(must(os.ReadFile("../gencode/data/gpus.tsv")))) {
		if isVirtual(row[0]) {
			t.Errorf("%s is taken for a virtual GPU", row[0])
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestFaultsOfTheDriver(t *testing.T) {
	gcc := run.Env{"PATH=/usr/bin:/bin"}.Find("gcc")
	if gcc == "" {
		t.Skip("missing: gcc")
	}
	const (
		v100     = "echo 'Tesla V100, 00000000:08:00.0, 0x1DB110DE, 550.54.14, 7.0'"
		geforce  = "echo 'NVIDIA GeForce RTX 3090, 00000000:08:00.0, 0x220410DE, 550.54.14, 8.6'"
		upgraded = "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18"
		lostOne  = v100 + "; echo 'Unable to determine the device handle for GPU0000:09:00.0: Unknown Error'; exit 15"
		card     = "sys/bus/pci/devices/0000:08:00.0/"
	)
	for name, c := range map[string]struct {
		smi, libcuda, module, config string
		want                         DriverFaultKind
		says                         string
	}{
		"sound":                  {smi: v100, libcuda: "lib/libcuda.so.550.54.14"},
		"forward compatibility":  {smi: v100, libcuda: "compat/libcuda.so.580.65.06"},
		"the same on a GeForce":  {smi: geforce, libcuda: "compat/libcuda.so.580.65.06", want: DriverMismatch, says: "GeForce"},
		"an older libcuda":       {smi: v100, libcuda: "compat/libcuda.so.535.104.05", want: DriverMismatch, says: "older than the kernel's"},
		"not rebooted":           {smi: upgraded, libcuda: "lib/libcuda.so.580.65.06", module: "550.54.14", want: DriverMismatch, says: "reboot"},
		"the same, with no smi":  {smi: "exit 127", libcuda: "lib/libcuda.so.580.65.06", module: "550.54.14", want: DriverMismatch, says: "reboot"},
		"a stub":                 {smi: v100, libcuda: "stubs/libcuda.so", want: DriverStub},
		"a damaged libcuda":      {smi: v100, libcuda: "damaged/libcuda.so", want: DriverMissing, says: "libcuda.so.1"},
		"no module":              {smi: "exit 9", libcuda: "lib/libcuda.so.550.54.14", want: DriverMissing, says: "kernel module"},
		"a lost card":            {smi: lostOne, libcuda: "lib/libcuda.so.550.54.14", want: GPULost, says: "0000:09:00.0"},
		"one that the bus shows": {smi: "exit 6", libcuda: "lib/libcuda.so.550.54.14", module: "550.54.14", config: "\xff\xff\xff\xff", want: GPULost},
		"a job with no GPU":      {smi: "exit 6", libcuda: "lib/libcuda.so.550.54.14", module: "550.54.14", config: "\xde\x10\xb1\x1d"},
	} {
		m := machine(t, map[string]string{
			"bin/nvidia-smi": "#!/bin/sh\n" + c.smi, "sys/module/nvidia/version": c.module, c.libcuda: "not a library",
			card + "vendor": "0x10de", card + "class": "0x030200", card + "device": "0x1db1", card + "config": c.config,
		})
		path := m.path(c.libcuda)
		if !strings.HasPrefix(c.libcuda, "damaged") {
			must(run.Command(gcc, "-shared", "-nostdlib", "-x", "c", os.DevNull, "-o", path).Output(t.Context()))
		}
		must(0, os.Symlink(path, filepath.Dir(path)+"/libcuda.so.1"))
		m.Env = m.Env.With("LD_LIBRARY_PATH=" + filepath.Dir(path))
		var got DriverFaultKind
		faults := m.Hardware(t.Context()).Faults
		for _, f := range faults {
			got += f.Kind
		}
		if got != c.want || !strings.Contains(fmt.Sprintf("%#v", faults), c.says) {
			t.Errorf("%s: %+v", name, faults)
		}
	}
}

func TestWhatTheSystemsHeadersLack(t *testing.T) {
	m := machine(t, map[string]string{"usr/include/infiniband/verbs.h": "uint32_t active_speed_ex;"})
	if got := m.Undeclared(); len(got) != 1 || got[0].Name != "ibv_query_port_speed" {
		t.Errorf("they lack %v", got)
	}
}
