// Uses a memory pool on each device in the ways that NCCL does, while device 0 is current.
#include <cuda_runtime.h>
#include <stdio.h>

#define CHECK(call) \
  if (cudaError_t error = (call)) { printf("  error %d\n", error); return; }

static void usePool(int device) {
  cudaMemPoolProps properties = {};
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  cudaMemPool_t pool;
  CHECK(cudaMemPoolCreate(&pool, &properties));
  unsigned long long threshold = ~0ull;
  CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  void* buffer;
  CHECK(cudaMallocAsync(&buffer, 64, pool, nullptr));
  CHECK(cudaFreeAsync(buffer, nullptr));
  CHECK(cudaGetLastError());
  CHECK(cudaMallocAsync(&buffer, 100, pool, nullptr));
  CHECK(cudaFree(buffer));
  printf("  too large: error %d\n", cudaMallocFromPoolAsync(&buffer, 1 << 30, pool, nullptr));
  void* outlivesPool;
  CHECK(cudaMallocAsync(&outlivesPool, 4096, pool, nullptr));
  printf("  destroying\n");
  CHECK(cudaMemPoolDestroy(pool));
  printf("  destroyed\n");
  CHECK(cudaFreeAsync(outlivesPool, nullptr));
}

int main() {
  for (int device = 0; device < 3; device++) {
    printf("device %d\n", device);
    usePool(device);
    (void)cudaGetLastError();
    int current;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    cudaGetDevice(&current);
    cudaThreadExchangeStreamCaptureMode(&mode);
    if (current != 0 || mode != cudaStreamCaptureModeGlobal) printf("  the thread's state was changed\n");
  }
}
