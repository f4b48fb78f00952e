// Like a symmetric kernel: whole-program, with no external symbol.
static __global__ void idle() {}
