package doctor

import (
	"fmt"
	"path/filepath"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/explain"
	"ncclbuild/internal/system/pyenv"
)

// checkOwnKernels looks for the kernels of a program or of an inference server that lack code for a GPU.
func (x *exam) checkOwnKernels() {
	if len(x.host.GPUs) == 0 {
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
	for _, gpu := range x.host.GPUs {
		if len(code) > 0 && code.Serves(gpu.Capability) == gencode.NoCode {
			x.find("own-kernels-no-gpu-code", fmt.Sprintf("%s has no code of its own for %s%s", name, gpu, noRebuild),
				fmt.Sprintf("%s has %s", tidy(paths[0]), code.Sorted().Names()), fmt.Sprintf(fixFormat, gpu.Capability))
		}
	}
}

// checkDriver tells of a machine on which CUDA cannot start.
func (x *exam) checkDriver() {
	for _, f := range x.Hardware.Faults {
		x.find(explain.Cause(f.Kind), f.Message+noRebuild, f.Evidence, f.Fix)
	}
}
