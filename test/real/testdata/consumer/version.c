/* Prints the version of the NCCL that it runs with, and of the header that it was compiled with. */
#include <nccl.h>
#include <stdio.h>

int main(void) {
  int version = 0;
  ncclGetVersion(&version);
  printf("library %d, header %d\n", version, NCCL_VERSION_CODE);
  return 0;
}
