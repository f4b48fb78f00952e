package doctor

import (
	"fmt"
	"path/filepath"
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/diagnose/explain"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
)

// problems judges a copy for one of its users, by the same rules as a plan or an install.
func (x *exam) problems(c *Copy, user string) []recipes.Problem {
	host := recipes.Host{GPUs: x.Hardware.Capabilities(), Driver: x.Hardware.Driver}
	if user == "torch" {
		host.Headers = x.Torch.NCCL
	}
	return x.machine.Catalog.Problems(recipes.Library{Version: c.Version, CUDA: c.CUDA, Code: c.Code, PoolFallback: c.poolFallback}, host)
}

func (x *exam) breaksGraphs(c *Copy) bool { return x.capturesGraphs() && c.CUDA.Satisfies("< 11.3") }

// checkRules judges each NCCL that something gets. In an environment where nothing needs NCCL yet, its own counts too.
func (x *exam) checkRules() {
	loads := slices.Concat(x.loads, x.bystanders)
	if own := x.target.LibraryPath(); len(x.loads) == 0 && files.Exists(own) {
		l := x.startAndOpen("the environment", x.Python, own, x.machine.Env.Without("LD_PRELOAD"))
		loads = append([]*load{l}, loads...)
	}
	judged := map[*Copy]bool{}
	for _, l := range loads {
		if l.nccl() == nil || judged[x.copyAt(l.nccl().Path)] {
			continue
		}
		c := x.copyAt(l.nccl().Path)
		judged[c] = true
		for _, p := range x.problems(c, l.name) {
			x.tellProblem(l, c, p)
		}
		if !l.isBystander() && x.breaksGraphs(c) {
			x.find("no-graph-capture", "this NCCL cannot be captured in CUDA graphs, as vLLM and SGLang do with it",
				fmt.Sprintf("%s was built with CUDA %s, and graph capture needs CUDA 11.3 or later", c, c.CUDA), x.cheapestFix(l))
		}
		x.noteLimits(c)
	}
}

func (x *exam) tellProblem(l *load, c *Copy, p recipes.Problem) {
	card, evidence, which := x.Hardware.NameOf(p.GPU), fmt.Sprintf("%s: %s", c, p.What), "NCCL"
	if l.isBystander() {
		which = "the NCCL for " + l.name
	}
	switch p.Kind {
	case recipes.NoCode:
		x.find("no-gpu-code", which+" has no code that runs on "+card, evidence, x.cheapestFix(l))
	case recipes.BrokenOnGPU:
		x.find("broken-on-gpu", which+" is known not to work on "+card, evidence, x.cheapestFix(l))
	case recipes.DriverTooOld:
		x.find("driver-too-old", "the driver is too old for "+which, evidence, x.cheapestFix(l))
	case recipes.OlderThanTorch:
		x.find("older-than-torch", "this NCCL is older than the one that torch was compiled with", evidence, x.cheapestFix(l))
	}
}

// noteLimits tells of what may go wrong with a copy, but need not.
func (x *exam) noteLimits(c *Copy) {
	if len(c.Code) == 0 && len(x.Hardware.GPUs) > 0 {
		x.note("no GPU code was found in %s, so it was not checked against the GPUs, and may run on none", c)
	}
	for _, gpu := range x.Hardware.Capabilities() {
		if c.Code.Serves(gpu) == gencode.OnlyPTX {
			x.note("%s has only PTX for %s, which the driver takes minutes to compile at the first start", c, x.Hardware.NameOf(gpu))
		}
	}
	for _, note := range explain.FaultNotes(x.machine.Catalog, c.Version, c.CUDA) {
		x.note("%s", note)
	}
}

// checkOwnKernels looks for the kernels of a program or of an inference server that lack code for a GPU.
func (x *exam) checkOwnKernels() {
	if len(x.Hardware.GPUs) == 0 {
		return
	}
	for _, server := range ownKernels {
		var paths []string
		for _, pattern := range server.patterns {
			paths = append(paths, x.inSites(pattern)...)
		}
		x.tellKernels(server.name, paths, "install a release of "+server.name+" that still has code for that GPU, or build it from source with TORCH_CUDA_ARCH_LIST=%s")
	}
	if x.Program == "" {
		return
	}
	for _, o := range x.loads[0].process.Objects {
		if usesNCCL(o) && !pyenv.IsNCCL(o.Path) {
			x.tellKernels(filepath.Base(o.Path), []string{o.Path}, "build it again for capability %s; `ncclbuild gencode` prints nvcc's flags for that")
		}
	}
}

func (x *exam) tellKernels(name string, paths []string, fixFormat string) {
	var code gencode.List
	for _, path := range paths {
		more, _ := artifact.CodeIn(path, true)
		code = append(code, more...)
	}
	for _, gpu := range x.Hardware.Capabilities() {
		if len(code) > 0 && code.Serves(gpu) == gencode.NoCode {
			x.find("own-kernels-no-gpu-code", fmt.Sprintf("%s has no code of its own for %s%s", name, x.Hardware.NameOf(gpu), noRebuild),
				fmt.Sprintf("%s has %s", tidy(paths[0]), code.Sorted().Names()), fmt.Sprintf(fixFormat, gpu))
		}
	}
}
