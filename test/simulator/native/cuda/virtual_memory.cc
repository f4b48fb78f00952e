// The driver's virtual memory management, from which NCCL takes its buffers under a driver for CUDA 12.
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "calls.h"
#include "regions.h"

namespace sim {
namespace {

using Handle = CUmemGenericAllocationHandle;

// A handle is the address of its Pages. Those last until it has no references and no mappings.
struct Allocation {
  std::shared_ptr<Pages> pages;
  int references = 0;
};

std::map<Handle, Allocation>& allocations = *new std::map<Handle, Allocation>;

Handle retain(const std::shared_ptr<Pages>& pages) {
  Handle handle = u64(pages.get());
  allocations[handle].pages = pages;
  allocations[handle].references++;
  return handle;
}

const std::shared_ptr<Pages>& pagesOf(Handle handle) {
  require(allocations.count(handle), CUDA_ERROR_INVALID_VALUE, "no such handle");
  return allocations[handle].pages;
}

// The properties follow the memory in its file, so that they reach a process that imports it.
CUmemAllocationProp& propertiesOf(Handle handle) {
  const Pages& pages = *pagesOf(handle);
  return *reinterpret_cast<CUmemAllocationProp*>(pages.bytes + pages.size - sizeof(CUmemAllocationProp));
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(size_t* size, const CUmemAllocationProp*, CUmemAllocationGranularity_flags) {
  return driverCall(__func__, [&] { *size = kGranularity; });
}

// CUDA does not promise zeros here, but NCCL before 2.29.7 relies on them.
CUresult cuMemCreate(Handle* handle, size_t size, const CUmemAllocationProp* properties, unsigned long long) {
  return driverCall(__func__, [&] {
    require(size % kGranularity == 0, CUDA_ERROR_INVALID_VALUE, "the size is not a multiple of the granularity");
    require(properties->requestedHandleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED,
            "the only shareable handles are files");
    require(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE || machine().driver >= 12020, CUDA_ERROR_INVALID_VALUE,
            "the driver is too old for memory on the host");
    *handle = retain(zeroedPages(size + sizeof *properties));
    propertiesOf(*handle) = *properties;
  });
}

CUresult cuMemRetainAllocationHandle(Handle* handle, void* pointer) {
  return driverCall(__func__, [&] { *handle = retain(regionStartingAt(regionAt(u64(pointer)).base, {Origin::Mapped}).pages); });
}

CUresult cuMemRelease(Handle handle) {
  return driverCall(__func__, [&] {
    auto found = allocations.find(handle);
    if (found != allocations.end() && --found->second.references == 0) allocations.erase(found);
  });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties, Handle handle) {
  return driverCall(__func__, [&] { *properties = propertiesOf(handle); });
}

CUresult cuMemExportToShareableHandle(void* file, Handle handle, CUmemAllocationHandleType, unsigned long long) {
  return driverCall(__func__, [&] { *static_cast<int*>(file) = dup(pagesOf(handle)->file); });
}

CUresult cuMemImportFromShareableHandle(Handle* handle, void* shareable, CUmemAllocationHandleType) {
  return driverCall(__func__, [&] {
    int file = int(reinterpret_cast<u64>(shareable));
    struct stat about;
    require(fstat(file, &about) == 0, CUDA_ERROR_INVALID_VALUE, "the handle is not an open file");
    *handle = retain(std::make_shared<Pages>(dup(file), about.st_size));
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* base, size_t size, size_t, CUdeviceptr, unsigned long long) {
  return driverCall(__func__, [&] { *base = reserveAddresses(size); });
}

CUresult cuMemAddressFree(CUdeviceptr, size_t) {
  return driverCall(__func__, [] {});
}

CUresult cuMemMap(CUdeviceptr base, size_t size, size_t offset, Handle handle, unsigned long long) {
  return driverCall(__func__, [&] {
    std::shared_ptr<Pages> pages = pagesOf(handle);
    require(offset == 0 && size < pages->size, CUDA_ERROR_INVALID_VALUE, "the range is not the start of the allocation");
    CUmemLocation location = propertiesOf(handle).location;
    void* bytes = pages->bytes;
    if (location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
      bytes = mmap(reinterpret_cast<void*>(base), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, pages->file, 0);
    }
    putRegion({base, size, static_cast<u8*>(bytes), Origin::Mapped, location.id, /*reachedBy=*/0, pages});
  });
}

CUresult cuMemSetAccess(CUdeviceptr base, size_t, const CUmemAccessDesc* grants, size_t count) {
  return driverCall(__func__, [&] {
    Region region = regionStartingAt(base, {Origin::Mapped});
    for (size_t n = 0; n < count; n++) {
      if (grants[n].location.type == CU_MEM_LOCATION_TYPE_DEVICE) region.reachedBy |= 1u << grants[n].location.id;
    }
    bool needsPeers = !region.onHost() && region.reachedBy != 1u << region.device;
    require(machine().peers || !needsPeers, CUDA_ERROR_INVALID_DEVICE, "there is no peer access");
    putRegion(region);
  });
}

CUresult cuMemUnmap(CUdeviceptr base, size_t) {
  return driverCall(__func__, [&] {
    Region region = regionStartingAt(base, {Origin::Mapped});
    removeRegion(base);
    if (region.onHost()) mmap(region.bytes, region.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  });
}

}  // extern "C"
}  // namespace sim
