// An MPI program with a kernel, which needs no GPU unless it is given an argument.
#include <mpi.h>
#include <nccl.h>

#include <iostream>

__global__ void touch(int* x) { *x = 1; }

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, version = 0, sum = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  ncclGetVersion(&version);
  MPI_Reduce(&version, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (argc > 1) touch<<<1, 1>>>(nullptr);
  if (rank == 0) std::cout << "sum of versions " << sum << ", CUDA " << CUDART_VERSION << std::endl;
  return MPI_Finalize();
}
