package method

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"ncclbuild/builder/internal/batch"
	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/toolchain"
)

//go:embed selftest.cu
var selftestSource []byte

var method1 = Method{
	Number:      1,
	Fingerprint: toolchain.Machine.Fingerprint,
	Standard:    standardForNewGCC,
	configure:   (*Workspace).shimConfig,
	// With no repository to find, the releases that embed `git describe` embed "unknown".
	environment: []string{"GIT_DIR=" + os.DevNull, "PYTHONHASHSEED=0", "PYTHONDONTWRITEBYTECODE=1"},
	variables:   (*Workspace).makeVariables,
	group:       func(w *Workspace) (batch.Result, error) { return w.writeBatches(batch.BodyTwins, batch.Loose) },
	run:         (*Workspace).makeWithProgress,
	selftest:    selftestSource,
	collect:     (*Workspace).collect,
}

// standardForNewGCC asks for C++14 where a release asks for C++11, as which nvcc cannot parse GCC 14's <type_traits>.
// The rule is written out here, and not read from the catalog, because a change to the catalog must not change a build.
func standardForNewGCC(nccl, cuda dotted.Version, compiler toolchain.Compiler) string {
	asksCXX11 := nccl.Satisfies("< 2.27.3") || nccl.Satisfies("< 2.27.6") && cuda.Major() < 13
	if asksCXX11 && compiler.Family == toolchain.GCC && compiler.Version.Major() >= 14 {
		return "c++14"
	}
	return ""
}

func (w *Workspace) shimConfig() shim.Config {
	s, chain := w.settings, w.materials.Toolchain
	return shim.Config{
		PathMaps: w.pathMaps(),
		Standard: w.method.Standard(w.materials.Source.Version, s.Toolchain.CUDA, chain.Compiler),
		Symbols:  s.Symbols,
		Fast:     s.Fast,
		// A precompiled header would carry the workspace's path into debug information.
		Precompile:    s.Fast && !s.Symbols && chain.Compiler.Family == toolchain.GCC,
		StaticStdlib:  s.Toolchain.StaticStdlib,
		SharedRuntime: !s.Toolchain.StaticRuntime,
	}
}

func (w *Workspace) makeVariables() []string {
	cuda := w.settings.Toolchain.CUDA.Series()
	variables := []string{
		"BUILDDIR=" + w.path("build"),
		"CUDA_HOME=" + w.tools.Home,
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
	if !w.settings.Toolchain.StaticRuntime {
		variables = append(variables, "CUDARTLIB=cudart")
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
