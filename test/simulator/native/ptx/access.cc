// The instructions that reach memory. Each access is checked for its alignment, and against the bounds of its allocation.
//
// Stores go through the lanes upwards, and loads downwards. So on x86 a load that sees a flag also sees the data before it,
// which stands in for the GPU's indivisible stores of 8 and 128 bytes that the protocols LL and LL128 rely on.
#include <atomic>

#include "program.h"
#include "warp.h"

namespace sim::ptx {
namespace {

[[noreturn]] void failAt(u64 address, int code, const Warp& warp, const Instruction& instruction) {
  char why[64];
  snprintf(why, sizeof why, "%s address %#lx", code == kMisalignedAddress ? "misaligned" : "illegal", address);
  warp.fail(code, instruction, why);
}

Window globalWindow(Grid& grid, u64 address) {
  Window& recent = grid.recentWindows[(address >> 21) % grid.recentWindows.size()];
  if (recent.holds(address, 1)) return recent;
  if (!grid.memory->find(address)) grid.refreshMemory();
  const Region* region = grid.memory->find(address);
  if (!region || !(region->reachedBy >> grid.launch.device & 1)) return {};
  return recent = {region->base, region->size, region->bytes};
}

// windowAround returns the allocation in which an address may lie.
Window windowAround(Warp& warp, u64 address, bool writes) {
  const Launch& launch = warp.grid.launch;
  switch (address & kSpaceMask) {
    case kSharedSpace:
      if (address < (kSharedSpace | kDynamicShared)) return {kSharedSpace, program().sharedEnd(), warp.block.shared.data()};
      return {kSharedSpace | kDynamicShared, launch.dynamicShared, warp.block.shared.data() + kDynamicShared};
    case kLocalSpace:
      return {kLocalSpace, warp.local.size(), warp.local.data()};
    case kArgumentSpace:
      return {kArgumentSpace, writes ? 0 : launch.arguments.size(), const_cast<u8*>(launch.arguments.data())};
    default:
      if (writes) warp.stored = warp.grid.advanced = true;
      return globalWindow(warp.grid, address);
  }
}

// Accessor finds the bytes that each lane of one instruction reaches. The lanes mostly share an allocation.
template <typename Element, int count>
class Accessor {
 public:
  Accessor(Warp& warp, const Instruction& instruction, bool writes)
      : warp_(warp),
        instruction_(instruction),
        bases_(warp.source(instruction.address)),
        offset_(instruction.offset),
        shared_(instruction.shared),
        writes_(writes) {}

  volatile Element* at(u32 lane) {
    constexpr u32 size = sizeof(Element) * count;
    u64 address = bases_[lane] + offset_;
    if (shared_) address = kSharedSpace | u32(address);
    if (address % size) failAt(address, kMisalignedAddress, warp_, instruction_);
    if (!window_.holds(address, size)) {
      window_ = windowAround(warp_, address, writes_);
      if (!window_.holds(address, size)) failAt(address, kIllegalAddress, warp_, instruction_);
    }
    return reinterpret_cast<Element*>(window_.bytes + (address - window_.base));
  }

 private:
  Warp& warp_;
  const Instruction& instruction_;
  const u64* bases_;
  i64 offset_;
  bool shared_;
  bool writes_;
  Window window_;
};

struct Load {
  template <typename Element, int count>
  static void run(Warp& warp, const Instruction& instruction, u32 lanes) {
    Accessor<Element, count> memory(warp, instruction, /*writes=*/false);
    const Type type = instruction.type;
    u64* rows[count];
    for (int n = 0; n < count; n++) rows[n] = warp.destination(instruction.operands[n]);
    warp.polled |= instruction.polls;
    for (int lane = 31 - __builtin_clz(lanes), lowest = firstLane(lanes); lane >= lowest; lane--) {
      if (!(lanes >> lane & 1)) continue;
      volatile Element* from = memory.at(lane);
      for (int n = count - 1; n >= 0; n--) rows[n][lane] = type.widen(from[n]);
    }
  }
};

struct Store {
  template <typename Element, int count>
  static void run(Warp& warp, const Instruction& instruction, u32 lanes) {
    Accessor<Element, count> memory(warp, instruction, /*writes=*/true);
    const u64* rows[count];
    for (int n = 0; n < count; n++) rows[n] = warp.source(instruction.operands[n]);
    for (u32 lane : Lanes{lanes}) {
      volatile Element* to = memory.at(lane);
      for (int n = 0; n < count; n++) to[n] = rows[n][lane];
    }
  }
};

template <typename Direction, typename Element>
void transferVector(Warp& warp, const Instruction& instruction, u32 lanes) {
  switch (instruction.count) {
    case 1: return Direction::template run<Element, 1>(warp, instruction, lanes);
    case 2: return Direction::template run<Element, 2>(warp, instruction, lanes);
    default: return Direction::template run<Element, 4>(warp, instruction, lanes);
  }
}

template <typename Direction>
void transfer(Warp& warp, const Instruction& instruction, u32 lanes) {
  switch (instruction.type.bits) {
    case 8: return transferVector<Direction, u8>(warp, instruction, lanes);
    case 16: return transferVector<Direction, u16>(warp, instruction, lanes);
    case 32: return transferVector<Direction, u32>(warp, instruction, lanes);
    default: return transferVector<Direction, u64>(warp, instruction, lanes);
  }
}

// The algorithm PAT has NCCL's only atomic instruction outside the symmetric kernels. One thread of the host runs all of
// a block, so in shared memory it needs no lock.
void atomicMaximum(Warp& warp, const Instruction& instruction, u32 lanes) {
  const Type type = instruction.type;
  if (!instruction.shared || type.bits != 64) warp.fail(kIllegalInstruction, instruction, "the interpreter lacks the instruction");
  Accessor<u64, 1> memory(warp, instruction, /*writes=*/true);
  for (u32 lane : Lanes{lanes}) {
    volatile u64* place = memory.at(lane);
    u64 old = *place;
    u64 offered = warp.source(instruction.operands[1])[lane];
    if (type.ordinal(offered) > type.ordinal(old)) *place = offered;
    warp.destination(instruction.operands[0])[lane] = old;
  }
}

void fence(Warp&, const Instruction&, u32) { std::atomic_thread_fence(std::memory_order_seq_cst); }

}  // namespace

std::vector<Opcode> memoryOpcodes() {
  return {
      {"ld", kNumbers, transfer<Load>},
      {"st", kNumbers, transfer<Store>},
      {"atom.max", kIntegers, atomicMaximum},
      {"fence", kUntyped, fence},
      {"membar", kUntyped, fence},
  };
}

}  // namespace sim::ptx
