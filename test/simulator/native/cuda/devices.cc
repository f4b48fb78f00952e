// Devices, their attributes and their contexts, as the runtime, the driver and NVML show them.
#include "calls.h"

namespace sim {
namespace {

// driverThatKnows returns the first version of CUDA whose driver knows an attribute.
int driverThatKnows(int attribute) {
  if (attribute < 115) return 0;
  if (attribute < 120) return 11020;
  switch (attribute) {
    case 120: return 11080;
    case 121: return 11060;
    case 122: case 123: case 124: return 11070;
    case 125: case 126: case 127: case 129: return 12000;
    case 132: return 12010;
    case 130: case 131: case 134: return 12020;
    default: return 12030;
  }
}

// The runtime and the driver number their attributes alike. One that is not listed is a feature that the card lacks.
int attributeOf(int device, int attribute) {
  const Machine& card = machine();
  checkDevice(device);
  require(card.driver >= driverThatKnows(attribute), cudaErrorInvalidValue,
          "the driver does not know attribute " + std::to_string(attribute));
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return card.capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return card.capability % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return card.processors;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kSharedPerBlock;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return card.sharedOptIn;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: return CU_COMPUTEMODE_DEFAULT;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return card.pools;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: return true;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED: return true;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED: return card.capability >= 60;
    default:
      note("lacking attribute " + std::to_string(attribute));
      return 0;
  }
}

// A device has one context. Its handle, like NVML's for the device, is the device's number plus one.
CUcontext contextOf(int device) { return reinterpret_cast<CUcontext>(u64(device + 1)); }

// NVML's header is not in every toolkit.
using NvmlDevice = u64;
enum NvmlResult { kNvmlSuccess = 0, kNvmlNotSupported = 3, kNvmlNotFound = 6 };
enum NvmlPeerStatus { kNvmlPeersWork = 0, kNvmlChipsetLacksPeers = 1 };

}  // namespace

extern "C" {

// ---- The runtime

cudaError_t cudaGetDevice(int* device) {
  return runtimeCall(__func__, [&] { *device = currentDevice; });
}

cudaError_t cudaSetDevice(int device) {
  return runtimeCall(__func__, [&] {
    checkDevice(device);
    currentDevice = device;
  });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return runtimeCall(__func__, [&] { *count = machine().gpus; });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return runtimeCall(__func__, [&] { *value = attributeOf(device, attribute); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtimeCall(__func__, [&] {
    checkDevice(device);
    *properties = {};
    properties->major = machine().capability / 10;
    properties->minor = machine().capability % 10;
    properties->totalGlobalMem = kDeviceMemory;
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return runtimeCall(__func__, [&] {
    checkDevice(device);
    snprintf(text, size, "%s", busIdOf(device).c_str());
  });
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* busId) {
  return runtimeCall(__func__, [&] {
    checkDevice(deviceAt(busId));
    *device = deviceAt(busId);
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return runtimeCall(__func__, [&] {
    checkDevice(device);
    checkDevice(peer);
    *can = machine().peers && device != peer;
  });
}

// ---- The driver

CUresult cuDeviceGetCount(int* count) {
  return driverCall(__func__, [&] { *count = machine().gpus; });
}

CUresult cuDeviceGet(CUdevice* device, int number) {
  return driverCall(__func__, [&] {
    checkDevice(number);
    *device = number;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return driverCall(__func__, [&] { *value = attributeOf(device, attribute); });
}

CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
  return driverCall(__func__, [&] {
    checkDevice(device);
    snprintf(text, size, "%s", busIdOf(device).c_str());
  });
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute attribute, CUdevice device, CUdevice peer) {
  return driverCall(__func__, [&] {
    require(device != peer, CUDA_ERROR_INVALID_DEVICE, "a device is not its own peer");
    *value = attribute == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED && machine().peers;
  });
}

CUresult cuDriverGetVersion(int* version) {
  *version = machine().driver;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return driverCall(__func__, [&] {
    checkDevice(device);
    *context = contextOf(device);
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return driverCall(__func__, [&] { currentDevice = int(reinterpret_cast<u64>(context)) - 1; });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return driverCall(__func__, [&] { *context = contextOf(currentDevice); });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return contextCall(__func__, [&] { *device = currentDevice; });
}

// ---- NVML. No card has NVLinks.

NvmlResult nvmlInit_v2() { return kNvmlSuccess; }

const char* nvmlErrorString(NvmlResult result) { return result == kNvmlNotSupported ? "Not Supported" : "Not Found"; }

NvmlResult nvmlDeviceGetCount_v2(int* count) {
  *count = machine().gpus;
  return kNvmlSuccess;
}

NvmlResult nvmlDeviceGetHandleByIndex(int index, NvmlDevice* device) {
  if (index < 0 || index >= machine().gpus) return kNvmlNotFound;
  *device = index + 1;
  return kNvmlSuccess;
}

NvmlResult nvmlDeviceGetHandleByPciBusId(const char* busId, NvmlDevice* device) {
  return nvmlDeviceGetHandleByIndex(deviceAt(busId), device);
}

NvmlResult nvmlDeviceGetCudaComputeCapability(NvmlDevice, int* major, int* minor) {
  *major = machine().capability / 10;
  *minor = machine().capability % 10;
  return kNvmlSuccess;
}

NvmlResult nvmlDeviceGetP2PStatus(NvmlDevice, NvmlDevice, int, NvmlPeerStatus* status) {
  *status = machine().peers ? kNvmlPeersWork : kNvmlChipsetLacksPeers;
  return kNvmlSuccess;
}

NvmlResult nvmlDeviceGetNvLinkCapability() { return kNvmlNotSupported; }

}  // extern "C"
}  // namespace sim
