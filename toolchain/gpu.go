package toolchain

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
)

// GPU is one card. A card split by MIG counts once.
type GPU struct {
	Name       string             `json:"name"`
	Capability gencode.Capability `json:"capability"`
	Bus        string             `json:"bus"`
	FoundBy    string             `json:"found_by"`
}

// Hardware is a machine's GPUs and driver.
type Hardware struct {
	// GPUs are those that CUDA programs can use, and Hidden those that CUDA_VISIBLE_DEVICES keeps from them.
	GPUs   []GPU `json:"gpus"`
	Hidden []GPU `json:"hidden,omitempty"`
	// Driver is the version of the libcuda.so.1 that programs load, or else that of the kernel's module.
	Driver Version  `json:"driver"`
	Notes  []string `json:"notes"` // what was tried and failed, or was left out
}

// Capabilities returns the distinct capabilities of the GPUs that are recognised, ascending.
func (h Hardware) Capabilities() (list []gencode.Capability) {
	for _, gpu := range h.GPUs {
		if gpu.Capability != 0 {
			list = append(list, gpu.Capability)
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// NameOf names the first GPU that has a capability, as in "Tesla K80 (capability 3.7)".
func (h Hardware) NameOf(c gencode.Capability) string {
	name := "a GPU"
	if i := slices.IndexFunc(h.GPUs, func(gpu GPU) bool { return gpu.Capability == c }); i >= 0 {
		name = h.GPUs[i].Name
	}
	return fmt.Sprintf("%s (capability %s)", name, c)
}

// Hardware asks nvidia-smi, and then the PCI bus, which answers with no driver too.
func (m Machine) Hardware(ctx context.Context) Hardware {
	h, err := m.askSMI(ctx)
	if err != nil {
		h.Notes = append(h.Notes, fmt.Sprintf("%v; looked at the PCI bus instead", err))
		h.GPUs = append(h.GPUs, slices.DeleteFunc(m.pciGPUs(), func(onBus GPU) bool {
			return slices.ContainsFunc(h.GPUs, func(listed GPU) bool { return listed.Bus == onBus.Bus })
		})...)
	}
	if !h.Driver.Known() {
		h.Driver = dotted.Find(readWord(m.path("/sys/module/nvidia/version")))
	}
	h = m.withLoadedDriver(ctx, h)
	h = m.withoutHidden(ctx, h)
	for _, gpu := range h.GPUs {
		if gpu.Capability == 0 {
			h.Notes = append(h.Notes, fmt.Sprintf("the capability of %s is unknown; give it with -arch", gpu.Name))
		}
	}
	return h
}

func (m Machine) pciGPUs() (gpus []GPU) {
	for _, dir := range m.glob("sys/bus/pci/devices/*") {
		// Class 03 is display: NVSwitches and the cards' audio share the vendor.
		if readWord(dir+"/vendor") != "0x10de" || !strings.HasPrefix(readWord(dir+"/class"), "0x03") {
			continue
		}
		id, _ := strconv.ParseUint(readWord(dir+"/device"), 0, 16)
		name, capability := gencode.ByDeviceID(uint16(id))
		if name == "" {
			name = fmt.Sprintf("NVIDIA device %04x", id)
		}
		gpus = append(gpus, GPU{name, capability, filepath.Base(dir), "PCI id in sysfs"})
	}
	return gpus
}

func readWord(path string) string {
	data, _ := os.ReadFile(path)
	return strings.ToLower(strings.TrimSpace(string(data)))
}

// DescribeGPUs counts GPUs by name, as in "8 x Tesla K80".
func DescribeGPUs(gpus []GPU) string {
	counts := map[string]int{}
	var names []string
	for _, gpu := range gpus {
		if counts[gpu.Name]++; counts[gpu.Name] == 1 {
			names = append(names, gpu.Name)
		}
	}
	for i, name := range names {
		names[i] = fmt.Sprintf("%d x %s", counts[name], name)
	}
	return strings.Join(names, ", ")
}
