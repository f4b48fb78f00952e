package doctor

import (
	"fmt"
	"slices"

	"ncclbuild/recipes"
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

// checkRules judges each NCCL in use by the same rules as a plan or an install.
func (x *exam) checkRules() {
	host := recipes.Host{GPUs: x.Hardware.Capabilities(), Driver: x.Hardware.Driver}
	for _, c := range x.inUse() {
		host.Headers = recipes.Version{}
		if slices.ContainsFunc(c.LoadedBy, func(u Use) bool { return u.Package == "torch" }) {
			host.Headers = x.Torch.NCCL
		}
		library := recipes.Library{Version: c.Version, CUDA: c.CUDA, Code: c.Code, PoolFallback: c.poolFallback}
		for _, p := range x.machine.Catalog.Problems(library, host) {
			x.tellProblem(c, p)
		}
	}
}

func (x *exam) tellProblem(c *Copy, p recipes.Problem) {
	card, evidence := x.Hardware.NameOf(p.GPU), fmt.Sprintf("%s: %s", c, p.What)
	switch p.Kind {
	case recipes.NoCode:
		x.find("no-gpu-code", "NCCL has no code that runs on "+card, evidence, x.rebuildFix(" -arch=native"))
	case recipes.BrokenOnGPU:
		x.find("broken-on-gpu", "this NCCL is known not to work on "+card, evidence, x.rebuildFix(" -arch=native"))
	case recipes.DriverTooOld:
		x.find("driver-too-old", "the driver is too old for this NCCL", evidence, x.rebuildFix(""))
	case recipes.OlderThanTorch:
		x.find("older-than-torch", "this NCCL is older than the one that torch was compiled with", evidence, x.rebuildFix(""))
	}
}

// rebuildFix is the command that installs another NCCL, unless install would refuse because of the environment's torch.
func (x *exam) rebuildFix(options string) string {
	catalog, gpus, driver := x.machine.Catalog, x.Hardware.Capabilities(), x.Hardware.Driver
	if x.Torch != nil && !catalog.MajorSuits(x.Torch.CUDA, gpus, driver) {
		return "install " + catalog.TorchFor(gpus, driver) + ", and run doctor again"
	}
	return x.installCommand() + options
}

// checkTorch looks for what no NCCL can fix: a torch that itself cannot run on the GPUs or the driver.
func (x *exam) checkTorch() {
	if x.Torch == nil {
		return
	}
	catalog, gpus := x.machine.Catalog, x.Hardware.Capabilities()
	torch := recipes.Library{CUDA: x.Torch.CUDA}
	if len(gpus) > 0 {
		torch.Code = x.Torch.Code()
	}
	for _, p := range catalog.Problems(torch, recipes.Host{GPUs: gpus, Driver: x.Hardware.Driver}) {
		switch p.Kind {
		case recipes.NoCode:
			message := fmt.Sprintf("torch %s has no code of its own for %s%s", x.Torch.Version, x.Hardware.NameOf(p.GPU), noRebuild)
			x.find("torch-no-gpu-code", message, x.Torch.Library+": "+p.What, "install "+catalog.TorchFor(gpus, x.Hardware.Driver))
		case recipes.DriverTooOld:
			fix := "install " + catalog.TorchFor(gpus, x.Hardware.Driver)
			if catalog.MajorSuits(torch.CUDA, gpus, recipes.Version{}) { // so a newer driver exists for these GPUs
				fix = fmt.Sprintf("update the driver to %s or later, or %s", catalog.AboutCUDA(torch.CUDA).DriverToRun, fix)
			}
			x.find("driver-too-old", "the driver is too old for torch's CUDA runtime"+noRebuild, x.Torch.Dir+": "+p.What, fix)
		}
	}
}
