// Registers kernels, holds their launches to the card's limits, and hands them to the interpreter. What a kernel needs is
// what its real machine code needs, which the Go package lists in a file.
#include <cstring>
#include <fstream>

#include "../ptx/interpreter.h"
#include "streams.h"

namespace sim {
namespace {

constexpr int kRegistersPerBlock = 65536;

struct Kernel {
  std::string name;
  int capability = 0;  // of the machine code that the card would run, or zero until that is known
  int registers = 0;
  int stack = 0;
  int shared = 0;
  int maxDynamicShared = 0;
};

// Kernels are known by the addresses of their stubs on the host.
std::map<const void*, Kernel>& registeredKernels = *new std::map<const void*, Kernel>;

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t dynamicShared;
  cudaStream_t stream;
};

thread_local Configuration pushedConfiguration;

// Machine code runs on cards of its major version that are no older.
void chooseMachineCode(Kernel& kernel) {
  int card = machine().capability;
  std::ifstream list(machine().kernels);
  for (Kernel code; list >> code.capability >> code.name >> code.registers >> code.stack >> code.shared;) {
    bool runs = code.name == kernel.name && code.capability / 10 == card / 10 && code.capability <= card;
    if (runs && code.capability > kernel.capability) kernel = code;
  }
  kernel.maxDynamicShared = kSharedPerBlock - kernel.shared;
}

Kernel& kernelOf(const void* stub) {
  require(registeredKernels.count(stub), cudaErrorInvalidDeviceFunction, "the kernel was never registered");
  Kernel& kernel = registeredKernels[stub];
  if (!kernel.capability) chooseMachineCode(kernel);
  require(kernel.capability, cudaErrorNoKernelImageForDevice, "no machine code of " + kernel.name + " suits the card");
  return kernel;
}

void checkLimits(const Kernel& kernel, const Configuration& configuration) {
  auto [grid, block, dynamicShared, stream] = configuration;
  require(grid.y * grid.z * block.y * block.z == 1, cudaErrorNotSupported, "the interpreter has only one dimension");
  require(streamOf(stream).device == currentDevice, cudaErrorInvalidResourceHandle, "the stream is another device's");
  require(grid.x > 0 && block.x > 0 && block.x <= 1024, cudaErrorInvalidConfiguration, "a bad size of grid or block");
  require(int(dynamicShared) <= kernel.maxDynamicShared, cudaErrorInvalidValue, "too much shared memory");
  // A thread gets registers in eights, and they are given out to four warps at a time.
  int registers = (kernel.registers + 7) / 8 * 8 * ((block.x + 127) / 128 * 128);
  require(registers <= kRegistersPerBlock, cudaErrorLaunchOutOfResources, "too many registers");
}

// The arguments come either as a pointer to each, or in one buffer that `extra` describes.
std::vector<u8> packArguments(const Kernel& kernel, void** pointers, void** extra) {
  std::vector<u8> packed;
  for (ptx::Argument argument : ptx::argumentsOf(kernel.name)) {
    packed.resize(argument.offset + argument.size);
    if (pointers) memcpy(&packed[argument.offset], *pointers++, argument.size);
  }
  if (extra) {
    require(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE, cudaErrorInvalidValue,
            "the buffer of arguments is not described in the usual order");
    size_t size = *static_cast<size_t*>(extra[3]);
    require(size <= packed.size(), cudaErrorInvalidValue, "the buffer of arguments is too long");
    memcpy(packed.data(), extra[1], size);
  }
  bool takesMore = machine().capability >= 70 && machine().driver >= 12010;
  require(packed.size() <= 4096 || takesMore, cudaErrorInvalidValue, "over 4 KB of arguments");
  return packed;
}

void launchKernel(const void* stub, const Configuration& configuration, void** arguments, void** extra = nullptr) {
  const Kernel& kernel = kernelOf(stub);
  static bool loaded = false;
  if (!loaded) ptx::load(machine().ptx, kernel.capability);
  loaded = true;
  checkLimits(kernel, configuration);

  ptx::Launch launch;
  launch.kernel = kernel.name;
  launch.device = currentDevice;
  launch.blocks = configuration.grid.x;
  launch.threads = configuration.block.x;
  launch.dynamicShared = configuration.dynamicShared;
  launch.residentBlocks = machine().processors;
  launch.patience = machine().patience;
  launch.arguments = packArguments(kernel, arguments, extra);
  enqueue(configuration.stream, [launch] { ptx::run(launch); });
}

}  // namespace

extern "C" {

// ---- What nvcc's generated code calls, as crt/host_runtime.h declares it

void** __cudaRegisterFatBinary(void*) { return new void*; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar() {}
char __cudaInitModule(void**) { return 1; }

void __cudaRegisterFunction(void**, const char* stub, char*, const char* name) { registeredKernels[stub].name = name; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t dynamicShared, cudaStream_t stream) {
  pushedConfiguration = {grid, block, dynamicShared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* dynamicShared, cudaStream_t* stream) {
  *grid = pushedConfiguration.grid;
  *block = pushedConfiguration.block;
  *dynamicShared = pushedConfiguration.dynamicShared;
  *stream = pushedConfiguration.stream;
  return cudaSuccess;
}

// ---- Attributes

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
  return runtimeCall(__func__, [&] {
    const Kernel& kernel = kernelOf(stub);
    *attributes = {};
    attributes->numRegs = kernel.registers;
    attributes->localSizeBytes = kernel.stack;
    attributes->sharedSizeBytes = kernel.shared;
    attributes->maxDynamicSharedSizeBytes = kernel.maxDynamicShared;
  });
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  return runtimeCall(__func__, [&] {
    Kernel& kernel = kernelOf(stub);
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return;
    int limit = std::max(machine().sharedOptIn, kSharedPerBlock);
    require(value >= 0 && value + kernel.shared <= limit, cudaErrorInvalidValue, "too much shared memory");
    kernel.maxDynamicShared = value;
  });
}

// The driver's handle for a kernel is its stub too.
cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* stub) {
  return runtimeCall(__func__, [&] {
    kernelOf(stub);
    *function = static_cast<cudaFunction_t>(const_cast<void*>(stub));
  });
}

// ---- Launching

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t dynamicShared, cudaStream_t stream) {
  return runtimeCall(__func__, [&] { launchKernel(stub, {grid, block, dynamicShared, stream}, arguments); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** arguments) {
  return runtimeCall(__func__, [&] {
    needDriver(11080);
    launchKernel(stub, {config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream}, arguments);
  });
}

CUresult cuLaunchKernel(CUfunction stub, u32 gridX, u32 gridY, u32 gridZ, u32 blockX, u32 blockY, u32 blockZ, u32 dynamicShared,
                        CUstream stream, void** arguments, void** extra) {
  return contextCall(__func__, [&] {
    launchKernel(stub, {{gridX, gridY, gridZ}, {blockX, blockY, blockZ}, dynamicShared, stream}, arguments, extra);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction stub, void** arguments, void** extra) {
  return contextCall(__func__, [&] {
    dim3 grid(config->gridDimX, config->gridDimY, config->gridDimZ);
    dim3 block(config->blockDimX, config->blockDimY, config->blockDimZ);
    launchKernel(stub, {grid, block, config->sharedMemBytes, config->hStream}, arguments, extra);
  });
}

}  // extern "C"
}  // namespace sim
