// A stand-in for NCCL, whose ranks really exchange their data, through a file that they all map.
// FAULT makes rank 1 misbehave: "wrong sum", "no gather", "fail", "crash" or "hang".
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
static const int sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};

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

// The two 16-bit types are added as float32. Only whole numbers occur, so no rounding is needed.
static float widen(uint16_t bits, int type) {
  union { uint32_t bits; float value; } x = {type == 9 ? (uint32_t)bits << 16 : bits ? (bits << 13) + (112u << 23) : 0};
  return x.value;
}

static uint16_t narrow(float value, int type) {
  union { float value; uint32_t bits; } x = {value};
  return type == 9 ? x.bits >> 16 : x.bits ? (x.bits - (112u << 23)) >> 13 : 0;
}

#define ADD(T) for (size_t i = 0; i < count; i++) ((T*)to)[i] += ((const T*)from)[i]

static void sum(void* to, size_t start, size_t count, int type) {
  memset(to, 0, count * sizes[type]);
  for (int r = 0; r < ranks; r++) {
    const void* from = shared->slot[r] + start * sizes[type];
    if (type == 1) ADD(uint8_t);
    else if (type == 2) ADD(int32_t);
    else if (type == 7) ADD(float);
    else if (type == 8) ADD(double);
    else for (size_t i = 0; i < count; i++) {
      ((uint16_t*)to)[i] = narrow(widen(((uint16_t*)to)[i], type) + widen(((const uint16_t*)from)[i], type), type);
    }
  }
}

int ncclGetVersion(int* version) { *version = 22907; return 0; }
const char* ncclGetErrorString(int result) { return result == kInvalidUsage ? "invalid usage" : "unhandled cuda error"; }
int ncclGetUniqueId(Id* id) { snprintf(id->path, sizeof id->path, "shared-%d", getpid()); return 0; }
int ncclCommDestroy(void* comm) { return 0; }

int ncclCommInitRank(void** comm, int count, Id id, int own) {
  rank = own, ranks = count;
  printf("host:1:1 [0] NCCL INFO rank %d of %d starts\n", rank, ranks);
  fflush(stdout);
  int file = openat(open(getenv("SHARED"), O_RDONLY), id.path, O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, sizeof *shared) != 0) return 1;
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  // As in NCCL, the MIG instances of a GPU count as the same GPU.
  snprintf(shared->place[rank], 256, "%s %d", variable("NCCL_HOSTID"), currentDevice());
  barrier();
  for (int r = 0; r < rank; r++) {
    if (strcmp(shared->place[r], shared->place[rank]) == 0) return kInvalidUsage;
  }
  return 0;
}

int ncclAllReduce(const void* in, void* out, size_t count, int type, int op, void* comm, void* stream) {
  if (fault("crash")) abort();
  if (fault("hang")) pause();
  if (fault("fail")) {
    printf("host:1:1 [0] enqueue.cc:100 NCCL WARN Cuda failure 'no kernel image is available for execution on the device'\n");
    return 1;
  }
  share(in, count * sizes[type]);
  sum(out, 0, count, type);
  if (fault("wrong sum") && type == 7 && count > 1000) ((float*)out)[1000] += 1;
  return 0;
}

int ncclReduceScatter(const void* in, void* out, size_t count, int type, int op, void* comm, void* stream) {
  share(in, count * ranks * sizes[type]);
  sum(out, rank * count, count, type);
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

#ifndef BEFORE_SEND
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
#endif
