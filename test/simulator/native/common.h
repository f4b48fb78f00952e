// What the stand-in for CUDA and the interpreter of PTX share: faults, the log, and the memory that a GPU can reach.
// The stand-in defines the functions.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

namespace sim {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i64 = int64_t;

// Fault is thrown to end a call or a kernel. Its code is a cudaError_t, which the driver numbers alike.
struct Fault {
  int code;
  std::string message;
};

inline void require(bool condition, int code, const std::string& why) {
  if (!condition) throw Fault{code, why};
}

// note appends a line to the machine's log, if it has one. A process writes each line only once.
void note(const std::string& line);

// New memory is filled with this byte wherever CUDA does not promise zeros.
constexpr u8 kGarbage = 0xCD;

struct Pages;

enum class Origin { Malloc, Pool, Ipc, Mapped, Pinned, Registered, Variable };

// Region is a range of addresses that a GPU can reach. The host cannot read a device's addresses, only `bytes`.
struct Region {
  u64 base = 0;
  u64 size = 0;
  u8* bytes = nullptr;
  Origin origin = Origin::Malloc;
  int device = 0;
  u32 reachedBy = 0;  // a bit for each device
  std::shared_ptr<Pages> pages;

  bool exists() const { return size > 0; }
  bool onHost() const { return exists() && u64(bytes) == base; }
};

// Memory is every region at one moment. It is replaced, never changed, so that kernels read it without a lock.
struct Memory {
  std::map<u64, Region> regions;  // by their bases

  const Region* find(u64 address) const {
    auto next = regions.upper_bound(address);
    if (next == regions.begin()) return nullptr;
    const Region& region = std::prev(next)->second;
    return address - region.base < region.size ? &region : nullptr;
  }
};

std::shared_ptr<const Memory> memoryNow();

// allocateVariable returns zeroed memory for a __device__ variable. The devices of a process share it.
Region allocateVariable(u64 size);

}  // namespace sim
