package batch

import (
	"os"
	"regexp"
	"strings"

	"ncclbuild/builder/internal/shim"
)

// A batch's host twin has the same functions and kernels with empty bodies, and no includes. The host only passes
// a kernel's argument on by its address, so a type of the same name, size and alignment gives the same launch code.
const (
	functionTwin = "#define DEFINE_ncclDevFunc(suffix, ...) __device__ void ncclDevFunc_##suffix() {}\n"
	kernelHead   = "__global__ void ncclDevKernel_##suffix(ncclDevKernelArgs4K NCCL_GRID_CONSTANT const args4K)"
	kernelTwin   = `template <size_t size> struct alignas(16) ncclDevKernelArgsStorage { char bytes[size]; };
typedef ncclDevKernelArgsStorage<4096> ncclDevKernelArgs4K;
#define NCCL_GRID_CONSTANT
#define DEFINE_ncclDevKernel_nop DEFINE_ncclDevKernel
#define DEFINE_ncclDevKernel(suffix, ...) ` + kernelHead + " {}\n"
	symmetricTwin = "union alignas(16) ncclSymkDevWorkArgs4K { char bytes[4096]; };\n#define NCCL_GRID_CONSTANT\n"
)

// sameLayout is added to the real source, which then fails to compile if a twin's type is not like its own.
func sameLayout(name string) string {
	return "static_assert(sizeof(" + name + ") == 4096 && alignof(" + name + `) == 16, "build this source with -fast=off");` + "\n"
}

var (
	macrosOnly = regexp.MustCompile(`^( *(#if .*|#else|#endif|DEFINE_ncclDev(Func|Kernel|Kernel_nop)\(.*\))\n)*$`)
	// symmetricOnly matches kernels whose bodies the host does not see.
	symmetricOnly = regexp.MustCompile(`^(#if CUDART_VERSION.*\n +__global__ void \w+\(ncclSymkDevWorkArgs4K NCCL_GRID_CONSTANT const args4K\) \{\n` +
		` +#if (__CUDA_ARCH__ >= |0 \|\|).*\n +ncclSymkRun_.*\n +#endif\n +\}\n#endif\n)*$`)
)

// hostTwin returns the host twin of a batch's body, or "" if the body is not understood well enough, and a check to
// go after the body. Common is the text of NCCL's common.h, which says what a kernel's parameters are.
func hostTwin(body, common string) (twin, check string) {
	switch {
	case functionsOnly.MatchString(body):
		return functionTwin + body, ""
	case macrosOnly.MatchString(body) && strings.Contains(common, kernelHead):
		return kernelTwin + functionTwin + body, sameLayout("ncclDevKernelArgs4K")
	case symmetricOnly.MatchString(body):
		return symmetricTwin + body, sameLayout("ncclSymkDevWorkArgs4K")
	}
	return "", ""
}

// BodyTwins is the Layout of methods 1 and 2. It writes the twin beside the source.
func BodyTwins(source, includes, body, common string) error {
	twin, check := hostTwin(body, common)
	if twin != "" {
		if err := os.WriteFile(source+shim.HostTwin, []byte(twin), 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(source, []byte(includes+body+check), 0o644)
}
