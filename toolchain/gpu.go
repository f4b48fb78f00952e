package toolchain

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
)

// GPU is one card. A card split by MIG counts once.
type GPU struct {
	Name       string             `json:"name"`
	Capability gencode.Capability `json:"capability"`
	Bus        string             `json:"bus"`
	FoundBy    string             `json:"found_by"`
	// Virtual is set for a share of a card that a hypervisor gives its guest (vGPU).
	Virtual bool `json:"virtual,omitempty"`
}

// Hardware is a machine's GPUs and driver.
type Hardware struct {
	// GPUs are those that CUDA programs can use, and Hidden those that CUDA_VISIBLE_DEVICES keeps from them.
	GPUs   []GPU `json:"gpus"`
	Hidden []GPU `json:"hidden,omitempty"`
	// Driver is the version of the libcuda.so.1 that programs load, or else that of the kernel's module.
	Driver Version `json:"driver"`
	// RDMA is set if the machine has an adapter for InfiniBand or RoCE.
	RDMA  bool     `json:"rdma,omitempty"`
	Notes []string `json:"notes"` // what was tried and failed, or was left out
	// Faults are the reasons why CUDA cannot start here, whatever the NCCL.
	Faults []DriverFault `json:"faults,omitempty"`
}

// String names the GPU, as in "Tesla K80 (capability 3.7)".
func (g GPU) String() string {
	return fmt.Sprintf("%s (capability %s)", cmp.Or(g.Name, "a GPU"), g.Capability)
}

// byPCIBus is the FoundBy of a GPU that nvidia-smi did not list.
const byPCIBus = "PCI id in sysfs"

// ListedByDriver reports whether the driver lets this process see a GPU. The PCI bus also shows those that it does not.
func (h Hardware) ListedByDriver() bool {
	return slices.ContainsFunc(h.GPUs, func(gpu GPU) bool { return gpu.FoundBy != byPCIBus })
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

// Hardware asks nvidia-smi, and then the PCI bus, which answers with no driver too.
func (m Machine) Hardware(ctx context.Context) Hardware {
	return m.Remembering().hardware.Get(m.Root, func() Hardware { return m.findHardware(ctx) })
}

func (m Machine) findHardware(ctx context.Context) Hardware {
	h, err := m.askSMI(ctx)
	if err != nil {
		h.Notes = append(h.Notes, fmt.Sprintf("%v; looked at the PCI bus instead", err))
		h.GPUs = append(h.GPUs, slices.DeleteFunc(m.pciGPUs(), func(onBus GPU) bool {
			return slices.ContainsFunc(h.GPUs, func(listed GPU) bool { return listed.Bus == onBus.Bus })
		})...)
	}
	if jetson, found := m.jetsonGPU(); found && len(h.GPUs) == 0 {
		h.GPUs, h.Notes = []GPU{jetson}, nil // its driver comes with JetPack, and is numbered like that
	} else if !h.Driver.Known() {
		h.Driver = dotted.Find(readWord(m.path("/sys/module/nvidia/version")))
	}
	h.RDMA = m.hasRDMA()
	h = m.withLoadedDriver(ctx, h)
	h.Faults = append(h.Faults, m.lostGPUs(h)...)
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
		gpus = append(gpus, GPU{Name: name, Capability: capability, Bus: filepath.Base(dir), FoundBy: byPCIBus})
	}
	return gpus
}

// hasRDMA leaves out Amazon's EFA, which has neither link layer and which NCCL reaches only through a plugin.
func (m Machine) hasRDMA() bool {
	return slices.ContainsFunc(m.glob("sys/class/infiniband/*"), func(device string) bool {
		return !slices.Contains([]string{"unknown", "unspecified"}, readWord(device+"/ports/1/link_layer"))
	})
}

func readWord(path string) string {
	data, _ := files.Read(path)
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
