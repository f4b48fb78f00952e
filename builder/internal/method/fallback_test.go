package method

import (
	"path/filepath"
	"slices"
	"strings"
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
		args = slices.Concat(args, keepsBlocks.flags(), []string{s.Write("pools.cc", string(keepsBlocks.source))})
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
  cudaFree
  cudaMallocFromPoolAsync
  too large: error 0
  cudaMallocFromPoolAsync
  destroying
  cudaMemPoolDestroy
  destroyed
  cudaFreeAsync
`

func TestWithoutTheFallbackAPoolCannotBeCreated(t *testing.T) {
	const want = withPools + "device 1\n  cudaMemPoolCreate\n  error 801\ndevice 2\n  cudaMemPoolCreate\n  error 801\n"
	if got := runCaller(t, false); got != want {
		t.Errorf("the runtime saw:\n%s", got)
	}
}

// The second allocation reuses the first, and nothing goes back to the device until the pool is destroyed.
func TestThePoolFallback(t *testing.T) {
	const withoutPools = `device N
  cudaMalloc on device N
  cudaStreamSynchronize on device N
  too large: error 2
  cudaMalloc on device N
  destroying
  cudaFree on device N
  destroyed
  cudaStreamSynchronize on device N
  cudaFree on device N
`
	if got := runCaller(t, true); got != withPools+strings.ReplaceAll(withoutPools, "N", "1")+strings.ReplaceAll(withoutPools, "N", "2") {
		t.Errorf("the runtime saw:\n%s", got)
	}
}

// Locks name the methods that have these, and must keep giving their bytes. A change to a fallback therefore needs a new method.
func TestTheFallbacksAreFrozen(t *testing.T) {
	for f, want := range map[*fallback]files.Digest{
		freesAtOnce: "ddc771ecbc30fc9afef7397b3b91c38128a0f36e17b11f22a39da79b15ca7b06",
		keepsBlocks: "b895bda55902df04036bfeba4e2cef1f401db81d5fbbe6a4103b5d1a19b4f592",
	} {
		if got := files.HashWords(append(f.flags(), string(f.source))...); got != want {
			t.Errorf("a fallback and its flags have the hash %s, not %s", got, want)
		}
	}
}
