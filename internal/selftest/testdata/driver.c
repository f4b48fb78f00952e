// A stand-in for the CUDA driver, whose GPU memory is the process's own. DEVICES says how many GPUs it has.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int devices(void) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  return visible && strstr(visible, "MIG-") ? 1 : atoi(getenv("DEVICES"));
}

static int current;

int currentDevice(void) { return current; }
int cuInit(int flags) { return devices() > 0 ? 0 : 100; }
int cuGetErrorString(int error, const char** text) { *text = "invalid device ordinal"; return 0; }
int cuDeviceGetCount(int* count) { *count = devices(); return 0; }
int cuDeviceGet(int* device, int number) { *device = number; return number < devices() ? 0 : 101; }
int cuDriverGetVersion(int* version) { *version = 11030; return 0; }  // it has no graphs
int cuDeviceGetPCIBusId(char* text, int size, int device) { snprintf(text, size, "0000:0%d:00.0", device); return 0; }
int cuDeviceGetP2PAttribute(int* value, int attribute, int device, int peer) { *value = getenv("NVLINK") != NULL; return 0; }

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  int capability = getenv("CAPABILITY") ? atoi(getenv("CAPABILITY")) : 80;
  *value = attribute == 75 ? capability / 10 : attribute == 76 ? capability % 10 : getenv("EXCLUSIVE") ? 3 : 0;
  return 0;
}

int cuCtxSynchronize(void) { return 0; }
int cuDevicePrimaryCtxRetain(void** context, int device) { current = device; return 0; }
int cuCtxSetCurrent(void* context) { return 0; }
int cuStreamCreate(void** stream, int flags) { return 0; }
int cuStreamSynchronize(void* stream) { return 0; }
int cuMemAlloc_v2(void** memory, size_t size) { *memory = malloc(size); return 0; }
int cuMemcpyHtoD_v2(void* to, const void* from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoH_v2(void* to, const void* from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemsetD8_v2(void* to, unsigned char value, size_t size) { memset(to, value, size); return 0; }
