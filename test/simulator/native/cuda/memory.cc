// The calls that allocate, free, share and copy memory, and those of memory pools.
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "regions.h"
#include "streams.h"

struct CUmemPoolHandle_st {
  int device;
};

namespace sim {
namespace {

// For each device, a bit for every other one that has enabled access to it.
u32 enabledPeersOf[kMaxGpus];

std::set<cudaMemPool_t>& livePools = *new std::set<cudaMemPool_t>;

// Another of the test's processes opens the memory file through /proc.
struct IpcHandle {
  int process;
  int file;
  int device;
  u64 size;
};

void* allocateOnDevice(u64 size) {
  refuseIfUnsafeInCapture();
  return allocate(size, Origin::Malloc, currentDevice, 1 << currentDevice | enabledPeersOf[currentDevice]);
}

// CUDA's header promises that there is no waiting only for a pool's memory.
void freeOnDevice(const char* call, u64 base) {
  if (!base) return;
  refuseIfUnsafeInCapture();
  Region region = regionStartingAt(base, {Origin::Malloc, Origin::Pool});
  if (region.origin == Origin::Malloc) awaitDevice(call, region.device);
  removeRegion(base);
}

// A copy from pageable memory reads it at once, and a copy into pageable memory is waited for.
void copyInStream(u64 to, u64 from, size_t size, cudaStream_t stream) {
  hostView(to, size);
  const u8* source = hostView(from, size);
  auto staged = std::make_shared<std::vector<u8>>();
  if (!regionAt(from).exists()) staged->assign(source, source + size);
  enqueue(stream, [=] { memmove(hostView(to, size), staged->empty() ? hostView(from, size) : staged->data(), size); });
  if (!regionAt(to).exists() && !streamOf(stream).graph) await(streamOf(stream).tasks);
}

void copyAndWait(u64 to, u64 from, size_t size) {
  copyInStream(to, from, size, nullptr);
  synchronise(nullptr);
}

void fillInStream(u64 to, int value, size_t size, cudaStream_t stream) {
  require(size == 0 || regionAt(to).exists(), cudaErrorInvalidValue, "not a device's memory");
  hostView(to, size);
  enqueue(stream, [=] { memset(hostView(to, size), value, size); });
}

void needPools() {
  needDriver(11020);
  require(machine().pools, cudaErrorNotSupported, "the card has no memory pools");
}

void checkPool(cudaMemPool_t pool) {
  needPools();
  require(livePools.count(pool), cudaErrorInvalidValue, "no such pool");
}

}  // namespace

extern "C" {

// ---- A device's memory

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return runtimeCall(__func__, [&] { *pointer = allocateOnDevice(size); });
}

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t size) {
  return contextCall(__func__, [&] { *pointer = u64(allocateOnDevice(size)); });
}

cudaError_t cudaFree(void* pointer) {
  return runtimeCall(__func__, [&] { freeOnDevice("cudaFree", u64(pointer)); });
}

CUresult cuMemFree(CUdeviceptr pointer) {
  return contextCall(__func__, [&] { freeOnDevice("cuMemFree", pointer); });
}

// This counts only what the calling process has from cudaMalloc and from pools, so that a test can find a leak.
CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return contextCall(__func__, [&] {
    *free = *total = kDeviceMemory;
    std::shared_ptr<const Memory> memory = memoryNow();
    for (const auto& [base, region] : memory->regions) {
      bool counts = region.origin == Origin::Malloc || region.origin == Origin::Pool;
      if (counts && region.device == currentDevice) *free -= region.size;
    }
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr pointer) {
  return driverCall(__func__, [&] {
    Region region = regionAt(pointer);
    require(region.exists(), CUDA_ERROR_NOT_FOUND, "no allocation");
    if (base) *base = region.base;
    if (size) *size = region.size;
  });
}

// NCCL asks this when it would like its peers to reach a graph's buffers directly.
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  if (attribute != CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE) die("the stand-in lacks attribute " + std::to_string(attribute) + " of pointers");
  return driverCall(__func__, [&] { *static_cast<int*>(value) = regionAt(pointer).origin == Origin::Malloc; });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return runtimeCall(__func__, [&] {
    Region region = regionAt(u64(pointer));
    *attributes = {};
    attributes->type = cudaMemoryTypeUnregistered;
    attributes->device = cudaInvalidDeviceId;
    if (!region.exists()) return;
    attributes->type = region.onHost() ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = region.device;
    attributes->devicePointer = const_cast<void*>(pointer);
    if (region.onHost()) attributes->hostPointer = const_cast<void*>(pointer);
  });
}

// ---- Pools

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return runtimeCall(__func__, [&] {
    needPools();
    *pool = new CUmemPoolHandle_st{properties->location.id};
    livePools.insert(*pool);
  });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return runtimeCall(__func__, [&] {
    checkPool(pool);
    livePools.erase(pool);
  });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr, void*) {
  return runtimeCall(__func__, [&] { checkPool(pool); });
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t size, cudaMemPool_t pool, cudaStream_t) {
  return runtimeCall(__func__, [&] {
    checkPool(pool);
    *pointer = allocate(size, Origin::Pool, pool->device, 1 << pool->device);
  });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return runtimeCall(__func__, [&] {
    needPools();
    u64 base = regionStartingAt(u64(pointer), {Origin::Malloc, Origin::Pool}).base;
    enqueue(stream, [base] { removeRegion(base); });
  });
}

// ---- The host's memory

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned) {
  return runtimeCall(__func__, [&] {
    refuseIfUnsafeInCapture();
    *pointer = allocate(size, Origin::Pinned, currentDevice, kEveryDevice);
  });
}

cudaError_t cudaFreeHost(void* pointer) {
  return runtimeCall(__func__, [&] {
    if (!pointer) return;
    u64 base = regionStartingAt(u64(pointer), {Origin::Pinned}).base;
    awaitDevice("cudaFreeHost", currentDevice);
    removeRegion(base);
  });
}

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned) {
  return runtimeCall(__func__, [&] {
    require(!regionAt(u64(pointer)).exists(), cudaErrorHostMemoryAlreadyRegistered, "it is registered already");
    putRegion({u64(pointer), size, static_cast<u8*>(pointer), Origin::Registered, currentDevice, kEveryDevice, nullptr});
  });
}

cudaError_t cudaHostUnregister(void* pointer) {
  return runtimeCall(__func__, [&] { removeRegion(regionStartingAt(u64(pointer), {Origin::Registered}).base); });
}

cudaError_t cudaHostGetDevicePointer(void** onDevice, void* onHost, unsigned) {
  return runtimeCall(__func__, [&] {
    require(regionAt(u64(onHost)).onHost(), cudaErrorInvalidValue, "the memory is not pinned");
    *onDevice = onHost;
  });
}

// ---- Other devices and other processes

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned) {
  return runtimeCall(__func__, [&] {
    u32 own = 1 << currentDevice;
    checkDevice(peer);
    require(machine().peers, cudaErrorPeerAccessUnsupported, "there is no peer access");
    require(!(enabledPeersOf[peer] & own), cudaErrorPeerAccessAlreadyEnabled, "it is enabled already");
    enabledPeersOf[peer] |= own;
    changeRegions([&](auto& regions) {
      for (auto& [base, region] : regions) {
        if (region.origin == Origin::Malloc && region.device == peer) region.reachedBy |= own;
      }
    });
  });
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* opaque, void* pointer) {
  return runtimeCall(__func__, [&] {
    Region region = regionStartingAt(regionAt(u64(pointer)).base, {Origin::Malloc});
    IpcHandle handle{getpid(), region.pages->file, region.device, region.size};
    memcpy(opaque, &handle, sizeof handle);
  });
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t opaque, unsigned) {
  return runtimeCall(__func__, [&] {
    IpcHandle handle;
    memcpy(&handle, &opaque, sizeof handle);
    require(handle.process != getpid(), cudaErrorDeviceUninitialized, "the handle is this process's own");
    require(handle.device == currentDevice || machine().peers, cudaErrorPeerAccessUnsupported, "there is no peer access");
    std::string path = "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file);
    auto pages = std::make_shared<Pages>(open(path.c_str(), O_RDWR | O_CLOEXEC), handle.size);
    u64 base = reserveAddresses(handle.size);
    putRegion({base, handle.size, pages->bytes, Origin::Ipc, handle.device, 1u << currentDevice, pages});
    *pointer = reinterpret_cast<void*>(base);
  });
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return runtimeCall(__func__, [&] { removeRegion(regionStartingAt(u64(pointer), {Origin::Ipc}).base); });
}

// ---- Copying and filling

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t stream) {
  return runtimeCall(__func__, [&] { copyInStream(u64(to), u64(from), size, stream); });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) {
  return runtimeCall(__func__, [&] { copyAndWait(u64(to), u64(from), size); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return contextCall(__func__, [&] { copyAndWait(u64(to), from, size); });
}

// As on a GPU, this may return before the bytes have arrived.
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return contextCall(__func__, [&] {
    await(tailOf(streamOf(nullptr)));
    copyInStream(to, u64(from), size, nullptr);
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  return runtimeCall(__func__, [&] { fillInStream(u64(to), value, size, stream); });
}

cudaError_t cudaMemset(void* to, int value, size_t size) {
  return runtimeCall(__func__, [&] { fillInStream(u64(to), value, size, nullptr); });
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t size) {
  return contextCall(__func__, [&] { fillInStream(to, value, size, nullptr); });
}

}  // extern "C"
}  // namespace sim
