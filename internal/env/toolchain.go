package env

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
	"ncclbuild/toolchain"
)

// findToolchain returns the toolchain that built a library, in a place that lasts.
func (r Request) findToolchain(ctx context.Context, nccl subject) (toolchain.Toolchain, error) {
	chain, err := r.Builder.BuiltWith(ctx, r.Build, nccl.manifest.Spec)
	if err != nil {
		return chain, err
	}
	return r.keepToolchain(chain)
}

// addToolchain adds the toolkit, the compiler and the targets that built a library, in the variables of make and CMake.
func (r Request) addToolchain(ctx context.Context, o Settings, nccl subject, chain toolchain.Toolchain) {
	home, lib, cxx := r.cudaHome(ctx, chain), filepath.Dir(chain.Runtime.Path), chain.Compiler.Path
	nvcc, targets := home+"/bin/nvcc", nccl.manifest.Targets()
	maps.Copy(o.Set, map[string]string{
		"CUDA_HOME": home, "CUDA_PATH": home, "CUDAToolkit_ROOT": home, "CUDA_INC": chain.Runtime.Headers, "CUDA_LIB": lib,
		"NVCC": nvcc, "CUDACXX": nvcc,
		"CXX": cxx, "CUDAHOSTCXX": cxx, "NVCC_CCBIN": cxx,
		"NVCC_GENCODE": targets.String(), "CUDAARCHS": targets.CMake(),
	})
	if cc := cCompilerBeside(cxx); cc != "" {
		o.Set["CC"] = cc
	}
	if name := onlyRuntime(chain.Runtime); name != "" {
		o.Set["CUDARTLIB"] = name
	}
	if !r.Machine.Loader(ctx).IsDefault(lib) {
		// It comes after NCCL's folder, since a toolkit's may hold another NCCL.
		o.Prepend["LD_LIBRARY_PATH"] = strings.TrimPrefix(o.Prepend["LD_LIBRARY_PATH"]+":"+lib, ":")
	}
	// A folder that the toolkit shares with other programs would change the user's Python or compiler too.
	if !slices.ContainsFunc([]string{"python3", "gcc"}, func(name string) bool { return files.Exists(home + "/bin/" + name) }) {
		o.prepend("PATH", home+"/bin")
	}
	// Such a compiler links against an old glibc of its own, in which the system's libraries, such as MPI's, miss symbols.
	// At run time they get the system's glibc.
	if chain.Compiler.Private {
		o.Append["LDFLAGS"] = "-Wl,--allow-shlib-undefined"
		o.Append["NVCC_APPEND_FLAGS"] = "-Xlinker=--allow-shlib-undefined"
	}
	r.warnOfToolchainPaths(chain, nccl.prefix)
}

// cudaHome returns the toolkit's folder. Debian's is /usr, which has the headers and a script that starts nvcc.
func (r Request) cudaHome(ctx context.Context, chain toolchain.Toolchain) string {
	root, aboveHeaders := chain.Toolkit.Root, filepath.Dir(chain.Runtime.Headers)
	if !files.Within(aboveHeaders, root) {
		if there, err := r.Machine.ToolkitAt(ctx, aboveHeaders+"/bin/nvcc", "CUDA_HOME"); err == nil && there.Root == root {
			return aboveHeaders
		}
	}
	return root
}

// cCompilerBeside returns the C compiler that belongs to a C++ compiler, or "".
func cCompilerBeside(cxx string) string {
	name := strings.NewReplacer("clang++", "clang", "g++", "gcc", "c++", "cc").Replace(filepath.Base(cxx))
	if path := filepath.Join(filepath.Dir(cxx), name); path != cxx && run.IsProgram(path) {
		return path
	}
	return ""
}

// onlyRuntime returns the runtime's name for -l if its folder lacks one of the two that makefiles ask for, or else "".
func onlyRuntime(runtime toolchain.Runtime) string {
	hasShared := files.Exists(filepath.Dir(runtime.Path) + "/libcudart.so")
	switch {
	case runtime.Static && hasShared:
		return ""
	case runtime.Static:
		return "cudart_static"
	case hasShared:
		return "cudart"
	}
	return ":" + filepath.Base(runtime.Path)
}

func (r Request) warnOfToolchainPaths(chain toolchain.Toolchain, prefix string) {
	for _, path := range []string{prefix, chain.Toolkit.Root, chain.Compiler.Path} {
		if text.Quote(path) != path {
			fmt.Fprintf(r.Notes, "warning: most makefiles cannot use %s, since they do not quote the paths that they pass to a shell\n", text.Quote(path))
		}
	}
}

// addToolkitPaths gives compilers the toolkit's folders, which a prefix's own files for pkg-config do not name. Copies of
// those files that did would outlive an upgrade of the prefix.
func (r Request) addToolkitPaths(ctx context.Context, o Settings, layout artifact.Layout) {
	if layout.CUDAInclude != "" && layout.CUDAInclude != "/usr/include" {
		o.prepend("CPATH", layout.CUDAInclude)
	}
	if layout.CUDALib != "" && !r.Machine.Loader(ctx).IsDefault(layout.CUDALib) {
		o.prepend("LIBRARY_PATH", layout.CUDALib)
	}
}
