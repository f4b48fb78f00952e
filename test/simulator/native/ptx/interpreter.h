// An interpreter for the PTX that NCCL's kernels use, written from NVIDIA's "Parallel Thread Execution ISA".
//
// One instruction acts on a whole warp. Lanes that branch apart become paths, which join again when they meet. All the
// warps of a launch take turns on one thread of the host. Functions are parsed when first called, and cannot recurse.
#pragma once

#include <string>
#include <vector>

#include "../common.h"

namespace sim::ptx {

// Launch is one run of a kernel. Grids and blocks have one dimension.
struct Launch {
  std::string kernel;
  int device = 0;
  u32 blocks = 0;
  u32 threads = 0;
  u32 dynamicShared = 0;
  u32 residentBlocks = 0;  // how many run at once
  u32 patience = 0;        // the seconds for which the kernel may do nothing but wait
  std::vector<u8> arguments;
};

// Argument is a place in Launch::arguments.
struct Argument {
  u32 offset;
  u32 size;
};

// Each of these throws a Fault. load reads the output of `cuobjdump -ptx`, and keeps the modules for one capability.
void load(const std::string& path, int capability);
std::vector<Argument> argumentsOf(const std::string& kernel);
void run(const Launch& launch);

}  // namespace sim::ptx
