#include "common.h"

__device__ void ReduceSumInt(ncclWork*), ReduceSumFloat(ncclWork*), ReduceAverageInt(ncclWork*), Broadcast(ncclWork*);
__global__ void BroadcastKernel(ncclWork*, uint64_t);

__device__ void (*const ncclFuncs[4])(ncclWork*) = {
#if __CUDA_ARCH__
  ReduceSumInt, ReduceSumFloat, ReduceAverageInt, Broadcast
#endif
};

void launch(float* data, int function) { BroadcastKernel<<<1, 1>>>((ncclWork*)data, function); }
