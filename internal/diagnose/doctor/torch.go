package doctor

import (
	"fmt"
	"slices"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/diagnose/explain"
	"ncclbuild/recipes"
)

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

// checkTorchUsesNCCL tells of an NCCL that was installed for a torch that cannot use it.
func (x *exam) checkTorchUsesNCCL() {
	if x.Torch == nil || x.Torch.Library == "" || x.Torch.SharedNCCL {
		return
	}
	kind, how, fix := explain.Kind("static-nccl"), "links NCCL statically", x.pip("install", "--upgrade", "torch>=2.2")
	if x.Torch.LacksNCCL() {
		kind, how, fix = "torch-without-nccl", "was built without NCCL", `use the gloo backend, as in init_process_group("gloo"), or install another torch`
	}
	i := slices.IndexFunc(x.Copies, func(c *Copy) bool {
		return len(c.LoadedBy) == 0 && (len(c.AlsoFor) > 0 || files.Within(c.Path, x.env.Prefix))
	})
	if i < 0 {
		x.note("torch %s %s, so no other NCCL has an effect on it", x.Torch.Version, how)
		return
	}
	x.find(kind, fmt.Sprintf("torch %s %s, so installing or upgrading an NCCL has no effect on it%s", x.Torch.Version, how, noRebuild),
		fmt.Sprintf("%s does not need %s, and never loads %s", x.Torch.Library, artifact.Soname, x.Copies[i]), fix)
}
