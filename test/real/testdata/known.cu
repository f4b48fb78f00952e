// known KERNEL: runs a kernel whose results are known, to test the simulator's interpreter of PTX.
//
// Each EXPECT records what a thread computed and what it should have. The host compares the two, prints those that differ,
// and lists the lines that were reached.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = unsigned long long;
using i64 = long long;

constexpr int kBlocks = 2, kThreads = 96, kLines = 400;

struct Record {
  u64 reached, got, wanted;
};

struct Records {
  u64 zero;  // which the compiler cannot know
  Record of[kLines][kBlocks * kThreads];
};

template <typename T>
__device__ u64 bitsOf(T value) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

template <typename T>
__device__ T fromBits(u64 bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename T, typename Wanted>
__device__ void record(Records* records, int line, T got, Wanted wanted) {
  records->of[line][blockIdx.x * blockDim.x + threadIdx.x] = {1, bitsOf(got), bitsOf(T(wanted))};
}

#define EXPECT(got, wanted) record(records, __LINE__, got, wanted)

// HIDE returns its value in a way that keeps the compiler from working out the result itself.
#define HIDE(value) fromBits<decltype(+(value))>(bitsOf(+(value)) + records->zero)
#define HALF(bits) __ushort_as_half(HIDE(bits))
#define BRAIN(bits) __ushort_as_bfloat16(HIDE(bits))
#define PAIR(type, bits) fromBits<type>(HIDE(bits))

__global__ void integers(Records* records) {
  EXPECT(HIDE(0xFFFFFFFFu) + HIDE(3u), 2);
  EXPECT(HIDE(5) - HIDE(7), -2);
  EXPECT(HIDE(-6) * HIDE(7) + HIDE(2), -40);
  EXPECT(HIDE(-7) / HIDE(2), -3);
  EXPECT(HIDE(-7) % HIDE(2), -1);
  EXPECT(HIDE(0xFFFFFFF9u) / HIDE(2u), 0x7FFFFFFC);
  EXPECT(HIDE(0xFFFFFFF9u) % HIDE(10u), 9);
  EXPECT(min(HIDE(-1), HIDE(1)), -1);
  EXPECT(min(HIDE(0xFFFFFFFFu), HIDE(1u)), 1);
  EXPECT(max(HIDE(-1), HIDE(1)), 1);
  EXPECT(__mulhi(HIDE(-2), HIDE(3)), -1);
  EXPECT(__umulhi(HIDE(0xFFFFFFFEu), HIDE(3u)), 2);
  EXPECT(i64(HIDE(-100000)) * HIDE(100000), -10000000000);

  EXPECT(HIDE(0xFFFFFFFFll) + HIDE(1ll), 0x100000000);
  EXPECT(HIDE(-3000000000ll) * HIDE(3ll), -9000000000);
  EXPECT(HIDE(-9000000001ll) / HIDE(3ll), -3000000000);
  EXPECT(HIDE(~0ull) / HIDE(0x100000000ull), 0xFFFFFFFF);
  EXPECT(llabs(HIDE(-5000000000ll)), 5000000000);
  EXPECT(max(HIDE(1ull << 63), HIDE(1ull)), 1ull << 63);
  EXPECT(max(HIDE(-5000000000ll), HIDE(1ll)), 1);
  EXPECT(__umul64hi(HIDE(~0ull), HIDE(~0ull)), ~0ull - 1);

  EXPECT(u8(u8(HIDE(200)) + u8(HIDE(100))), 44);
  EXPECT(u16(u16(HIDE(300)) * u16(HIDE(300))), 24464);

  EXPECT(HIDE(-1) < HIDE(1), true);
  EXPECT(HIDE(0xFFFFFFFFu) < HIDE(1u), false);
  EXPECT(HIDE(2) <= HIDE(2) && HIDE(2) >= HIDE(2) && HIDE(3) > HIDE(2), true);
  EXPECT(HIDE(0xFFFFFFFFu) + HIDE(1u) == HIDE(0u), true);  // whatever was carried out of the 32 bits
  EXPECT(HIDE(1ll << 32) != HIDE(0ll), true);
}

__global__ void bits(Records* records) {
  EXPECT((HIDE(0xF0F0u) & HIDE(0xFF00u)) | (HIDE(0x5u) ^ HIDE(0x3u)), 0xF006);
  EXPECT(~HIDE(0xFFu), 0xFFFFFF00);
  EXPECT(HIDE(0x80000001u) << HIDE(4), 0x10);
  EXPECT(HIDE(0x80000000u) >> HIDE(4), 0x08000000);
  EXPECT(HIDE(-256) >> HIDE(4), -16);
  EXPECT(HIDE(1ull << 63) >> HIDE(62), 2);
  EXPECT(HIDE(-(1ll << 40)) >> HIDE(36), -16);
  EXPECT(__funnelshift_r(HIDE(0x89ABCDEFu), HIDE(0x01234567u), HIDE(40)), 0x6789ABCD);
  EXPECT(__funnelshift_l(HIDE(0x89ABCDEFu), HIDE(0x01234567u), HIDE(8)), 0x23456789);
  EXPECT(__byte_perm(HIDE(0x33221100u), HIDE(0x77665544u), HIDE(0x0527)), 0x00552277);
  EXPECT(__popc(HIDE(0x80000101u)), 3);
  EXPECT(__popcll(HIDE(~0ull)), 64);
  EXPECT(__clz(HIDE(0x00010000)), 15);
  EXPECT(__clz(HIDE(0)), 32);
  EXPECT(__brev(HIDE(0x00000006u)), 0x60000000);
  EXPECT(__ffs(HIDE(0x00000600)), 10);
  EXPECT(__ffs(HIDE(0)), 0);

  u32 field;
  asm("bfe.u32 %0, %1, 4, 8;" : "=r"(field) : "r"(HIDE(0x12345F80u)));
  EXPECT(field, 0xF8);
  asm("bfe.s32 %0, %1, 4, 8;" : "=r"(field) : "r"(HIDE(0x12345F80u)));
  EXPECT(field, 0xFFFFFFF8);
  asm("bfi.b32 %0, %1, %2, 8, 12;" : "=r"(field) : "r"(HIDE(0xFFABCu)), "r"(HIDE(0x11111111u)));
  EXPECT(field, 0x111ABC11);
}

__global__ void floats(Records* records) {
  EXPECT(HIDE(1.5f) + HIDE(2.25f), 3.75f);
  EXPECT(HIDE(0x1p24f) + HIDE(1.0f), 0x1p24f);  // a tie goes to the even one
  EXPECT(HIDE(1.5f) - HIDE(2.25f), -0.75f);
  EXPECT(HIDE(1.5f) * HIDE(-2.5f), -3.75f);
  EXPECT(HIDE(1.0f) / HIDE(3.0f), 0x1.555556p-2f);
  EXPECT(fmaf(HIDE(0x1.001p0f), HIDE(0x1.001p0f), HIDE(-0x1.002p0f)), 0x1p-24f);  // rounding the product would lose it
  EXPECT(fminf(HIDE(-1.0f), HIDE(2.0f)), -1.0f);
  EXPECT(fmaxf(HIDE(-1.0f), HIDE(2.0f)), 2.0f);
  EXPECT(fminf(HIDE(NAN), HIDE(2.0f)), 2.0f);
  EXPECT(fmaxf(HIDE(2.0f), HIDE(NAN)), 2.0f);

  EXPECT(HIDE(0.1) + HIDE(0.2), 0.30000000000000004);
  EXPECT(HIDE(1e100) * HIDE(-0x1p10), -1.024e103);
  EXPECT(fma(HIDE(0x1.00000001p0), HIDE(0x1.00000001p0), HIDE(-0x1.00000002p0)), 0x1p-64);
  EXPECT(fmin(HIDE(1e-300), HIDE(2e-300)), 1e-300);
  EXPECT(fmax(HIDE(1e-300), HIDE(2e-300)), 2e-300);
}

// Before Ampere, CUDA's headers make some of these from other instructions.
__global__ void shortFloats(Records* records) {
  EXPECT(__half_as_ushort(__hadd(HALF(0x3E00), HALF(0x4080))), 0x4380);  // 1.5 + 2.25
  EXPECT(__half_as_ushort(__hadd(HALF(0x6800), HALF(0x3C00))), 0x6800);  // 2048 + 1 is a tie
  EXPECT(__half_as_ushort(__hadd(HALF(0x6801), HALF(0x3C00))), 0x6802);  // and so is 2050 + 1
  EXPECT(__half_as_ushort(__hadd(HALF(0x7BFF), HALF(0x7BFF))), 0x7C00);  // too large
  EXPECT(__half_as_ushort(__hmul(HALF(0x0400), HALF(0xB800))), 0x8200);  // the least normal number times -0.5
  EXPECT(u32(bitsOf(__hadd2(PAIR(half2, 0x3C004000u), PAIR(half2, 0x4200C400u)))), 0x4400C000);  // (1, 2) + (3, -4)
  EXPECT(u32(bitsOf(__hmul2(PAIR(half2, 0x3C004000u), PAIR(half2, 0x4200C400u)))), 0x4200C800);

#if __CUDA_ARCH__ >= 800
  EXPECT(__half_as_ushort(__hmin(HALF(0xBC00), HALF(0x3C00))), 0xBC00);
  EXPECT(u32(bitsOf(__hmax2(PAIR(half2, 0x3C004000u), PAIR(half2, 0x4200C400u)))), 0x42004000);
  EXPECT(__bfloat16_as_ushort(__hadd(BRAIN(0x3FC0), BRAIN(0x4010))), 0x4070);  // 1.5 + 2.25
  EXPECT(__bfloat16_as_ushort(__hadd(BRAIN(0x4381), BRAIN(0x3F80))), 0x4382);  // 258 + 1 is a tie
  EXPECT(__bfloat16_as_ushort(__hmax(BRAIN(0xBF80), BRAIN(0x3F80))), 0x3F80);
  EXPECT(u32(bitsOf(__hmul2(PAIR(nv_bfloat162, 0x3F804000u), PAIR(nv_bfloat162, 0x4040C080u)))), 0x4040C100);
  EXPECT(u32(bitsOf(__hmin2(PAIR(nv_bfloat162, 0x3F804000u), PAIR(nv_bfloat162, 0x4040C080u)))), 0x3F80C080);
#endif
}

__global__ void conversions(Records* records) {
  EXPECT(i64(HIDE(-2)), -2);
  EXPECT(u64(HIDE(0xFFFFFFFEu)), 0xFFFFFFFE);
  EXPECT(int(int8_t(HIDE(0x1280))), -128);
  EXPECT(u32(HIDE(0x123456789ull)), 0x23456789);
  EXPECT(float(HIDE(-16777219)), -16777220.0f);
  EXPECT(float(HIDE(0xFFFFFFFFu)), 0x1p32f);
  EXPECT(__float2int_rz(HIDE(-2.9f)), -2);
  EXPECT(__float2int_rz(HIDE(1e20f)), INT32_MAX);
  EXPECT(__float2int_rz(HIDE(-1e20f)), INT32_MIN);
  EXPECT(__float2int_rz(HIDE(NAN)), 0);
  EXPECT(__half2float(HALF(0xC248)), -3.140625f);
  EXPECT(__half2float(HALF(0x0001)), 0x1p-24f);
  EXPECT(__half2float(HALF(0x7C00)), INFINITY);
  EXPECT(__half_as_ushort(__float2half(HIDE(0.1f))), 0x2E66);
  EXPECT(__half_as_ushort(__float2half(HIDE(65519.0f))), 0x7BFF);
  EXPECT(__half_as_ushort(__float2half(HIDE(65520.0f))), 0x7C00);
  EXPECT(__half_as_ushort(__float2half(HIDE(0x1.8p-24f))), 0x0002);
  EXPECT(__bfloat162float(BRAIN(0xC049)), -3.140625f);
  EXPECT(__bfloat16_as_ushort(__float2bfloat16(HIDE(0.1f))), 0x3DCD);
}

__global__ void sharedMemory(Records* records) {
  __shared__ int values[kThreads];
  __shared__ i64 largest;
  extern __shared__ int4 vectors[];
  int thread = threadIdx.x, mirror = kThreads - 1 - thread;
  values[thread] = thread + 1000 * blockIdx.x;
  vectors[thread] = make_int4(thread, 1, 2, -thread);
  if (thread == 0) largest = -1000;
  __syncthreads();
  EXPECT(values[mirror], mirror + 1000 * blockIdx.x);
  int4 vector = vectors[mirror];
  EXPECT(vector.x - vector.y + vector.z * vector.w, -mirror - 1);
  atomicMax(&largest, thread - 50);

  // A sum in which fewer threads work at each step.
  for (int distance = 64; distance > 0; distance /= 2) {
    __syncthreads();
    if (thread < distance && thread + distance < kThreads) values[thread] += values[thread + distance];
  }
  __syncthreads();
  EXPECT(values[0], 4560 + 96000 * blockIdx.x);
  EXPECT(largest, 45);
  EXPECT(__syncthreads_count(thread % 3 == 0), 32);
  EXPECT(__syncthreads_or(thread == 95), 1);
  EXPECT(__syncthreads_or(thread == HIDE(96)), 0);

  // The first warp hands a value to the last at a barrier of their own, and the middle one polls for it.
  volatile int* mailbox = values;
  if (thread == 0) mailbox[1] = 7;
  if (thread / 32 != 1) asm volatile("bar.sync 3, 64;" ::: "memory");
  if (thread == 95) mailbox[2] = -mailbox[1];
  while (thread / 32 == 1 && mailbox[2] >= 0) {}
  if (thread / 32 == 1) EXPECT(mailbox[2], -7);
}

__global__ void warps(Records* records) {
  constexpr u32 all = ~0u;
  int lane = threadIdx.x % 32;
  EXPECT(__ballot_sync(all, lane % 4 == 1), 0x22222222);
  EXPECT(__all_sync(all, lane < HIDE(32)), 1);
  EXPECT(__all_sync(all, lane != 17), 0);
  EXPECT(__any_sync(all, lane == 17), 1);
  EXPECT(__any_sync(all, lane == HIDE(32)), 0);
  EXPECT(__shfl_sync(all, lane * 10, 5), 50);
  EXPECT(__shfl_sync(all, lane, 3, 8), lane / 8 * 8 + 3);
  EXPECT(__shfl_up_sync(all, lane, 2), lane < 2 ? lane : lane - 2);
  EXPECT(__shfl_down_sync(all, lane, 3, 16), lane % 16 > 12 ? lane : lane + 3);
  EXPECT(__shfl_xor_sync(all, lane, 9), lane ^ 9);
  if (lane < 8) EXPECT(__ballot_sync(0xFF, lane & 1), 0xAA);

  // The lanes leave a loop at different times, and must meet again.
  int sum = 0;
  for (int n = 1; n <= HIDE(lane); n++) sum += n;
  __syncwarp();
  EXPECT(__shfl_sync(all, sum, 31 - lane), (31 - lane) * (32 - lane) / 2);
}

__device__ __noinline__ i64 twice(int value) { return 2ll * value; }
__device__ __noinline__ i64 squared(int value) { return i64(value) * value; }

// The index is not known, so the array lies in local memory.
__device__ __noinline__ i64 lookedUp(int value) {
  int table[8];
  for (int n = 0; n < 8; n++) table[n] = value + n;
  return twice(table[value % 8]);
}

__device__ i64 (*functions[])(int) = {twice, squared, lookedUp};

__global__ void calls(Records* records) {
  int thread = threadIdx.x;
  EXPECT(functions[HIDE(1)](100000), 10000000000);
  i64 result = functions[thread % 3](thread);
  if (thread % 3 == 0) EXPECT(result, 2 * thread);
  if (thread % 3 == 1) EXPECT(result, thread * thread);
  if (thread % 3 == 2) EXPECT(result, 2 * (thread + thread % 8));
  EXPECT(twice(-thread), -2 * thread);
  if (records->zero) asm volatile("pmevent 1;");  // unknown to the interpreter, but never reached
}

// These must fail.
__global__ void unknownInstruction(Records* records) { records->zero = bitsOf(__fsqrt_rn(HIDE(2.0f))); }
__global__ void unknownRounding(Records* records) { records->zero = bitsOf(__fadd_rz(HIDE(2.0f), 0.1f)); }
__global__ void unknownRegister(Records* records) { records->zero = clock64(); }
__global__ void pastTheEnd(Records* records) { records[1].of[100][0].got = 1; }
__global__ void misaligned(Records* records) { *(u32*)((char*)records + HIDE(2)) = 1; }

__global__ void mismatchedBarriers(Records*) {
  asm volatile("bar.sync %0, 96;" : : "r"(threadIdx.x / 32));
}

#define KERNEL(name) {#name, name}

const struct {
  const char* name;
  void (*function)(Records*);
} kernels[] = {
    KERNEL(integers), KERNEL(bits), KERNEL(floats), KERNEL(shortFloats), KERNEL(conversions), KERNEL(sharedMemory),
    KERNEL(warps), KERNEL(calls), KERNEL(unknownInstruction), KERNEL(unknownRounding), KERNEL(unknownRegister),
    KERNEL(pastTheEnd), KERNEL(misaligned), KERNEL(mismatchedBarriers),
};

// report tells whether every thread that reached a line got it right.
bool report(int line, const Record* threads) {
  bool reached = false;
  for (int thread = 0; thread < kBlocks * kThreads; thread++) {
    const Record& one = threads[thread];
    reached |= one.reached;
    if (one.got == one.wanted) continue;
    printf("wrong: line %d, thread %d: %#llx, not %#llx\n", line, thread, one.got, one.wanted);
    return false;
  }
  if (reached) printf("right: line %d\n", line);
  return true;
}

int main(int argc, char** argv) {
  static Records onHost;
  Records* onDevice;
  cudaMalloc(&onDevice, sizeof onHost);
  cudaMemset(onDevice, 0, sizeof onHost);
  for (const auto& kernel : kernels) {
    if (argc == 2 && strcmp(argv[1], kernel.name) == 0) kernel.function<<<kBlocks, kThreads, kThreads * sizeof(int4)>>>(onDevice);
  }
  cudaMemcpy(&onHost, onDevice, sizeof onHost, cudaMemcpyDeviceToHost);
  if (cudaError_t error = cudaGetLastError()) {
    printf("failed: %s\n", cudaGetErrorString(error));
    return 1;
  }
  bool allRight = true;
  for (int line = 0; line < kLines; line++) allRight &= report(line, onHost.of[line]);
  return allRight ? 0 : 1;
}
