package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/cache"
)

// machine makes a root with those files, and with its bin first on PATH.
func machine(t *testing.T, contents map[string]string) Machine {
	root := t.TempDir()
	for name, content := range contents {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(content, "ROOT", root)), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return Machine{Root: root, Env: run.Env{"PATH=" + root + "/bin"}, Home: cache.Dir(root + "/cache")}
}

func withBus(smi string) map[string]string {
	contents := map[string]string{}
	for address, ids := range map[string][3]string{
		"0000:04:00.0": {"0x10de", "0x030200", "0x102d"}, "0000:04:00.1": {"0x10de", "0x040300", "0x10f0"},
		"0000:05:00.0": {"0x10de", "0x068000", "0x1af1"}, "0000:06:00.0": {"0x8086", "0x030000", "0x1db1"},
	} {
		for i, name := range []string{"vendor", "class", "device"} {
			contents["sys/bus/pci/devices/"+address+"/"+name] = ids[i] + "\n"
		}
	}
	if smi != "" {
		contents["bin/nvidia-smi"] = "#!/bin/sh\n" + smi
	}
	return contents
}

func TestHardware(t *testing.T) {
	const old = `case "$*" in *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2;; esac; `
	for name, c := range map[string]struct{ smi, want string }{
		"mixed, with MIG": {`echo 'NVIDIA A100-SXM4-80GB, 00000000:07:00.0, 0x20B210DE, 550.54.14, 8.0
  MIG 1g.10gb Device 0: (UUID: MIG-1)
Tesla V100, 00000000:08:00.0, 0x1DB110DE, 550.54.14, 7.0'`, "[7.0 8.0] 550.54.14 2"},
		"case 7, by id":   {old + `echo 'Odd Name, 00000000:04:00.0, 0x102D10DE, 470.239.06'`, "[3.7] 470.239.06 1"},
		"case 7, by name": {old + `echo 'Tesla P100-PCIE-16GB, [N/A], [N/A], 470.239.06'`, "[6.0] 470.239.06 1"},
		"no program":      {"", "[3.7]  1"},
		"no driver":       {"echo 'NVIDIA-SMI has failed'; exit 9", "[3.7]  1"},
		"one card lost":   {`echo 'Tesla V100, 00000000:08:00.0, 0x1DB110DE, 470.1, 7.0'; echo 'Unable to determine the device handle'; exit 15`, "[3.7 7.0] 470.1 2"},
	} {
		h := machine(t, withBus(c.smi)).Hardware(t.Context())
		if got := fmt.Sprint(h.Capabilities(), " ", h.Driver, " ", len(h.GPUs)); got != c.want {
			t.Errorf("%s: %s, want %s (%q)", name, got, c.want, h.Notes)
		}
	}
}

func TestAHangingSMI(t *testing.T) {
	defer func(usual time.Duration) { smiTimeout = usual }(smiTimeout)
	smiTimeout = 100 * time.Millisecond
	h := machine(t, withBus("/bin/sleep 600")).Hardware(t.Context())
	if len(h.GPUs) != 1 || !strings.Contains(h.Notes[0], "timed out") {
		t.Errorf("%+v", h)
	}
}

func FuzzSMI(f *testing.F) {
	f.Add("Tesla K80, 00000000:04:00.0, 0x102D10DE, 470.239.06")
	f.Add("A, B, [N/A], [N/A], 1.2, 8.0\nname, pci.bus_id")
	f.Fuzz(func(t *testing.T, output string) {
		if strings.ContainsAny(output, "\ufeff\r") || strings.ToValidUTF8(output, "") != output {
			parseSMI([]byte(output))
			return
		}
		clean, saved := parseSMI([]byte(output)), parseSMI([]byte("\ufeff"+strings.ReplaceAll(output, "\n", "\r\n")))
		if fmt.Sprint(clean) != fmt.Sprint(saved) {
			t.Errorf("%v, but with a BOM and CRLF %v", clean, saved)
		}
	})
}

func fakeNVCC(version, settings string) string {
	return fmt.Sprintf("#!/bin/sh\ncase $1 in --version) echo 'Cuda compilation tools, release %s, V%[1]s.1';; --dryrun) echo '%s' >&2;; *) exit 1;; esac\n", version, settings)
}

func TestLayouts(t *testing.T) {
	const header = "#define CUDART_VERSION 12060\n"
	// These are the instructions with which CUDA 12.6 and 11.8 store their versions.
	archive, older := "\xc7\x07\x1c\x2f\x00\x00", "\xc7\x07\x48\x2b\x00\x00"
	if cpu.Own == cpu.ARM64 {
		archive, older = "\x82\xe3\x85\x52\x00\x00\x80\x52\x22\x00\x00\xb9", "\x02\x69\x85\x52\x00\x00\x80\x52\x22\x00\x00\xb9"
	}
	target := map[cpu.Arch]string{cpu.AMD64: "env/targets/x86_64-linux", cpu.ARM64: "env/targets/sbsa-linux"}[cpu.Own]
	layouts := map[string][4]string{
		"installer": {"usr/local/cuda-12.6/bin", "usr/local/cuda-12.6/include", "usr/local/cuda-12.6/lib64"},
		"conda 12":  {"env/bin", target + "/include", target + "/lib"},
		"conda 11":  {"env/bin", "env/include", "env/lib"},
		"Debian":    {"usr/bin", "usr/include", "usr/lib/" + cpu.Own.Multiarch()},
		"pip":       {"env/lib/python3.12/site-packages/nvidia/cu13/bin", "env/lib/python3.12/site-packages/nvidia/cu13/include", "env/lib/python3.12/site-packages/nvidia/cu13/lib"},
		"HPC SDK":   {"opt/nvidia/hpc_sdk/Linux_x86_64/24.9/cuda/12.6/bin", "far/inc", "far/lib", `#$ INCLUDES="-IROOT/far/inc"` + "\n" + `#$ LIBRARIES= "-LROOT/far/lib/stubs" "-LROOT/far/lib"`},
		"Nix":       {"env/bin", "x-cuda_cudart-dev/include", "x-cuda_cudart-static/lib"},
	}
	if cpu.Own == cpu.ARM64 {
		layouts["JetPack"] = [4]string{"usr/local/cuda/bin", "usr/local/cuda/targets/aarch64-linux/include", "usr/local/cuda/targets/aarch64-linux/lib"}
	}
	for name, c := range layouts {
		m := machine(t, map[string]string{
			c[0] + "/nvcc": fakeNVCC("12.6", c[3]), c[1] + "/cuda_runtime_api.h": header, c[2] + "/libcudart_static.a": archive,
			"usr/lib64/libcudart_static.a": older,
		})
		toolkits, skipped := m.Toolkits(t.Context(), m.Root+"/env")
		if len(toolkits) != 1 {
			t.Errorf("%s: %v, %v", name, toolkits, skipped)
			continue
		}
		want := Runtime{m.path(c[2] + "/libcudart_static.a"), true, m.path(c[1])}
		if got, err := m.Runtime(toolkits[0], nil); got != want {
			t.Errorf("%s: %+v, %v; want %+v", name, got, err, want)
		}
		if err := os.Remove(want.Path); err != nil {
			t.Fatal(err)
		}
		if got, err := m.Runtime(toolkits[0], nil); err == nil {
			t.Errorf("%s: took %s, of another CUDA", name, got.Path)
		}
	}
}

func TestJobs(t *testing.T) {
	const plenty = "MemAvailable: 999999999 kB\n"
	for name, contents := range map[string]map[string]string{
		"little memory": {"proc/meminfo": "MemAvailable: 1500000 kB\n"},
		"v2 memory":     {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/memory.max": "1000000\n", "sys/fs/cgroup/a/b/memory.max": "max\n"},
		"v2 CPU":        {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "50000 100000\n"},
		"v1 memory":     {"proc/self/cgroup": "4:memory:/slurm/job\n", "sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes": "1073741824\n"},
		"v1 CPU":        {"proc/self/cgroup": "3:cpu,cpuacct:/\n", "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "100000", "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000"},
	} {
		if jobs := machine(t, contents).Jobs(); jobs != 1 {
			t.Errorf("%s: %d jobs", name, jobs)
		}
	}
	if jobs := machine(t, map[string]string{"proc/meminfo": plenty}).Jobs(); jobs != runtime.NumCPU() {
		t.Errorf("no limit: %d jobs", jobs)
	}
}
