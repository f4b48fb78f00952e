// A stand-in for NCCL, whose ranks really exchange their data, through a file that they all map.
// FAULT makes rank 1 misbehave: "wrong sum", "wrong tree", "wrong FP8", "no gather", "fail", "crash", "exit" or "hang".
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kSlot = 1 << 20, kMaxRanks = 4, kInvalidUsage = 5 };

typedef struct { char path[128]; } Id;

static struct {
  _Atomic int arrived;
  char place[kMaxRanks][256];
  char slot[kMaxRanks][kSlot];
} *shared;

static int rank, ranks, barriers;
static const int sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

int currentDevice(void);

static const char* variable(const char* name) { return getenv(name) ? getenv(name) : ""; }
static int fault(const char* name) { return rank == 1 && strcmp(variable("FAULT"), name) == 0; }

static void barrier(void) {
  barriers++;
  for (shared->arrived++; shared->arrived < barriers * ranks;) usleep(100);
}

static void share(const void* data, size_t size) {
  barrier();
  memcpy(shared->slot[rank], data, size);
  barrier();
}

// The short floats are given by the bits of their exponent and mantissa. Only whole numbers occur, so nothing is rounded.
static const struct { int exponent, mantissa; } shortFloats[12] = {[6] = {5, 10}, [9] = {8, 7}, [10] = {4, 3}, [11] = {5, 2}};

static long load(const char* from, int type) {
  int e = shortFloats[type].exponent, m = shortFloats[type].mantissa;
  if (e == 0) return type == 1 ? *(uint8_t*)from : type == 2 ? *(int32_t*)from : type == 4 ? *(int64_t*)from : type == 7 ? *(float*)from : *(double*)from;
  long bits = sizes[type] == 1 ? *(uint8_t*)from : *(uint16_t*)from, power = (bits >> m & (1 << e) - 1) - ((1 << e - 1) - 1);
  return bits == 0 ? 0 : (bits >> e + m ? -1 : 1) * ((bits & (1 << m) - 1 | 1 << m) << power >> m);
}

static void store(char* to, long value, int type) {
  int e = shortFloats[type].exponent, m = shortFloats[type].mantissa;
  if (e != 0 && value != 0) {
    long power = 63 - __builtin_clzl(labs(value));
    value = (long)(value < 0) << e + m | power + (1 << e - 1) - 1 << m | (labs(value) << m >> power) - (1 << m);
  }
  if (type == 7) *(float*)to = value;
  else if (type == 8) *(double*)to = value;
  else memcpy(to, &value, sizes[type]);
}

enum { kSum, kProduct, kMaximum, kMinimum, kAverage, kPreMultiplied };
static long multiplier;

static void reduce(char* to, size_t start, size_t count, int type, int op) {
  if (fault("wrong tree") && strcmp(variable("NCCL_ALGO"), "Tree") == 0 || fault("wrong FP8") && type == 11) return;
  for (size_t i = 0; i < count; i++) {
    long all = load(shared->slot[0] + (start + i) * sizes[type], type);
    for (int r = 1; r < ranks; r++) {
      long next = load(shared->slot[r] + (start + i) * sizes[type], type);
      all = op == kProduct ? all * next : op == kMaximum ? (next > all ? next : all) : op == kMinimum ? (next < all ? next : all) : all + next;
    }
    store(to + i * sizes[type], op == kAverage ? all / ranks : op == kPreMultiplied ? all * multiplier : all, type);
  }
}

int ncclRedOpCreatePreMulSum(int* op, char* scalar, int type, int residence, void* comm) {
  *op = kPreMultiplied, multiplier = load(scalar, type) + (*variable("WRONG_MULTIPLIER") != 0);
  return 0;
}

int ncclRedOpDestroy(int op, void* comm) { return 0; }

int ncclGetVersion(int* version) { if (*variable("NEVER_LOADS")) pause(); *version = *variable("VERSION") ? atoi(variable("VERSION")) : 22907; return 0; }
const char* ncclGetErrorString(int result) { return result == kInvalidUsage ? "invalid usage" : "unhandled cuda error"; }
int ncclGetUniqueId(Id* id) { snprintf(id->path, sizeof id->path, "shared-%d", getpid()); return 0; }
int ncclCommDestroy(void* comm) { return 0; }

int ncclCommInitRank(void** comm, int count, Id id, int own) {
  rank = own, ranks = count;
  printf("host:1:1 [0] NCCL INFO rank %d of %d starts, with MNNVL %s\n", rank, ranks, variable("NCCL_MNNVL_ENABLE"));
  printf("host:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via %s\n", *variable("NCCL_P2P_DISABLE") ? "SHM/direct/direct" : "P2P/IPC");
  fflush(stdout);
  int file = openat(open(getenv("SHARED"), O_RDONLY), id.path, O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, sizeof *shared) != 0) return 1;
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  // As in NCCL, the MIG instances of a GPU count as the same GPU.
  snprintf(shared->place[rank], 256, "%s%s %d", variable("NCCL_HOSTID"), variable("SLURMD_NODENAME"), currentDevice());
  barrier();
  for (int r = 0; r < rank; r++) {
    if (strcmp(shared->place[r], shared->place[rank]) == 0) return kInvalidUsage;
  }
  return 0;
}

int ncclAllReduce(const void* in, void* out, size_t count, int type, int op, void* comm, void* stream) {
  if (fault("crash")) abort();
  if (fault("exit")) _exit(0);
  if (fault("hang")) pause();
  if (fault("fail")) {
    printf("host:1:1 [0] enqueue.cc:100 NCCL WARN Cuda failure 'no kernel image is available for execution on the device'\n");
    return 1;
  }
  share(in, count * sizes[type]);
  reduce(out, 0, count, type, op);
  if (fault("wrong sum") && type == 7 && count > 1000) ((float*)out)[1000] += 1;
  return 0;
}

int ncclReduce(const void* in, void* out, size_t count, int type, int op, int root, void* comm, void* stream) {
  share(in, count * sizes[type]);
  if (rank == root) reduce(out, 0, count, type, op);
  return 0;
}

int ncclReduceScatter(const void* in, void* out, size_t count, int type, int op, void* comm, void* stream) {
  share(in, count * ranks * sizes[type]);
  reduce(out, rank * count, count, type, op);
  return 0;
}

int ncclAllGather(const void* in, void* out, size_t count, int type, void* comm, void* stream) {
  size_t size = count * sizes[type];
  share(in, size);
  for (int r = 0; r < ranks && !fault("no gather"); r++) memcpy((char*)out + r * size, shared->slot[r], size);
  return 0;
}

int ncclBroadcast(const void* in, void* out, size_t count, int type, int root, void* comm, void* stream) {
  share(in, count * sizes[type]);
  memcpy(out, shared->slot[root], count * sizes[type]);
  return 0;
}

int ncclGroupStart(void) { return 0; }
int ncclGroupEnd(void) { return 0; }

int ncclSend(const void* in, size_t count, int type, int peer, void* comm, void* stream) {
  share(in, count * sizes[type]);
  return peer == (rank + 1) % ranks ? 0 : kInvalidUsage;
}

int ncclRecv(void* out, size_t count, int type, int peer, void* comm, void* stream) {
  memcpy(out, shared->slot[peer], count * sizes[type]);
  return 0;
}
