// A stand-in for the CUDA runtime, with three devices: 0 has memory pools, 1 has none, and 2 has a driver that does not
// know the question. It prints each call that allocates, frees or waits, with the state that the call depends on.
#include <cuda_runtime_api.h>
#include <stdio.h>

static int current = 0;
static cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
static cudaError_t lastError = cudaSuccess;
static char memory[3][16], realPool;  // an address for each allocation on each device
static int allocations;

static cudaError_t fail(cudaError_t error) { return lastError = error; }

static cudaError_t poolCall(const char* name, bool isReal) {
  printf("  %s\n", name);
  return isReal ? cudaSuccess : fail(cudaErrorNotSupported);
}

static cudaError_t plainCall(const char* name) {
  printf("  %s on device %d\n", name, current);
  return mode == cudaStreamCaptureModeRelaxed ? cudaSuccess : fail(cudaErrorStreamCaptureUnsupported);
}

cudaError_t cudaGetLastError() {
  cudaError_t error = lastError;
  lastError = cudaSuccess;
  return error;
}
cudaError_t cudaGetDevice(int* device) { *device = current; return cudaSuccess; }
cudaError_t cudaSetDevice(int device) { current = device; return cudaSuccess; }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* other) {
  cudaStreamCaptureMode old = mode;
  mode = *other;
  *other = old;
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (attribute != cudaDevAttrMemoryPoolsSupported || device == 2) return fail(cudaErrorInvalidValue);
  *value = device == 0;
  return cudaSuccess;
}
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* about, const void* pointer) {
  about->device = (static_cast<const char*>(pointer) - memory[0]) / sizeof memory[0];
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  *pool = reinterpret_cast<cudaMemPool_t>(&realPool);
  return poolCall("cudaMemPoolCreate", properties->location.id == 0);
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr, void*) {
  return poolCall("cudaMemPoolSetAttribute", pool == (void*)&realPool);
}
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return poolCall("cudaMemPoolDestroy", pool == (void*)&realPool); }
cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t, cudaMemPool_t pool, cudaStream_t) {
  *pointer = memory[0];
  return poolCall("cudaMallocFromPoolAsync", pool == (void*)&realPool);
}
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) { return poolCall("cudaFreeAsync", pointer == memory[0]); }

cudaError_t cudaMalloc(void** pointer, size_t size) {
  if (size > 1 << 20) return fail(cudaErrorMemoryAllocation);
  *pointer = &memory[current][++allocations];
  return plainCall("cudaMalloc");
}
cudaError_t cudaFree(void* pointer) { return pointer == memory[0] ? poolCall("cudaFree", true) : plainCall("cudaFree"); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return plainCall("cudaStreamSynchronize"); }
