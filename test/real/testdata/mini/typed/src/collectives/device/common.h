#include <stdint.h>

struct ncclWork { double value; int function; };

extern __device__ void (*const ncclFuncs[])(ncclWork*);

#define FUNCTION(name, factor) __device__ void name(ncclWork* work) { work->value *= factor; }
#define KERNEL(name) __global__ void name(struct ncclWork* work, uint64_t i) { ncclFuncs[work[i].function](work + i); }

#if NCCL_OP == 0 && NCCL_TYPE == 0
#define IMPL_COLL_R(name) FUNCTION(name##SumInt, 1.1) KERNEL(name##KernelInt)
#define IMPL_COLL_C(name) FUNCTION(name, 1.2) KERNEL(name##Kernel)
#elif NCCL_OP == 0
#define IMPL_COLL_R(name) FUNCTION(name##SumFloat, 1.3) KERNEL(name##KernelFloat)
#elif NCCL_TYPE == 0
#define IMPL_COLL_R(name) FUNCTION(name##AverageInt, 1.4)
#else
#define IMPL_COLL_R(name)
#endif

#ifndef IMPL_COLL_C
#define IMPL_COLL_C(name)
#endif
