package method

import (
	"path/filepath"
	"slices"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
)

// runCaller builds a program that uses pools as NCCL does against a stand-in for the runtime, and returns the calls
// that reach the stand-in.
func runCaller(t *testing.T, withFallback bool) string {
	if !files.Exists("/usr/include/cuda_runtime.h") {
		kit.Missing(t, "CUDA's headers, from Debian's nvidia-cuda-toolkit")
	}
	s := &kit.Shell{T: t, Dir: t.TempDir(), Env: run.Env{"PATH=" + kit.SystemPath}}
	testdata, gxx := kit.Must(filepath.Abs("testdata"))(t), kit.Program(t, "g++")
	s.Exec(gxx, "-c", testdata+"/runtime.cc").Want(0)
	args := []string{"-std=c++11", "-Wall", "-Wextra", "-Werror", testdata + "/caller.cc", "runtime.o"}
	if withFallback {
		args = slices.Concat(args, poolFallbackFlags(), []string{s.Write("pools.cc", string(poolFallbackSource))})
	}
	s.Exec(gxx, args...).Want(0)
	return s.Exec(s.Path("a.out")).Want(0).Stdout
}

const withPools = `device 0
  cudaMemPoolCreate
  cudaMemPoolSetAttribute
  cudaMallocFromPoolAsync
  cudaFreeAsync
  cudaMallocFromPoolAsync
  cudaMemPoolDestroy
`

func TestWithoutTheFallbackAPoolCannotBeCreated(t *testing.T) {
	const want = withPools + "device 1\n  cudaMemPoolCreate\n  error 801\ndevice 2\n  cudaMemPoolCreate\n  error 801\n"
	if got := runCaller(t, false); got != want {
		t.Errorf("the runtime saw:\n%s", got)
	}
}

func TestThePoolFallback(t *testing.T) {
	// Error 2 is the allocation that is too large, which the caller must hear of.
	const want = withPools + `device 1
  cudaMalloc on device 1
  cudaStreamSynchronize on device 1
  cudaFree on device 1
  error 2
device 2
  cudaMalloc on device 2
  cudaStreamSynchronize on device 2
  cudaFree on device 2
  error 2
`
	if got := runCaller(t, true); got != want {
		t.Errorf("the runtime saw:\n%s", got)
	}
}

// Locks name method 2, and must keep giving their bytes. A change to the fallback therefore needs a new method.
func TestMethod2IsFrozen(t *testing.T) {
	const want = "ddc771ecbc30fc9afef7397b3b91c38128a0f36e17b11f22a39da79b15ca7b06"
	if got := files.HashWords(append(poolFallbackFlags(), string(poolFallbackSource))...); got != want {
		t.Errorf("the fallback and its flags have the hash %s", got)
	}
}
