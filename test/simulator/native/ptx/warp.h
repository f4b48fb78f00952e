// The state of a running kernel: its grid, its blocks, and each warp's registers and paths.
#pragma once

#include <array>
#include <list>

#include "code.h"

namespace sim::ptx {

// Lanes lets a for loop go through the lanes of a mask, from the lowest up.
struct Lanes {
  u32 mask;

  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  bool operator!=(Lanes other) const { return mask != other.mask; }
  void operator++() { mask &= mask - 1; }
  u32 operator*() const { return __builtin_ctz(mask); }
};

inline u32 firstLane(u32 mask) { return __builtin_ctz(mask); }

// Window is a range of generic addresses, and where the host has its bytes.
struct Window {
  u64 base = 0;
  u64 size = 0;
  u8* bytes = nullptr;

  bool holds(u64 address, u32 length) const { return address - base < size && address - base + length <= size; }
};

struct Grid {
  const Launch& launch;
  std::shared_ptr<const Memory> memory = nullptr;
  std::array<Window, 64> recentWindows = {};  // into `memory`
  bool advanced = false;                      // in this round of all the warps, as opposed to waiting

  void refreshMemory();
};

struct Block;

// Path is those lanes of a warp that are at the same instruction.
struct Path {
  const Instruction* next;
  u32 lanes;
  int depth;             // of calls
  bool waiting = false;  // for other lanes, at `next`
  bool resting = false;  // until the warp's next turn
};

// Arena has a warp's registers. Arenas are reused, because touching new pages is slow.
class Arena {
 public:
  Arena();
  Arena(const Arena&) = delete;
  ~Arena();
  Row* allocate(int rows);

 private:
  Row* rows_;
  size_t used_ = 0;
};

struct Warp {
  static constexpr int kNoBarrier = -1;

  Warp(Grid& grid, Block& block, u32 firstThread, const Function& kernel);

  // enter makes the operands mean those of a function. A warp has one set of registers for each function.
  void enter(const Function& function);

  const u64* source(Operand operand) const { return operand >= 0 ? registers[operand].lane : constants[~operand].lane; }
  u64* destination(Operand operand) { return registers[operand].lane; }
  u32 predicate(Operand operand) const { return source(operand)[0]; }

  void setPredicate(Operand operand, u32 lanes, u32 values) {
    u64& bits = destination(operand)[0];
    bits = (bits & ~lanes) | (values & lanes);
  }

  // addPath merges a path with one that is at the same place, if there is one.
  void addPath(Path path);

  [[noreturn]] void fail(int code, const Instruction& instruction, const std::string& why) const;

  Row* registers = nullptr;
  const Row* constants = nullptr;
  Grid& grid;
  Block& block;
  u32 firstThread;
  u32 alive;  // the lanes that have not ended
  std::vector<Path> paths;

  bool polled = false;  // since the warp last jumped back
  bool stored = false;  // likewise, into global memory
  int barrier = kNoBarrier;   // at which the whole warp waits
  u32 barrierVotes = 0;       // how many threads brought a true predicate to the barrier that it last left
  bool justReleased = false;  // from a barrier, with no load from global memory since

  Arena arena;
  std::vector<std::pair<const Function*, Row*>> frames;
  std::vector<u8> local;  // of all the lanes
};

struct Block {
  u32 index = 0;
  std::vector<u8> shared;
  std::list<Warp> warps;
};

// takeTurn runs a warp until each of its paths waits, polls memory, or has had its share. It tells whether any ran.
bool takeTurn(Warp& warp);

// releaseWithinWarp lets paths go on that waited only for lanes of their own warp, and notes a warp that is at a barrier.
void releaseWithinWarp(Warp& warp);

// openBarriers releases the warps at each barrier that is full, and tells whether there were any.
bool openBarriers(Block& block);

}  // namespace sim::ptx
