#include <nccl.h>

int main() {
  int version = 0;
  ncclGetVersion(&version);
  return version / 10000 != NCCL_MAJOR;
}
