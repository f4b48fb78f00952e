package method

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/builder/internal/makeopt"
	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/toolchain"
)

// This file has what make and the shim are told.

// makeEnvironment is for make, besides the compilers' own. With no repository to find, the releases that embed `git describe`
// embed "unknown".
var makeEnvironment = []string{"GIT_DIR=" + os.DevNull, "PYTHONHASHSEED=0", "PYTHONDONTWRITEBYTECODE=1"}

// Standard returns "c++14" where a release asks for C++11, as which nvcc cannot parse GCC 14's <type_traits>, and otherwise "".
// The rule is written out here, and not read from the catalog, because a change to the catalog must not change a build.
func Standard(nccl, cuda dotted.Version, compiler toolchain.Compiler) string {
	asksCXX11 := nccl.Satisfies("< 2.27.3") || nccl.Satisfies("< 2.27.6") && cuda.Major() < 13
	if asksCXX11 && compiler.Family == toolchain.GCC && compiler.Version.Major() >= 14 {
		return "c++14"
	}
	return ""
}

func (w *Workspace) shimConfig() shim.Config {
	s, chain := w.settings, w.materials.Toolchain
	config := shim.Config{
		PathMaps: w.pathMaps(),
		Standard: Standard(w.materials.Source.Version, s.Toolchain.CUDA, chain.Compiler),
		Symbols:  s.Symbols,
		Fast:     s.Fast,
		// A precompiled header would carry the workspace's path into debug information.
		Precompile:    s.Fast && !s.Symbols && chain.Compiler.Family == toolchain.GCC,
		StaticStdlib:  s.Toolchain.StaticStdlib,
		SharedRuntime: s.Toolchain.SharedRuntime,
	}
	if w.method.furtherSpeedUps {
		config.TypeTwins, config.ShareIncludes = s.Fast, s.Fast && chain.Compiler.Family == toolchain.GCC
	}
	if w.hasFallback() {
		config.HostFlags = w.method.fallback.flags()
	}
	return config
}

func (w *Workspace) makeVariables() []string {
	cuda := w.settings.Toolchain.CUDA.Series()
	variables := []string{
		"BUILDDIR=" + w.path("build"),
		"CUDA_HOME=" + w.cudaHome(),
		"CUDA_INC=" + w.tools.Include,
		"CUDA_LIB=" + w.tools.Lib,
		"NVCC=" + w.path("bin", shim.NVCC),
		"CXX=" + w.path("bin", shim.CXX),
		"NVCC_GENCODE=" + w.settings.Targets.String(),
		"ONLY_FUNCS=" + w.settings.Only,
		// The makefiles would ask nvcc for these again in every recipe.
		"CUDA_VERSION=" + cuda.String(),
		fmt.Sprint("CUDA_MAJOR=", cuda.Major()),
		fmt.Sprint("CUDA_MINOR=", cuda.Minor()),
	}
	if w.settings.Toolchain.SharedRuntime {
		variables = append(variables, "CUDARTLIB=cudart")
	}
	if w.method.takesOptions {
		variables = append(variables, spec.MakeWords(w.settings.Make)...)
	}
	return variables
}

// pathMaps returns the flags that keep the places of the workspace and the toolchain out of __FILE__ and debug information.
// GCC may name a system header by its real path, and takes the last map that fits.
func (w *Workspace) pathMaps() (flags []string) {
	chain := w.materials.Toolchain
	flag, c := "-ffile-prefix-map=", chain.Compiler
	if c.Family == toolchain.GCC && c.Version.Major() < 8 || c.Family == toolchain.Clang && c.Version.Major() < 10 {
		flag = "-fdebug-prefix-map="
	}
	add := func(dir, name string) {
		if dir != "/usr" && !strings.HasPrefix(dir, "/usr/include") && !strings.Contains(dir, "=") {
			flags = append(flags, flag+dir+"="+name)
		}
	}
	add(chain.Toolkit.Root, "/cuda")
	for _, dir := range w.materials.Fingerprint.HeaderFolders {
		add(dir, "/host/"+filepath.Base(dir))
		add(files.Real(dir), "/host/"+filepath.Base(dir))
	}
	add(w.root, ".")
	return flags
}

// checkOptions makes sure that the source has each make option, and that the host compiler has what it needs.
func (w *Workspace) checkOptions(ctx context.Context) error {
	if err := makeopt.Check(w.settings.Make, w.path("nccl")); err != nil {
		return err
	}
	for _, o := range w.settings.Make {
		need := makeopt.NeedOf(o)
		if len(need.Flags) == 0 {
			continue
		}
		source := "int main() {}\n"
		if need.Header != "" {
			source = fmt.Sprintf("#include <%s>\n%s", need.Header, source)
		}
		if err := files.Write(w.path("tmp", "option.cc"), []byte(source)); err != nil {
			return err
		}
		probe := run.Cmd{Path: w.tools.CXX, Args: slices.Concat([]string{"option.cc", "-o", "option"}, need.Flags), Dir: w.path("tmp"), Env: w.env}
		if _, err := probe.Output(ctx); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			compiler, remedy := w.materials.Toolchain.Compiler, "install "+need.Package
			if compiler.Private {
				remedy += ", and name the system's compiler with -cxx, since this one does not see the system's files"
			}
			return fault.Unable("%s cannot be built with %s: %w", o, compiler, err).Fix("%s", remedy)
		}
	}
	return nil
}
