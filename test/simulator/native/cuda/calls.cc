// What all calls share: the wrappers, the errors, the versions, and the look-up of the driver's functions.
#include "calls.h"

#include <dlfcn.h>

#include <array>
#include <cstring>
#include <utility>

namespace sim {

std::mutex callMutex;
int kernelFailure = 0;
thread_local int currentDevice = -1;

namespace {

bool initialised = false;
thread_local cudaError_t lastError = cudaSuccess;

int guardedCall(const char* name, const Work& body) {
  std::lock_guard lock(callMutex);
  note(std::string("call ") + name);
  try {
    require(!kernelFailure, kernelFailure, "a kernel has failed");
    body();
    return 0;
  } catch (const Fault& fault) {
    if (fault.code != cudaErrorNotReady) note(std::string("refused ") + name + ": " + fault.message);
    if (fault.code == cudaErrorInvalidPtx) fprintf(stderr, "simulator: %s\n", fault.message.c_str());
    return fault.code;
  }
}

const char* describeError(int code) {
  switch (code) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorInsufficientDriver: return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorCallRequiresNewerDriver: return "API call is not supported in the installed CUDA driver";
    case cudaErrorInvalidDeviceFunction: return "invalid device function";
    case cudaErrorNoKernelImageForDevice: return "no kernel image is available for execution on the device";
    case cudaErrorSymbolNotFound: return "named symbol not found";
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorLaunchOutOfResources: return "too many resources requested for launch";
    case cudaErrorLaunchTimeout: return "the launch timed out and was terminated";
    case cudaErrorAssert: return "device-side assert triggered";
    case cudaErrorIllegalInstruction: return "an illegal instruction was encountered";
    case cudaErrorMisalignedAddress: return "misaligned address";
    case cudaErrorInvalidPc: return "invalid program counter";
    case cudaErrorLaunchFailure: return "unspecified launch failure";
    case cudaErrorNotSupported: return "operation not supported";
    case cudaErrorStreamCaptureUnsupported: return "operation not permitted when stream is capturing";
    default: return strdup(("CUDA error " + std::to_string(code)).c_str());
  }
}

// NCCL looks up many functions that it never calls here. Each that the stand-in lacks gets a stub that dies naming it.
constexpr size_t kStubs = 64;
const char* stubNames[kStubs];

template <size_t slot>
void lackingStub() {
  die(std::string("the stand-in lacks ") + stubNames[slot]);
}

template <size_t... slots>
void* stubFor(const std::string& name, std::index_sequence<slots...>) {
  void (*stubs[])() = {lackingStub<slots>...};
  for (size_t slot = 0; slot < kStubs; slot++) {
    if (!stubNames[slot]) stubNames[slot] = strdup(name.c_str());
    if (name == stubNames[slot]) return reinterpret_cast<void*>(stubs[slot]);
  }
  die("the stand-in lacks too many functions, of which one is " + name);
}

int driverThatAdded(const std::string& function) {
  if (function == "cuMemGetHandleForAddressRange") return 11070;
  if (function == "cuLaunchKernelEx") return 11080;
  if (function.find("cuMulticast") == 0) return 12010;
  return 0;
}

// entryPoint returns nothing for a function that the driver is too old to have.
void* entryPoint(const std::string& name) {
  if (machine().driver < driverThatAdded(name)) return nullptr;
  void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  for (const char* version : {"_v2", ""}) {
    if (void* function = dlsym(self, (name + version).c_str())) return function;
  }
  return stubFor(name, std::make_index_sequence<kStubs>());
}

}  // namespace

cudaError_t runtimeCall(const char* name, const Work& body) {
  auto result = cudaError_t(guardedCall(name, [&] {
    require(machine().driver / 1000 >= CUDART_VERSION / 1000, cudaErrorInsufficientDriver, "the driver is for an older CUDA");
    initialised = true;
    if (currentDevice < 0) currentDevice = 0;
    body();
  }));
  if (result != cudaSuccess && result != cudaErrorNotReady) lastError = result;
  return result;
}

CUresult driverCall(const char* name, const Work& body) {
  return CUresult(guardedCall(name, [&] {
    require(initialised, CUDA_ERROR_NOT_INITIALIZED, "cuInit was not called");
    body();
  }));
}

CUresult contextCall(const char* name, const Work& body) {
  return driverCall(name, [&] {
    require(currentDevice >= 0, CUDA_ERROR_INVALID_CONTEXT, "there is no context");
    body();
  });
}

void needDriver(int version) {
  require(machine().driver >= version, cudaErrorCallRequiresNewerDriver, "it needs a driver for CUDA " + std::to_string(version));
}

extern "C" {

CUresult cuInit(unsigned) {
  return CUresult(guardedCall(__func__, [] { initialised = true; }));
}

cudaError_t cudaGetLastError() { return std::exchange(lastError, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t code) { return describeError(code); }

CUresult cuGetErrorString(CUresult code, const char** text) {
  *text = describeError(code);
  return CUDA_SUCCESS;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine().driver;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

#if CUDART_VERSION >= 12000
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long, cudaDriverEntryPointQueryResult* status) {
  return runtimeCall(__func__, [&] {
    *function = entryPoint(name);
    if (status) *status = *function ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long) {
  return runtimeCall(__func__, [&] {
    needDriver(11030);
    *function = entryPoint(name);
    require(*function, cudaErrorSymbolNotFound, std::string("the driver lacks ") + name);
  });
}
#endif

// The stubs that the Go package makes for functions of the runtime call this.
void simulatorLacks(const char* name) { die(std::string("the stand-in lacks ") + name); }

}  // extern "C"
}  // namespace sim
