// Runs a launch: starts its blocks, gives their warps turns, and notices when they can no longer advance.
#include <sys/mman.h>
#include <unistd.h>

#include "program.h"
#include "warp.h"

namespace sim::ptx {
namespace {

constexpr size_t kArenaRows = (256 << 20) / sizeof(Row);
constexpr u32 kLongestSleep = 2000;  // in microseconds

std::mutex spareArenasMutex;
std::vector<Row*>& spareArenas = *new std::vector<Row*>;

// quoted returns an instruction's text on one line.
std::string quoted(const Instruction& instruction) {
  std::string text(instruction.text);
  std::replace_if(text.begin(), text.end(), isspace, ' ');
  return "`" + text + "` in " + std::string(instruction.function->name);
}

// positions tells where each path of a block is.
std::string positions(const Block& block) {
  std::string text;
  for (const Warp& warp : block.warps) {
    for (const Path& path : warp.paths) {
      char who[80];
      snprintf(who, sizeof who, "\n  block %u, warp %2u, lanes %08x: ", block.index, warp.firstThread / kLanes, path.lanes);
      text += who + quoted(*path.next);
    }
  }
  return text;
}

void startBlock(Grid& grid, Block& block, u32 index, const Function& kernel) {
  block.index = index;
  block.shared.assign(kDynamicShared + grid.launch.dynamicShared, kGarbage);
  for (u32 thread = 0; thread < grid.launch.threads; thread += kLanes) block.warps.emplace_back(grid, block, thread, kernel);
}

void runRound(Block& block) {
  bool ran = false;
  for (Warp& warp : block.warps) ran |= takeTurn(warp);
  block.warps.remove_if([](const Warp& warp) { return !warp.alive; });
  if (!openBarriers(block) && !ran) throw Fault{kLaunchFailure, "every thread of a block waits at a barrier:" + positions(block)};
}

}  // namespace

Arena::Arena() {
  std::lock_guard lock(spareArenasMutex);
  if (!spareArenas.empty()) {
    rows_ = spareArenas.back();
    spareArenas.pop_back();
    return;
  }
  void* pages = mmap(nullptr, kArenaRows * sizeof(Row), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(pages != MAP_FAILED, kLaunchFailure, "the interpreter cannot map memory for registers");
  rows_ = static_cast<Row*>(pages);
}

Arena::~Arena() {
  std::lock_guard lock(spareArenasMutex);
  spareArenas.push_back(rows_);
}

Row* Arena::allocate(int rows) {
  used_ += rows;
  if (used_ > kArenaRows) throw Fault{kLaunchFailure, "the interpreter has no room for registers"};
  return rows_ + used_ - rows;
}

Warp::Warp(Grid& grid, Block& block, u32 firstThread, const Function& kernel)
    : grid(grid), block(block), firstThread(firstThread), alive(lowBits(grid.launch.threads - firstThread)) {
  paths.push_back({kernel.code.data(), alive, 0});
}

void Warp::enter(const Function& function) {
  constants = function.constants.data();
  for (auto [owner, rows] : frames) {
    if (owner == &function) {
      registers = rows;
      return;
    }
  }
  registers = arena.allocate(function.rows);
  frames.push_back({&function, registers});
  u64 localStart = local.size();
  u64 localStride = (function.localBytes + 15) / 16 * 16;
  local.resize(localStart + kLanes * localStride, kGarbage);
  for (u32 lane = 0; lane < kLanes; lane++) {
    destination(kThreadIndex)[lane] = firstThread + lane;
    destination(kBlockSize)[lane] = grid.launch.threads;
    destination(kBlockIndex)[lane] = block.index;
    destination(kGridSize)[lane] = grid.launch.blocks;
    for (const Local& variable : function.locals) {
      destination(variable.row)[lane] = kLocalSpace | (localStart + lane * localStride + variable.offset);
    }
  }
}

void Warp::fail(int code, const Instruction& instruction, const std::string& why) const {
  std::string who = "block " + std::to_string(block.index) + ", warp " + std::to_string(firstThread / kLanes);
  throw Fault{code, why + ": " + quoted(instruction) + ", " + who};
}

void Grid::refreshMemory() {
  std::shared_ptr<const Memory> now = memoryNow();
  if (now != memory) recentWindows = {};
  memory = now;
}

void run(const Launch& launch) {
  const Function& kernel = program().kernel(launch.kernel);
  Grid grid{launch};
  std::list<Block> blocks;
  u32 started = 0;
  u32 idleRounds = 0;
  while (true) {
    while (started < launch.blocks && blocks.size() < launch.residentBlocks) {
      startBlock(grid, blocks.emplace_back(), started++, kernel);
    }
    if (blocks.empty()) return;
    // Rounds are counted in place of time, so that a busy machine makes the kernel more patient.
    if (idleRounds > u64(launch.patience) * 1000000 / kLongestSleep) {
      throw Fault{kTimeout, "a kernel waits for ever:" + positions(blocks.front())};
    }
    // An idle kernel waits for a peer, which needs the processor more.
    if (idleRounds > 2) usleep(std::min(idleRounds * 20, kLongestSleep));

    grid.refreshMemory();
    grid.advanced = false;
    for (Block& block : blocks) runRound(block);
    blocks.remove_if([](const Block& block) { return block.warps.empty(); });
    idleRounds = grid.advanced ? 0 : idleRounds + 1;
  }
}

}  // namespace sim::ptx
