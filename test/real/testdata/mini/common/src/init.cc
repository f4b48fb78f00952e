#include <cuda_runtime.h>
#include "nccl.h"
#include "nccl_net.h"

#define TEXT2(x) #x
#define TEXT(x) TEXT2(x)

void launch(float* data, int function);
extern const char banner[] = "NCCL version 2." TEXT(NCCL_MINOR) "." TEXT(NCCL_PATCH) "+cuda" CUDA;

ncclResult_t ncclGetVersion(int* version) {
  *version = 20000 + 100 * NCCL_MINOR + NCCL_PATCH;
  return 0;
}

ncclResult_t ncclAllReduce(float* data, int function) {
  launch(data, function);
  return cudaGetLastError();
}

ncclResult_t ncclRedOpDestroy(int op) { return netListen(op, 0); }
const char* ncclGetLastError() { return __FILE__; }
