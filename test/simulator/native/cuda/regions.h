// The process's table of the memory that GPUs can reach. A device's memory is a memory file, which other processes can
// map too. Its addresses are reserved but not mapped, so that the host crashes if it reads them, as it would with a GPU.
#pragma once

#include <functional>
#include <initializer_list>

#include "../common.h"

namespace sim {

constexpr u64 kGranularity = 2 << 20;
constexpr u32 kEveryDevice = ~0u;

// Pages maps a memory file, and closes it at its own end.
struct Pages {
  Pages(int file, u64 size);
  Pages(const Pages&) = delete;
  ~Pages();

  int file;
  u64 size;
  u8* bytes;
};

std::shared_ptr<Pages> zeroedPages(u64 size);

// reserveAddresses never gives the same ones twice, and leaves a gap, so that a stale or stray pointer is caught.
u64 reserveAddresses(u64 size);

void changeRegions(const std::function<void(std::map<u64, Region>&)>& change);
void putRegion(const Region& region);
void removeRegion(u64 base);

// regionAt returns the region that holds an address, or one that does not exist.
Region regionAt(u64 address);

// regionStartingAt refuses an address that is not the start of a region of one of those origins.
Region regionStartingAt(u64 base, std::initializer_list<Origin> origins);

// allocate returns new memory that does not hold zeros, or for no bytes a null pointer.
void* allocate(u64 size, Origin origin, int device, u32 reachedBy);

// hostView returns where the host can reach a range of addresses, which may be the host's own.
u8* hostView(u64 address, u64 size);

}  // namespace sim
