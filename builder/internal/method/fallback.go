package method

import (
	"bytes"
	_ "embed"
	"slices"

	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
)

// The fallback for GPUs that have no memory pools changes no line of NCCL: it adds one source file, and renames functions on the
// compiler's command line. The static library therefore has it too.

// fallback is one version of it.
type fallback struct {
	source []byte
	// functions are those of the CUDA runtime for which it stands in.
	functions []string
}

var (
	//go:embed fallback/pools-1.cc
	pools1 []byte
	//go:embed fallback/pools-2.cc
	pools2 []byte

	poolFunctions = []string{"cudaMemPoolCreate", "cudaMemPoolDestroy", "cudaMemPoolSetAttribute", "cudaMallocFromPoolAsync", "cudaFreeAsync"}

	// freesAtOnce can hang a program that destroys a captured graph. Only a lock gets it.
	freesAtOnce = &fallback{pools1, poolFunctions}
	keepsBlocks = &fallback{pools2, append(slices.Clip(poolFunctions), "cudaFree")}
)

// HasOldFallback reports whether a build gets the fallback that can hang.
func HasOldFallback(s spec.Settings) bool {
	return s.PoolFallback && Exists(s.Method) && all[s.Method-1].fallback == freesAtOnce
}

func (w *Workspace) hasFallback() bool { return w.settings.PoolFallback && w.method.fallback != nil }

func (f *fallback) flags() (flags []string) {
	for _, name := range f.functions {
		flags = append(flags, "-D"+name+"=ncclbuild_"+name)
	}
	return flags
}

// addPoolFallback puts the source where NCCL's makefiles compile every file that they find.
func (w *Workspace) addPoolFallback() error {
	dir := w.path("nccl", "src", "misc")
	if !files.IsDir(dir) {
		dir = w.path("nccl", "src")
	}
	return files.Create(dir+"/ncclbuild_pools.cc", 0o644, bytes.NewReader(w.method.fallback.source))
}
