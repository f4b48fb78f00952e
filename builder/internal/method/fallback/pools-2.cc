// A fallback for GPUs that have no CUDA memory pools, which ncclbuild links into NCCL.
//
// From 2.23, NCCL creates a pool for every communicator without asking whether the device has pools, and Kepler and
// Maxwell have none. NCCL's host files are compiled with six of the runtime's functions renamed to those below. On a
// device with pools each one only calls the runtime. On any other, a pool is a list of blocks from cudaMalloc.
//
// A block that is freed stays in its pool for the next allocation, as in the pools that NCCL asks for, and goes back to
// the device when the pool is destroyed. It cannot go back sooner, because cudaFree waits for every kernel on the
// device. NCCL frees a graph's memory just after it has launched a kernel, which may be waiting for another rank.

// This file is compiled with the same renaming, and needs the real names.
#undef cudaMemPoolCreate
#undef cudaMemPoolDestroy
#undef cudaMemPoolSetAttribute
#undef cudaMallocFromPoolAsync
#undef cudaFreeAsync
#undef cudaFree

#include <cuda_runtime_api.h>

#include <iterator>
#include <map>
#include <mutex>

#define HIDDEN extern "C" __attribute__((visibility("hidden")))

namespace {

// ncclbuild knows a library that has the fallback by this text.
__attribute__((used)) const char marker[] = "ncclbuild pool fallback 2";

// A pool's handle is the address of its Pool, which no pool of the runtime's can have.
struct Pool {
  int device;
  std::multimap<size_t, void*> spare;  // by size
};

struct Block {
  Pool* pool;
  size_t size;
};

// The mutex is never held during a call of the runtime, which may wait for a kernel that another thread has yet to launch.
struct Registry {
  std::mutex mutex;
  std::map<cudaMemPool_t, Pool*> pools;
  std::map<void*, Block> inUse;
};

// The registry is never destroyed, since NCCL's threads may still free memory while the process exits.
Registry& registry() {
  static Registry* only = new Registry;
  return *only;
}

// poolOf returns null for a real pool.
Pool* poolOf(cudaMemPool_t handle) {
  std::lock_guard<std::mutex> lock(registry().mutex);
  auto found = registry().pools.find(handle);
  return found == registry().pools.end() ? nullptr : found->second;
}

// Small blocks come in powers of two, so that graphs of ever new sizes do not each leave one behind.
size_t blockSize(size_t wanted) {
  const size_t kSmallest = 512, kLargestRounded = 16 << 20;
  size_t size = kSmallest;
  while (size < wanted && size < kLargestRounded) size *= 2;
  return size < wanted ? wanted : size;
}

void* takeSpare(Pool* pool, size_t size) {
  std::lock_guard<std::mutex> lock(registry().mutex);
  auto found = pool->spare.lower_bound(size);
  if (found == pool->spare.end()) return nullptr;
  void* pointer = found->second;
  registry().inUse[pointer] = Block{pool, found->first};
  pool->spare.erase(found);
  return pointer;
}

// returnToPool returns false for memory that belongs to none of these pools.
bool returnToPool(void* pointer) {
  std::lock_guard<std::mutex> lock(registry().mutex);
  auto found = registry().inUse.find(pointer);
  if (found == registry().inUse.end()) return false;
  found->second.pool->spare.emplace(found->second.size, pointer);
  registry().inUse.erase(found);
  return true;
}

// forget takes a pool out of the registry. Its blocks that are still in use become ordinary memory from cudaMalloc.
void forget(cudaMemPool_t handle, Pool* pool) {
  std::lock_guard<std::mutex> lock(registry().mutex);
  registry().pools.erase(handle);
  for (auto block = registry().inUse.begin(); block != registry().inUse.end();) {
    block = block->second.pool == pool ? registry().inUse.erase(block) : std::next(block);
  }
}

bool lacksPools(int device) {
  if (device < 0) return false;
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

HIDDEN cudaError_t ncclbuild_cudaMemPoolCreate(cudaMemPool_t* handle, const cudaMemPoolProps* properties) {
  bool isForDevice = properties != nullptr && properties->location.type == cudaMemLocationTypeDevice;
  if (handle == nullptr || !isForDevice || !lacksPools(properties->location.id)) {
    return cudaMemPoolCreate(handle, properties);
  }
  Pool* pool = new Pool{properties->location.id, {}};
  *handle = reinterpret_cast<cudaMemPool_t>(pool);
  std::lock_guard<std::mutex> lock(registry().mutex);
  registry().pools[*handle] = pool;
  return cudaSuccess;
}

HIDDEN cudaError_t ncclbuild_cudaMemPoolDestroy(cudaMemPool_t handle) {
  Pool* pool = poolOf(handle);
  if (pool == nullptr) return cudaMemPoolDestroy(handle);
  forget(handle, pool);
  PlainCall call(pool->device);
  cudaError_t result = call.result;
  for (auto& block : pool->spare) {
    if (result == cudaSuccess) result = cudaFree(block.second);
  }
  delete pool;
  return result;
}

// The attributes only tune how a pool keeps and reuses memory.
HIDDEN cudaError_t ncclbuild_cudaMemPoolSetAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
  return poolOf(handle) == nullptr ? cudaMemPoolSetAttribute(handle, attribute, value) : cudaSuccess;
}

// A block can be used at once, and so also at any later point of the stream.
HIDDEN cudaError_t ncclbuild_cudaMallocFromPoolAsync(void** pointer, size_t wanted, cudaMemPool_t handle, cudaStream_t stream) {
  Pool* pool = poolOf(handle);
  if (pool == nullptr) return cudaMallocFromPoolAsync(pointer, wanted, handle, stream);
  size_t size = blockSize(wanted);
  *pointer = takeSpare(pool, size);
  if (*pointer != nullptr) return cudaSuccess;
  PlainCall call(pool->device);
  cudaError_t result = call.result != cudaSuccess ? call.result : cudaMalloc(pointer, size);
  if (result == cudaSuccess) {
    std::lock_guard<std::mutex> lock(registry().mutex);
    registry().inUse[*pointer] = Block{pool, size};
  }
  return result;
}

// As with a real pool, whoever frees a block in this way must know that nothing uses it any more.
HIDDEN cudaError_t ncclbuild_cudaFree(void* pointer) { return returnToPool(pointer) ? cudaSuccess : cudaFree(pointer); }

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
  return result != cudaSuccess ? result : ncclbuild_cudaFree(pointer);
}
