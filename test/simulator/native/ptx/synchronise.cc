// The instructions at which lanes wait for each other: votes and shuffles within a warp, and barriers within a block.
#include "warp.h"

namespace sim::ptx {
namespace {

constexpr int kBarriers = 16;

// A vote is "d, predicate, members".
enum class Vote { All, Any, Ballot };

template <Vote kind>
void vote(Warp& warp, const Instruction& instruction, u32 lanes) {
  const Operand* operands = instruction.operands;
  u32 ayes = warp.predicate(operands[1]);
  for (u32 lane : Lanes{lanes}) {
    u32 members = warp.source(operands[2])[lane] & lanes;
    if (kind == Vote::Ballot) {
      warp.destination(operands[0])[lane] = ayes & members;
    } else {
      bool carried = kind == Vote::All ? (ayes & members) == members : (ayes & members) != 0;
      warp.setPredicate(operands[0], 1u << lane, carried ? kAllLanes : 0);
    }
  }
}

// A shuffle is "d|p, value, b, c, members". b names a lane or a distance, and c packs a segment's mask with a bound.
enum class Shuffle { Up, Down, Butterfly, Index };

template <Shuffle kind>
void shuffle(Warp& warp, const Instruction& instruction, u32 lanes) {
  const Operand* operands = instruction.operands;
  Row values;
  std::copy_n(warp.source(operands[1]), kLanes, values.lane);
  for (int lane : Lanes{lanes}) {
    int b = warp.source(operands[2])[lane] & 31;
    int c = warp.source(operands[3])[lane];
    int segmentMask = c >> 8 & 31;
    int segmentStart = lane & segmentMask;
    int bound = segmentStart | (c & 31 & ~segmentMask);
    int from = segmentStart | (b & ~segmentMask);
    if (kind == Shuffle::Up) from = lane - b;
    if (kind == Shuffle::Down) from = lane + b;
    if (kind == Shuffle::Butterfly) from = lane ^ b;
    bool inRange = kind == Shuffle::Up ? from >= bound : from <= bound;
    warp.destination(operands[0])[lane] = values.lane[inRange ? from : lane];
    warp.setPredicate(instruction.second, 1u << lane, inRange ? kAllLanes : 0);
  }
}

// A barrier is "number{, threads}". One that also reduces a predicate is "d, number{, threads}, predicate".
bool reduces(const Instruction& barrier) { return barrier.action != nullptr; }

void anyAtBarrier(Warp& warp, const Instruction& barrier, u32 lanes) {
  warp.setPredicate(barrier.operands[0], lanes, warp.barrierVotes > 0 ? kAllLanes : 0);
}

void countAtBarrier(Warp& warp, const Instruction& barrier, u32 lanes) {
  for (u32 lane : Lanes{lanes}) warp.destination(barrier.operands[0])[lane] = warp.barrierVotes;
}

u32 lanesWaitingAt(const Warp& warp, Flow flow) {
  u32 lanes = 0;
  for (const Path& path : warp.paths) {
    if (path.waiting && path.next->flow == flow) lanes |= path.lanes;
  }
  return lanes;
}

// release finishes the instruction at which a path waits.
void release(Warp& warp, Path& path) {
  const Instruction& instruction = *path.next++;
  path.waiting = false;
  if (!instruction.action) return;
  warp.enter(*instruction.function);
  instruction.action(warp, instruction, path.lanes);
}

void mergePaths(Warp& warp) {
  if (warp.paths.size() < 2) return;
  std::vector<Path> paths;
  paths.swap(warp.paths);
  for (const Path& path : paths) warp.addPath(path);
}

// Tally is the state of one barrier, which counts whole warps.
struct Tally {
  u32 arrived = 0;
  u32 expected = 0;
  u32 votes = 0;

  void add(Warp& warp) {
    arrived += kLanes;
    for (const Path& path : warp.paths) {
      const Instruction& barrier = *path.next;
      warp.enter(*barrier.function);
      expected = kLanes * warp.block.warps.size();
      if (barrier.count == (reduces(barrier) ? 4 : 2)) {
        expected = warp.source(barrier.operands[reduces(barrier) ? 2 : 1])[firstLane(path.lanes)];
      }
      if (reduces(barrier)) votes += __builtin_popcount(path.lanes & warp.predicate(barrier.operands[barrier.count - 1]));
      if (arrived > expected) warp.fail(kLaunchFailure, barrier, "more threads arrived than the barrier expects");
    }
  }
};

}  // namespace

void releaseWithinWarp(Warp& warp) {
  // Lanes may meet at different bar.warp.sync instructions, but only at the same vote or shuffle.
  u32 synced = lanesWaitingAt(warp, Flow::WarpSync);
  bool released = false;
  for (Path& path : warp.paths) {
    const Instruction& instruction = *path.next;
    if (!path.waiting || instruction.flow == Flow::Barrier) continue;
    warp.enter(*instruction.function);
    const u64* masks = warp.source(instruction.operands[instruction.count - 1]);
    u32 members = 0;
    for (u32 lane : Lanes{path.lanes}) members |= masks[lane];
    u32 present = instruction.flow == Flow::WarpSync ? synced : path.lanes;
    if (members & warp.alive & ~present) continue;
    release(warp, path);
    released = true;
  }
  if (released) mergePaths(warp);

  if (!warp.alive || lanesWaitingAt(warp, Flow::Barrier) != warp.alive) return;
  const Path& path = warp.paths.front();
  const Instruction& barrier = *path.next;
  warp.enter(*barrier.function);
  u32 number = warp.source(barrier.operands[reduces(barrier) ? 1 : 0])[firstLane(path.lanes)];
  if (number >= kBarriers) warp.fail(kIllegalInstruction, barrier, "there are only 16 barriers");
  warp.barrier = number;
}

bool openBarriers(Block& block) {
  Tally tallies[kBarriers];
  for (Warp& warp : block.warps) {
    if (warp.barrier != Warp::kNoBarrier) tallies[warp.barrier].add(warp);
  }
  bool opened = false;
  for (Warp& warp : block.warps) {
    if (warp.barrier == Warp::kNoBarrier) continue;
    const Tally& tally = tallies[warp.barrier];
    if (tally.arrived < tally.expected) continue;
    warp.barrier = Warp::kNoBarrier;
    warp.barrierVotes = tally.votes;
    for (Path& path : warp.paths) release(warp, path);
    mergePaths(warp);
    opened = warp.justReleased = warp.grid.advanced = true;
  }
  return opened;
}

std::vector<Opcode> synchronisingOpcodes() {
  return {
      {"bar.warp", kUntyped, nullptr, Flow::WarpSync},
      {"vote.all", kPredicates, vote<Vote::All>, Flow::Exchange},
      {"vote.any", kPredicates, vote<Vote::Any>, Flow::Exchange},
      {"vote.ballot", kIntegers, vote<Vote::Ballot>, Flow::Exchange},
      {"shfl.up", kIntegers, shuffle<Shuffle::Up>, Flow::Exchange},
      {"shfl.down", kIntegers, shuffle<Shuffle::Down>, Flow::Exchange},
      {"shfl.bfly", kIntegers, shuffle<Shuffle::Butterfly>, Flow::Exchange},
      {"shfl.idx", kIntegers, shuffle<Shuffle::Index>, Flow::Exchange},
      {"bar", kUntyped, nullptr, Flow::Barrier},
      {"barrier", kUntyped, nullptr, Flow::Barrier},
      {"bar.red.or", kPredicates, anyAtBarrier, Flow::Barrier},
      {"barrier.red.or", kPredicates, anyAtBarrier, Flow::Barrier},
      {"bar.red.popc", kIntegers, countAtBarrier, Flow::Barrier},
  };
}

}  // namespace sim::ptx
