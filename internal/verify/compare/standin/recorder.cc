// A stand-in for the CUDA runtime. Linked with NCCL's static library, it prints each kernel and variable that the
// library registers when it is loaded: the kind, the address of the host's symbol, the GPU's name for it, and its size.
#include <stdio.h>
#include <unistd.h>

extern "C" {

void** __cudaRegisterFatBinary(void*) {
  static void* handle;
  return &handle;
}

void __cudaRegisterFatBinaryEnd(void**) {}

void __cudaUnregisterFatBinary(void**) {}

void __cudaRegisterFunction(void**, const char* host, char*, const char* name, int, void*, void*, void*, void*, int*) {
  printf("kernel %p %s 0\n", (const void*)host, name);
}

void __cudaRegisterVar(void**, char* host, char*, const char* name, int, size_t size, int constant, int) {
  printf("%s %p %s %zu\n", constant ? "constant" : "variable", (void*)host, name, size);
}

void __cudaRegisterManagedVar(void**, void** host, char*, const char* name, int, size_t size, int, int) {
  printf("managed %p %s %zu\n", (void*)host, name, size);
}
}

// NCCL's destructors may call functions of the runtime that are not here.
int main() {
  fflush(stdout);
  _exit(0);
}
