__device__ void sum(float*);
__device__ void product(float*);
__device__ void (*const ncclDevFuncTable[])(float*) = {sum, product};

namespace {
__global__ void kernel(float* data, int function) { ncclDevFuncTable[function](data); }
}

void launch(float* data, int function) { kernel<<<1, 1>>>(data, function); }
