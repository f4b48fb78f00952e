// A fallback for GPUs that have no CUDA memory pools, which ncclbuild links into NCCL.
//
// From 2.23, NCCL creates a pool for every communicator without asking whether the device has pools, and Kepler and
// Maxwell have none. NCCL's host files are compiled with five of the runtime's functions renamed to those below. On a
// device with pools each one only calls the runtime. On any other, a pool is a token that stands for its device, and
// its memory comes from cudaMalloc, so that NCCL may also give it back with cudaFree, as it does in one place.

// This file is compiled with the same renaming, and needs the real names.
#undef cudaMemPoolCreate
#undef cudaMemPoolDestroy
#undef cudaMemPoolSetAttribute
#undef cudaMallocFromPoolAsync
#undef cudaFreeAsync

#include <cuda_runtime_api.h>
#include <stdint.h>

#define HIDDEN extern "C" __attribute__((visibility("hidden")))

namespace {

// ncclbuild knows a library that has the fallback by this text.
__attribute__((used)) const char marker[] = "ncclbuild pool fallback 1";

const int kMaxDevices = 1024;

// The address of an element is the token for the device of that number. No pool of the runtime's can have it.
char tokens[kMaxDevices];

// deviceOf returns the device of a token, or -1 for a real pool.
int deviceOf(cudaMemPool_t pool) {
  uintptr_t offset = reinterpret_cast<uintptr_t>(pool) - reinterpret_cast<uintptr_t>(tokens);
  return offset < sizeof tokens ? static_cast<int>(offset) : -1;
}

bool lacksPools(int device) {
  if (device < 0 || device >= kMaxDevices) return false;
  int supported = 1;
  cudaError_t result = cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, device);
  if (result == cudaErrorInvalidValue) {
    // A driver from before memory pools does not know the attribute. That error is not NCCL's to see.
    (void)cudaGetLastError();
    return true;
  }
  return result == cudaSuccess && !supported;
}

// PlainCall lets cudaMalloc and cudaFree act on a device for as long as it lives. Unlike their stream-ordered
// counterparts, they go by the current device, and are refused while a graph is being captured unless the mode is relaxed.
class PlainCall {
 public:
  explicit PlainCall(int device) {
    result = cudaGetDevice(&previous_);
    if (result == cudaSuccess && previous_ != device) {
      result = cudaSetDevice(device);
      switched_ = result == cudaSuccess;
    }
    if (result == cudaSuccess) {
      result = cudaThreadExchangeStreamCaptureMode(&mode_);
      relaxed_ = result == cudaSuccess;
    }
  }

  ~PlainCall() {
    if (relaxed_) (void)cudaThreadExchangeStreamCaptureMode(&mode_);
    if (switched_) (void)cudaSetDevice(previous_);
  }

  cudaError_t result;

 private:
  int previous_ = 0;
  bool switched_ = false;
  bool relaxed_ = false;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace

HIDDEN cudaError_t ncclbuild_cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  bool isForDevice = properties != nullptr && properties->location.type == cudaMemLocationTypeDevice;
  if (pool == nullptr || !isForDevice || !lacksPools(properties->location.id)) {
    return cudaMemPoolCreate(pool, properties);
  }
  *pool = reinterpret_cast<cudaMemPool_t>(&tokens[properties->location.id]);
  return cudaSuccess;
}

HIDDEN cudaError_t ncclbuild_cudaMemPoolDestroy(cudaMemPool_t pool) {
  return deviceOf(pool) < 0 ? cudaMemPoolDestroy(pool) : cudaSuccess;
}

// The attributes only tune how a pool keeps and reuses memory, and a token keeps none.
HIDDEN cudaError_t ncclbuild_cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return deviceOf(pool) < 0 ? cudaMemPoolSetAttribute(pool, attribute, value) : cudaSuccess;
}

// Memory from cudaMalloc can be used at once, and so also at any later point of the stream.
HIDDEN cudaError_t ncclbuild_cudaMallocFromPoolAsync(void** pointer, size_t size, cudaMemPool_t pool, cudaStream_t stream) {
  if (deviceOf(pool) < 0) return cudaMallocFromPoolAsync(pointer, size, pool, stream);
  PlainCall call(deviceOf(pool));
  return call.result != cudaSuccess ? call.result : cudaMalloc(pointer, size);
}

HIDDEN cudaError_t ncclbuild_cudaFreeAsync(void* pointer, cudaStream_t stream) {
  if (pointer == nullptr) return cudaSuccess;
  cudaPointerAttributes about;
  if (cudaPointerGetAttributes(&about, pointer) != cudaSuccess || !lacksPools(about.device)) {
    return cudaFreeAsync(pointer, stream);
  }
  PlainCall call(about.device);
  if (call.result != cudaSuccess) return call.result;
  // The work that is already in the stream may still use the memory.
  cudaError_t result = cudaStreamSynchronize(stream);
  return result != cudaSuccess ? result : cudaFree(pointer);
}
