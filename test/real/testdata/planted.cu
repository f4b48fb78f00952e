// A small library in which each macro can plant one kind of change. It is compiled once for each PART.
#ifndef OPERATOR
#define OPERATOR +=
#endif
#ifndef FACTOR
#define FACTOR 1.2345678901234
#endif
#ifndef SHARED
#define SHARED 64
#endif
#ifndef TABLE
#define TABLE first, second
#endif
#ifndef EXPORT
#define EXPORT ncclAllReduce
#endif

#if PART == 1
__device__ void first(double* x) { x[0] OPERATOR x[1] * FACTOR; }
#elif PART == 2
__device__ void second(double* x) { x[0] *= 9.8765432109876; }
#elif PART == 3
__device__ void first(double*), second(double*);
__device__ void (*table[])(double*) = {TABLE};

__global__ void kernel(double* x, int function) {
  __shared__ double buffer[SHARED];
  buffer[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[0] = buffer[function];
  table[function](x);
}

extern "C" __attribute__((visibility("default"))) void EXPORT(double* x) { kernel<<<1, 1>>>(x, 0); }
#else
__global__ void alone(int* x) { *x = 1; }
#endif
