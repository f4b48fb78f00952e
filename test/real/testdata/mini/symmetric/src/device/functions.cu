__device__ void sum(float* x) { x[0] += x[1]; }
__device__ void product(float* x) { x[0] *= x[1]; }
