package batch

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/base/files"
)

// A type twin is a host twin without CUDA's large headers, and with only the types of the kernels' parameters in place of
// the kernels. The shim takes those from the launch code that nvcc writes, and reads the real source after all if that
// names any other type.
const (
	functionsTwin = "#include <cuda_runtime_api.h>\n#include <stdlib.h>\n"
	noKernels     = "#define DEFINE_ncclDevKernel(...)\n#define DEFINE_ncclDevKernel_nop(...)\n"
	// From CUDA 12.4, launch code may call functions that only the whole runtime header declares.
	kernelsTwin = functionsTwin + "#if CUDART_VERSION >= 12000 && !defined(__NV_LEGACY_LAUNCH)\n#include <cuda_runtime.h>\n#endif\n" +
		"#include <stdint.h>\nstruct ncclDevComm;\nstruct ncclWork;\n"
)

// parameterTypes are the types that kernels take by value. The host only passes such an argument on by its address, so a
// type of the same name, size and alignment gives the same launch code.
var parameterTypes = []struct{ name, size, twin string }{
	{"ncclDevKernelArgs4K", "4096", "template <size_t size> struct alignas(16) ncclDevKernelArgsStorage { char bytes[size]; };\n" +
		"typedef ncclDevKernelArgsStorage<4096> ncclDevKernelArgs4K;\n"},
	{"ncclSymkDevWorkArgs4K", "4096", "union alignas(16) ncclSymkDevWorkArgs4K { char bytes[4096]; };\n"},
	{"ncclSymDevArgs", "80", "struct alignas(16) ncclSymDevArgs { char bytes[80]; };\n"},
}

// kernelsOnly matches a body with nothing in it but conditions, and kernels that call functions.
var kernelsOnly = regexp.MustCompile(`^( *(#if .*|#endif|__global__ void \w+\([\w ]*\) \{|\}|ncclSymk?Run_.*;|cudaGridDependencySynchronize\(\);)\n)*$`)

// typeTwin returns the type twin of a batch's body, or "" if the body is not understood well enough, and a check to go
// after the body, which fails to compile if a twin's type is not like the real one.
func typeTwin(body, common string) (twin, check string) {
	// The host's copy of the table of functions names each of them, so they stay, with empty bodies.
	declarations, functions := body, ""
	switch {
	case functionsOnly.MatchString(body):
		return functionsTwin + functionTwin + body, ""
	case macrosOnly.MatchString(body):
		declarations, functions = common, noKernels+functionTwin+body
	case !kernelsOnly.MatchString(body):
		return "", ""
	}
	twin = kernelsTwin
	for _, t := range parameterTypes {
		if strings.Contains(declarations, "("+t.name+" NCCL_GRID_CONSTANT const ") {
			twin += t.twin
			check += "static_assert(sizeof(" + t.name + ") == " + t.size + " && alignof(" + t.name + `) == 16, "build this source with -fast=off");` + "\n"
		}
	}
	return twin + functions, check
}

// TypeTwins is the Layout of methods 3 and 4. It writes a type twin beside the object, and moves the includes to a header
// that all batches with the same includes share.
func TypeTwins(source, includes, body, common string) error {
	twin, check := typeTwin(body, common)
	if twin != "" {
		if err := os.WriteFile(source+".o"+shim.HostTwin, []byte(twin), 0o644); err != nil {
			return err
		}
	}
	header := shim.SharedIncludes + files.HashWords(includes).Short() + ".h"
	guarded := "#ifndef NCCLBUILD_INCLUDES\n#define NCCLBUILD_INCLUDES\n" + includes + "#endif\n"
	if err := os.WriteFile(filepath.Join(filepath.Dir(source), header), []byte(guarded), 0o644); err != nil {
		return err
	}
	return os.WriteFile(source, []byte(`#include "`+header+"\"\n"+body+check), 0o644)
}
