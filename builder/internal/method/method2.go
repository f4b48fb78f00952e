package method

import (
	"bytes"
	"context"
	_ "embed"
	"errors"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
)

//go:embed fallback/pools.cc
var poolFallbackSource []byte

// poolFunctions are those of the CUDA runtime for which the fallback stands in.
var poolFunctions = []string{"cudaMemPoolCreate", "cudaMemPoolDestroy", "cudaMemPoolSetAttribute", "cudaMallocFromPoolAsync", "cudaFreeAsync"}

// method2 is method 1 with a fallback for GPUs that have no memory pools. It changes no line of NCCL: it adds one source
// file, and renames five functions on the compiler's command line. The static library therefore has the fallback too.
func method2() Method {
	m := method1
	m.Number = 2
	m.configure = func(w *Workspace) shim.Config {
		config := method1.configure(w)
		config.HostFlags = poolFallbackFlags()
		return config
	}
	m.run = func(w *Workspace, ctx context.Context, job Job) error {
		if err := w.addPoolFallback(); err != nil {
			return err
		}
		return method1.run(w, ctx, job)
	}
	m.collect = func(w *Workspace, ctx context.Context, out string) (artifact.Artifact, error) {
		built, err := method1.collect(w, ctx, out)
		if err == nil && !artifact.HasPoolFallback(built.LibraryPath()) {
			err = errors.New("its makefiles did not compile the fallback for memory pools")
		}
		return built, err
	}
	return m
}

func poolFallbackFlags() (flags []string) {
	for _, name := range poolFunctions {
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
	return files.Create(dir+"/ncclbuild_pools.cc", 0o644, bytes.NewReader(poolFallbackSource))
}
