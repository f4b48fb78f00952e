#define NCCL_GRID_CONSTANT

union alignas(16) ncclSymkDevWorkArgs4K {
  float* data;
  char bytes[4096];
};

template <int factor> __device__ void ncclSymkRun_Scale(float* data) { data[threadIdx.x] *= factor; }
