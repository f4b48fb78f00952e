package method

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/run"
	"ncclbuild/toolchain"
)

// probeSource uses the standard headers on which nvcc and a too new GCC or glibc are known to clash.
const probeSource = `#include <cuda_runtime.h>
#include <cmath>
#include <functional>
#include <mutex>
#include <type_traits>
static_assert(CUDART_VERSION == %d, "these CUDA headers are not nvcc's own");
__device__ float twice(float x) { return 2 * sqrtf(x); }
__global__ void kernel(float* x) { *x = twice(*x); }
int launch(float* x) {
  static std::mutex mutex;
  std::lock_guard<std::mutex> guard(mutex);
  kernel<<<1, 1>>>(x);
  return cudaDeviceSynchronize();
}
`

// Probe compiles and links a small library the way NCCL is built, for one target and a standard such as "c++14".
// Dir is an empty folder with a plain path.
func Probe(ctx context.Context, users run.Env, tc toolchain.Toolchain, target gencode.Code, standard, dir string) error {
	tools, err := linkTools(tc, dir)
	if err != nil {
		return err
	}
	source := fmt.Sprintf(probeSource, 1000*tc.Toolkit.Version.Major()+10*tc.Toolkit.Version.Minor())
	if err := os.WriteFile(filepath.Join(dir, "probe.cu"), []byte(source), 0o644); err != nil {
		return err
	}
	nvcc := func(args ...string) run.Cmd {
		return run.Command(tools.NVCC, append([]string{
			"-ccbin", tools.CXX, "-std=" + standard, gencode.List{target}.String(), "-Xcompiler", "-fPIC", "-I" + tools.Include,
		}, args...)...)
	}
	for _, step := range []run.Cmd{
		nvcc("-dc", "probe.cu", "-o", "probe.o"),
		nvcc("-dlink", "probe.o", "-o", "glue.o"),
		run.Command(tools.CXX, "-shared", "-Wl,-z,defs", "probe.o", "glue.o", tools.Runtime, "-lpthread", "-lrt", "-ldl", "-o", "probe.so"),
	} {
		step.Dir, step.Env, step.Timeout = dir, environment(users, dir), 2*time.Minute
		if _, err := step.Output(ctx); err != nil {
			return err
		}
	}
	return nil
}
