// A stand-in for the CUDA runtime, the driver and NVML, written from CUDA's public headers. It has only what NCCL and
// the tests call. It is compiled against the toolkit that built NCCL, and so is a runtime of that version.
//
// The body of each function of the runtime or the driver runs within one of the wrappers below. They hold one lock, make
// the checks that all calls share, and turn a Fault into its code.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>

#include "machine.h"

namespace sim {

using Work = std::function<void()>;

extern std::mutex callMutex;
extern int kernelFailure;               // after which every call fails
extern thread_local int currentDevice;  // or -1

cudaError_t runtimeCall(const char* name, const Work& body);
CUresult driverCall(const char* name, const Work& body);

// contextCall is for a function of the driver that needs a current context.
CUresult contextCall(const char* name, const Work& body);

// needDriver refuses a call that came with that version of CUDA, if the driver is older.
void needDriver(int version);

}  // namespace sim
