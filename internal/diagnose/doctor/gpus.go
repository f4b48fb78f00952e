package doctor

import (
	"fmt"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
)

// inUse returns the copies that something loads, or, in an environment where nothing needs NCCL yet, its own.
func (x *exam) inUse() (copies []*Copy) {
	for _, c := range x.Copies {
		if len(c.LoadedBy) > 0 || len(x.loads) == 0 && sameFile(c.Path, x.target.LibraryPath()) {
			copies = append(copies, c)
		}
	}
	return copies
}

// lacksCode reports whether code cannot run on a GPU. PTX counts if the driver is new enough to compile it.
func (x *exam) lacksCode(code gencode.List, cuda dotted.Version, gpu gencode.Capability) bool {
	support, driver := code.Serves(gpu), x.Hardware.Driver
	return gpu != 0 && len(code) > 0 && (support == gencode.NoCode ||
		support == gencode.OnlyPTX && driver.Known() && cuda.Known() && driver.Less(x.machine.Catalog.AboutCUDA(cuda).DriverForPTX))
}

func (x *exam) checkGPUs() {
	var torchCode gencode.List
	if x.Torch != nil && len(x.Hardware.GPUs) > 0 {
		torchCode = x.Torch.Code()
	}
	for _, gpu := range x.Hardware.GPUs {
		card := fmt.Sprintf("%s (capability %s)", gpu.Name, gpu.Capability)
		for _, c := range x.inUse() {
			if x.lacksCode(c.Code, c.CUDA, gpu.Capability) {
				x.find("no-gpu-code", "NCCL has no code that runs on "+card, fmt.Sprintf("%s has %s", c, c.Code.Names()), x.installCommand()+" -arch=native")
			}
		}
		if x.Torch != nil && x.lacksCode(torchCode, x.Torch.CUDA, gpu.Capability) {
			x.find("torch-no-gpu-code", fmt.Sprintf("torch %s has no code of its own for %s%s", x.Torch.Version, card, noRebuild),
				fmt.Sprintf("%s has %s", x.Torch.Library, torchCode.Names()), "install "+torchFor(gpu.Capability))
		}
	}
}

// torchFor names PyTorch's own wheels that have code for a GPU, as its build scripts list them.
func torchFor(gpu gencode.Capability) string {
	switch {
	case gpu < 37:
		return fmt.Sprintf("a torch built from source with TORCH_CUDA_ARCH_LIST=%s: no current wheel has that", gpu)
	case gpu < 50:
		return "PyTorch's wheel for CUDA 11.8 (cu118), 2.2 to 2.6"
	case gpu < 100:
		return "PyTorch's wheel for CUDA 12.6 (cu126)"
	}
	return "PyTorch's wheel for CUDA 12.8 or later (cu128), 2.7 or later"
}

func (x *exam) checkDriver() {
	driver := x.Hardware.Driver
	evidence := func(path string, cuda dotted.Version) string {
		return fmt.Sprintf("%s was built with CUDA %s, which needs driver %s; the driver is %s", path, cuda, x.machine.Catalog.AboutCUDA(cuda).DriverToRun, driver)
	}
	for _, c := range x.inUse() {
		if c.CUDA.Known() && !x.machine.Catalog.AboutCUDA(c.CUDA).RunsOn(driver) {
			x.find("driver-too-old", "the driver is too old for this NCCL", evidence(c.Path, c.CUDA), x.installCommand())
		}
	}
	if t := x.Torch; t != nil && t.CUDA.Known() && !x.machine.Catalog.AboutCUDA(t.CUDA).RunsOn(driver) {
		x.find("driver-too-old", "the driver is too old for torch's CUDA runtime"+noRebuild, evidence(t.Dir, t.CUDA),
			fmt.Sprintf("update the driver to %s or later, or install a torch for an older CUDA", x.machine.Catalog.AboutCUDA(t.CUDA).DriverToRun))
	}
}
