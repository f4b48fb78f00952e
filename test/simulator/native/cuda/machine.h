// The simulated machine, as the Go package describes it in the environment.
#pragma once

#include <string>

#include "../common.h"

namespace sim {

constexpr int kMaxGpus = 8;
constexpr int kSharedPerBlock = 48 << 10;
constexpr u64 kDeviceMemory = 12ull << 30;

struct Machine {
  int gpus;
  bool peers;  // whether the GPUs can reach each other's memory
  int capability;
  int driver;  // the CUDA version that it supports, as 12020
  int processors;
  int sharedOptIn;  // the most shared memory that a block may ask for
  bool pools;
  int patience;
  std::string ptx;      // a path
  std::string kernels;  // the path of the list of what each kernel's machine code needs
};

const Machine& machine();

void checkDevice(int device);

// deviceAt returns the number of the device with a PCI address, which may be no device's.
int deviceAt(const char* busId);
std::string busIdOf(int device);

// die ends the process, for a mistake that no caller could handle.
[[noreturn]] void die(const std::string& why);

}  // namespace sim
