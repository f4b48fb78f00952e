// A stand-in for the CUDA driver, whose GPU memory is the process's own. DEVICES says how many GPUs it has.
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
int cuDeviceGetAttribute(int* value, int attribute, int device) { *value = getenv("EXCLUSIVE") ? 3 : 0; return 0; }
int cuDevicePrimaryCtxRetain(void** context, int device) { current = device; return 0; }
int cuCtxSetCurrent(void* context) { return 0; }
int cuStreamCreate(void** stream, int flags) { return 0; }
int cuStreamSynchronize(void* stream) { return 0; }
int cuMemAlloc_v2(void** memory, size_t size) { *memory = malloc(size); return 0; }
int cuMemcpyHtoD_v2(void* to, const void* from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoH_v2(void* to, const void* from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemsetD8_v2(void* to, unsigned char value, size_t size) { memset(to, value, size); return 0; }
