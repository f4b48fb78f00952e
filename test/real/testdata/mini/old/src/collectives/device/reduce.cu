// Compiled once for each NCCL_OP. The last has no external symbol, so nvcc gives it a random module id.
#if NCCL_OP == 0
__device__ void sum(float* x) { x[0] += x[1]; }
#elif NCCL_OP == 1
__device__ void product(float* x) { x[0] *= x[1]; }
#endif
