// Moves the paths of a warp through the code: branches, calls and returns, and the choice of the path that runs next.
#include "program.h"
#include "warp.h"

namespace sim::ptx {
namespace {

// A warp's turn ends after so many jumps back, so that a long loop does not hold up the others.
constexpr int kJumpsInATurn = 1000;

// copyLocals passes one lane's arguments or results from the frame of one function to that of another.
void copyLocals(Warp& warp, u32 lane, const Function& sender, const std::vector<Local>& from, const Function& receiver,
                const std::vector<Local>& to) {
  auto bytesOf = [&](const Function& function, const Local& variable) {
    warp.enter(function);
    return &warp.local[warp.source(variable.row)[lane] ^ kLocalSpace];
  };
  warp.enter(receiver);  // which may move the local memory
  for (size_t n = 0; n < to.size(); n++) {
    memcpy(bytesOf(receiver, to[n]), bytesOf(sender, from[n]), std::min(to[n].size, from[n].size));
  }
}

// Each lane may call another function, and return to another caller.
void callFunction(Warp& warp, const Instruction& call, Path path) {
  for (u32 lane : Lanes{path.lanes}) {
    warp.enter(*call.function);
    const Function& callee = program().functionAt(warp.source(call.address)[lane]);
    if (callee.parameters.size() != call.arguments.size() || callee.results.size() != call.results.size()) {
      warp.fail(kInvalidPc, call, "the call does not suit " + std::string(callee.name));
    }
    copyLocals(warp, lane, *call.function, call.arguments, callee, callee.parameters);
    warp.enter(callee);
    warp.destination(kCaller)[lane] = u64(&call);
    warp.addPath({callee.code.data(), 1u << lane, path.depth + 1});
  }
}

void returnFrom(Warp& warp, const Function& function, Path path) {
  if (path.depth == 0) {
    warp.alive &= ~path.lanes;
    warp.grid.advanced = true;
    return;
  }
  for (u32 lane : Lanes{path.lanes}) {
    warp.enter(function);
    const auto* call = reinterpret_cast<const Instruction*>(warp.source(kCaller)[lane]);
    copyLocals(warp, lane, function, function.results, *call->function, call->results);
    warp.addPath({call + 1, 1u << lane, path.depth - 1});
  }
}

// meetingPoint returns the nearest instruction ahead of a path at which another one stands, if any.
const Instruction* meetingPoint(const Warp& warp, const Path& path) {
  const Instruction* nearest = nullptr;
  for (const Path& other : warp.paths) {
    if (!other.waiting && other.next > path.next && (!nearest || other.next < nearest)) nearest = other.next;
  }
  return nearest;
}

// restsAfterLoop tells whether a path that has jumped back should let others run. A loop that polled and stored nothing
// waits for someone else.
bool restsAfterLoop(Warp& warp, int& jumpsLeft) {
  bool waits = warp.polled && !warp.stored;
  warp.polled = warp.stored = false;
  if (waits) return true;
  if (--jumpsLeft >= 0) return false;
  warp.grid.advanced = true;
  return true;
}

// follow runs a path that has been taken out of its warp's list, and puts back whatever becomes of it.
void follow(Warp& warp, Path path, int& jumpsLeft) {
  const Function& function = *path.next->function;
  warp.enter(function);
  const Instruction* meeting = meetingPoint(warp, path);
  while (path.next != meeting) {
    const Instruction& instruction = *path.next;
    // Global memory is slow, so after a barrier the other warps read shared memory before this one's load is done.
    // NCCL 2.21 relies on that when it replaces ncclShmem.work, whose isLast the others have yet to read.
    if (warp.justReleased && instruction.mayBeGlobal) {
      warp.justReleased = false;
      path.resting = warp.grid.advanced = true;
      break;
    }
    path.next++;
    u32 lanes = path.lanes;
    if (instruction.guard != kDiscard) {
      u32 guard = warp.predicate(instruction.guard);
      lanes &= instruction.guardNegated ? ~guard : guard;
      if (!lanes) continue;
    }
    if (instruction.flow == Flow::Next) {
      instruction.action(warp, instruction, lanes);
      continue;
    }

    if (lanes != path.lanes) warp.addPath({path.next, path.lanes & ~lanes, path.depth});
    path.lanes = lanes;
    if (instruction.flow == Flow::Call) return callFunction(warp, instruction, path);
    if (instruction.flow == Flow::Return) return returnFrom(warp, function, path);
    if (instruction.flow != Flow::Branch) return warp.addPath({&instruction, lanes, path.depth, /*waiting=*/true});
    path.next = &function.code[instruction.offset];
    if (path.next <= &instruction) path.resting = restsAfterLoop(warp, jumpsLeft);
    if (path.resting || !warp.paths.empty()) break;
  }
  warp.addPath(path);
}

// hindmostPath returns the path that should run next. Running the hindmost first lets it catch up with the others.
std::vector<Path>::iterator hindmostPath(std::vector<Path>& paths) {
  auto best = paths.end();
  for (auto path = paths.begin(); path != paths.end(); ++path) {
    if (path->waiting || path->resting) continue;
    if (best == paths.end() || path->depth > best->depth || (path->depth == best->depth && path->next < best->next)) best = path;
  }
  return best;
}

void trap(Warp& warp, const Instruction& instruction, u32) { warp.fail(kLaunchFailure, instruction, "the kernel gave up"); }

}  // namespace

void Warp::addPath(Path path) {
  for (Path& other : paths) {
    if (other.next == path.next && other.depth == path.depth && other.waiting == path.waiting) {
      other.lanes |= path.lanes;
      return;
    }
  }
  paths.push_back(path);
}

bool takeTurn(Warp& warp) {
  warp.polled = warp.stored = false;
  for (Path& path : warp.paths) path.resting = false;
  int jumpsLeft = kJumpsInATurn;
  for (bool ran = false;; ran = true) {
    auto chosen = hindmostPath(warp.paths);
    if (chosen == warp.paths.end()) return ran;
    Path path = *chosen;
    warp.paths.erase(chosen);
    follow(warp, path, jumpsLeft);
    releaseWithinWarp(warp);
  }
}

std::vector<Opcode> controlOpcodes() {
  return {
      {"bra", kUntyped, nullptr, Flow::Branch},
      {"call", kUntyped, nullptr, Flow::Call},
      {"ret", kUntyped, nullptr, Flow::Return},
      {"trap", kUntyped, trap},
  };
}

}  // namespace sim::ptx
