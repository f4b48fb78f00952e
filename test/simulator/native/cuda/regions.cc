// Keeps the table of regions, and makes the memory behind them.
#include "regions.h"

#include <cuda_runtime_api.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <mutex>

namespace sim {
namespace {

// Only so much of an allocation is filled with garbage, since touching pages is slow.
constexpr u64 kGarbageBytes = 64 << 10;

std::mutex regionsMutex;
std::shared_ptr<const Memory>& latestMemory = *new std::shared_ptr<const Memory>(new Memory);

u64 roundUp(u64 value, u64 step) { return (value + step - 1) / step * step; }

}  // namespace

Pages::Pages(int file, u64 size)
    : file(file), size(size), bytes(static_cast<u8*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0))) {
  require(bytes != MAP_FAILED, cudaErrorMemoryAllocation, "a memory file cannot be mapped");
}

Pages::~Pages() {
  munmap(bytes, size);
  close(file);
}

std::shared_ptr<Pages> zeroedPages(u64 size) {
  int file = memfd_create("simulator", MFD_CLOEXEC);
  require(file >= 0 && ftruncate(file, size) == 0, cudaErrorMemoryAllocation, "a memory file cannot be made");
  return std::make_shared<Pages>(file, size);
}

u64 reserveAddresses(u64 size) {
  void* start = mmap(nullptr, size + 2 * kGranularity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(start != MAP_FAILED, cudaErrorMemoryAllocation, "no addresses are left");
  return roundUp(u64(start), kGranularity);
}

std::shared_ptr<const Memory> memoryNow() {
  std::lock_guard lock(regionsMutex);
  return latestMemory;
}

void changeRegions(const std::function<void(std::map<u64, Region>&)>& change) {
  std::lock_guard lock(regionsMutex);
  auto next = std::make_shared<Memory>(*latestMemory);
  change(next->regions);
  latestMemory = next;
}

void putRegion(const Region& region) {
  changeRegions([&](auto& regions) { regions[region.base] = region; });
}

void removeRegion(u64 base) {
  changeRegions([&](auto& regions) { regions.erase(base); });
}

Region regionAt(u64 address) {
  std::shared_ptr<const Memory> memory = memoryNow();
  const Region* region = memory->find(address);
  return region ? *region : Region{};
}

Region regionStartingAt(u64 base, std::initializer_list<Origin> origins) {
  Region region = regionAt(base);
  bool suits = region.exists() && region.base == base && std::count(origins.begin(), origins.end(), region.origin);
  require(suits, cudaErrorInvalidValue, "not an allocation of that kind");
  return region;
}

void* allocate(u64 size, Origin origin, int device, u32 reachedBy) {
  if (size == 0) return nullptr;
  size = roundUp(size, 256);
  std::shared_ptr<Pages> pages = zeroedPages(size);
  memset(pages->bytes, kGarbage, std::min(size, kGarbageBytes));
  u64 base = origin == Origin::Pinned ? u64(pages->bytes) : reserveAddresses(size);
  putRegion({base, size, pages->bytes, origin, device, reachedBy, pages});
  return reinterpret_cast<void*>(base);
}

Region allocateVariable(u64 size) {
  std::shared_ptr<Pages> pages = zeroedPages(size);
  Region region{reserveAddresses(size), size, pages->bytes, Origin::Variable, 0, kEveryDevice, pages};
  putRegion(region);
  return region;
}

u8* hostView(u64 address, u64 size) {
  Region region = regionAt(address);
  if (!region.exists()) return reinterpret_cast<u8*>(address);
  require(address + size <= region.base + region.size, cudaErrorInvalidValue, "the range passes the end of its allocation");
  return region.bytes + (address - region.base);
}

}  // namespace sim
