package toolchain

import (
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/fault"
)

// jetsons gives the GPU of each chip, as the device tree names it. It is on no PCI bus, and before JetPack 6 there is no nvidia-smi.
var jetsons = map[string]GPU{
	"nvidia,tegra210": {Name: "Jetson Nano", Capability: 53},
	"nvidia,tegra186": {Name: "Jetson TX2", Capability: 62},
	"nvidia,tegra194": {Name: "Jetson Xavier", Capability: 72},
	"nvidia,tegra234": {Name: "Jetson Orin", Capability: 87},
	"nvidia,tegra264": {Name: "Jetson Thor", Capability: firstServerLikeJetson},
}

// firstServerLikeJetson is the first that takes the same CUDA as an Arm server.
const firstServerLikeJetson gencode.Capability = 110

func (m Machine) jetsonGPU() (GPU, bool) {
	for chip := range strings.SplitSeq(readWord(m.path("/proc/device-tree/compatible")), "\x00") {
		if gpu, found := jetsons[chip]; found {
			gpu.FoundBy = "the device tree"
			return gpu, true
		}
	}
	return GPU{}, false
}

// needsJetPack returns the reason why no toolkit that can be downloaded suits this machine, or nil.
func (m Machine) needsJetPack() error {
	if gpu, found := m.jetsonGPU(); found && gpu.Capability < firstServerLikeJetson {
		return fault.Unable("that is made for Arm servers, and a %s needs the CUDA of its JetPack", gpu.Name).
			Fix("install the package nvidia-jetpack, with `sudo apt install nvidia-jetpack`")
	}
	return nil
}
