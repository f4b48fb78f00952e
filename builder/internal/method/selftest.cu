// nccl-selftest LIBRARY [allreduce]
//
// Loads an NCCL library and prints its version. With "allreduce" it also sums a buffer across every GPU and checks
// each value. It declares the few functions that it needs, so that it can test any release.
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCount = 1 << 20, kMaxDevices = 64, kFloat32 = 7, kSum = 0 };

static void* library;

static void fail(const char* what, const char* why) {
  fprintf(stderr, "error: %s: %s\n", what, why);
  exit(1);
}

template <typename Result, typename... Args>
static Result call(const char* name, Args... args) {
  void* function = dlsym(library, name);
  if (function == NULL) fail(name, "the library lacks it");
  return ((Result(*)(Args...))function)(args...);
}

template <typename... Args>
static void nccl(const char* name, Args... args) {
  int result = call<int>(name, args...);
  if (result != 0) fail(name, call<const char*>("ncclGetErrorString", result));
}

static void cuda(const char* what, cudaError_t result) {
  if (result != cudaSuccess) fail(what, cudaGetErrorString(result));
}

// Small whole numbers, so that their sums are exact in any order.
__host__ __device__ static float value(int rank, int i) { return (rank + 1) * (i % 251 + 1); }

__global__ void fill(float* input, float* output, int rank) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  input[i] = value(rank, i);
  output[i] = -1;
}

static void allReduce() {
  int count = 0;
  cuda("cudaGetDeviceCount", cudaGetDeviceCount(&count));
  if (count > kMaxDevices) count = kMaxDevices;
  void* comms[kMaxDevices];
  float *inputs[kMaxDevices], *outputs[kMaxDevices];
  cudaStream_t streams[kMaxDevices];
  for (int d = 0; d < count; d++) {
    cuda("cudaSetDevice", cudaSetDevice(d));
    cuda("cudaStreamCreate", cudaStreamCreate(&streams[d]));
    cuda("cudaMalloc", cudaMalloc(&inputs[d], kCount * sizeof(float)));
    cuda("cudaMalloc", cudaMalloc(&outputs[d], kCount * sizeof(float)));
    fill<<<kCount / 256, 256, 0, streams[d]>>>(inputs[d], outputs[d], d);
    cuda("launching a kernel", cudaGetLastError());
  }
  nccl("ncclCommInitAll", comms, count, (const int*)NULL);
  nccl("ncclGroupStart");
  for (int d = 0; d < count; d++) {
    nccl("ncclAllReduce", inputs[d], outputs[d], (size_t)kCount, (int)kFloat32, (int)kSum, comms[d], streams[d]);
  }
  nccl("ncclGroupEnd");
  static float sums[kCount];
  for (int d = 0; d < count; d++) {
    cuda("cudaSetDevice", cudaSetDevice(d));
    cuda("the all-reduce", cudaStreamSynchronize(streams[d]));
    cuda("cudaMemcpy", cudaMemcpy(sums, outputs[d], sizeof sums, cudaMemcpyDeviceToHost));
    for (int i = 0; i < kCount; i++) {
      float want = value(0, i) * (count * (count + 1) / 2);
      if (sums[i] != want) {
        fprintf(stderr, "error: GPU %d has %g at index %d, not %g\n", d, sums[i], i, want);
        exit(1);
      }
    }
  }
  for (int d = 0; d < count; d++) nccl("ncclCommDestroy", comms[d]);
  printf("allreduce %d\n", count);
}

int main(int argc, char** argv) {
  if (argc < 2) fail("usage", "nccl-selftest LIBRARY [allreduce]");
  library = dlopen(argv[1], RTLD_NOW);
  if (library == NULL) fail("dlopen", dlerror());
  int version = 0;
  nccl("ncclGetVersion", &version);
  printf("version %d\n", version);
  fflush(stdout);
  if (argc > 2 && strcmp(argv[2], "allreduce") == 0) allReduce();
  return 0;
}
