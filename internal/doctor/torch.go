package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/explain"
	"ncclbuild/internal/library"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
)

// checkTorch looks for what no NCCL can fix: a torch that itself cannot run on the GPUs or the driver.
func (x *exam) checkTorch() {
	if x.Torch == nil {
		return
	}
	catalog, gpus := x.machine.Catalog, x.host.Capabilities()
	var code gencode.List
	if len(gpus) > 0 {
		code = x.Torch.Code()
	}
	if len(gpus) > 0 && x.env.HasOnlyCPUTorch() {
		x.find("torch-without-cuda", fmt.Sprintf("torch %s was built without CUDA, so it uses neither the GPUs nor NCCL%s", x.Torch.Version, noRebuild),
			x.Torch.Dir+" has no libtorch_cuda.so", x.anotherTorch())
	} else if x.Torch.LacksCUDA() {
		x.note("torch %s was built without CUDA, so it never loads NCCL", x.Torch.Version)
	}
	for _, p := range library.JudgeTorch(catalog, x.Torch.CUDA, code, x.host) {
		if p.Kind == library.NoCode {
			x.find("torch-no-gpu-code", fmt.Sprintf("torch %s has no code of its own for %s%s", x.Torch.Version, p.GPU, noRebuild), x.Torch.Library+": "+p.What, x.anotherTorch())
			continue
		}
		var fix string
		if catalog.MajorSuits(x.Torch.CUDA, gpus, recipes.Version{}) { // so a newer driver exists for these GPUs
			fix = fmt.Sprintf("update the driver to %s or later, or %s", catalog.AboutCUDA(x.Torch.CUDA).DriverToRun, x.torchAdvice())
		} else {
			fix = x.anotherTorch()
		}
		x.find("driver-too-old", "the driver is too old for torch's CUDA runtime"+noRebuild, x.Torch.Dir+": "+p.What, fix)
	}
}

// keepBeforeWheels returns the commands that save the environment's NCCL from a package that would bring its own, if nothing could restore it.
func (x *exam) keepBeforeWheels() string {
	own := x.describe(x.target.LibraryPath())
	x.findOwner(own)
	return cmp.Or(x.keepNCCL(own), x.env.TorchSetup().Keep)
}

func (x *exam) torchAdvice() library.TorchAdvice {
	setup := x.env.TorchSetup()
	setup.Keep = x.keepBeforeWheels()
	return library.AnotherTorch(x.machine.Catalog, setup, x.host)
}

// anotherTorch is the fix that replaces torch by one that runs on the GPUs.
func (x *exam) anotherTorch() string {
	advice := x.torchAdvice()
	if advice.Command == "" || advice.First != "" {
		return advice.String()
	}
	return advice.Command
}

// checkTorchUsesNCCL tells of an NCCL that was installed for a torch that cannot use it.
func (x *exam) checkTorchUsesNCCL() {
	if x.Torch == nil || x.Torch.Library == "" || x.Torch.SharedNCCL {
		return
	}
	wheels := library.AnotherTorch(x.machine.Catalog, pyenv.TorchSetup{}, x.host).What // no command is given, so the setup does not matter
	kind, how, fix := explain.Cause("static-nccl"), "links NCCL statically", "if this torch works, leave it as it is; to use another NCCL, install "+wheels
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
