// As in NCCL 2.12 to 2.14: a stub that is linked whatever the runtime, and that hides a shared runtime's function.
extern "C" __attribute__((weak, visibility("hidden"))) int cudaGetLastError() { return 34; }
