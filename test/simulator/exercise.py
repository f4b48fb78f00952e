"""exercise.py LIBRARY SCENARIO RANKS: runs collectives on floats, in one process for each rank, and checks every value.

    collectives   five collectives at three sizes
    graph         captures a large group in a CUDA graph, which is when NCCL takes memory from its pool
    handshake     after such a graph is destroyed, each rank starts its all-reduce only when the rank before it has
                  returned from its own call

Each scenario ends by checking that NCCL gave back the memory that it had from cudaMalloc and from its pool. It needs the
ring's kernels for sums of f32, and those for send and receive.
"""

import array
import ctypes
import os
import signal
import sys
import traceback
from ctypes import byref, c_size_t, c_void_p

FLOAT32, SUM = 7, 0  # NCCL's codes
NON_BLOCKING, GLOBAL_CAPTURE = 1, 0  # CUDA's
FLOAT_SIZE = 4

# NCCL chooses its protocol by the size. The odd counts leave a remainder however the work is divided.
COUNTS = [1, 1001, 300007]
PERIOD = 1009  # of the values in a buffer; a prime, so that a misplaced chunk is seen

# The simulator ends a kernel that hangs. This ends a rank that hangs anywhere else.
SECONDS_FOR_A_RANK = 600


class Failure(Exception):
    """A call has failed, or a result is wrong."""


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_ubyte * 128)]


class Library:
    """A library whose functions raise a Failure when they return an error."""

    def __init__(self, path):
        self.library = ctypes.CDLL(path)

    def __getattr__(self, name):
        def call(*args):
            result = getattr(self.library, name)(*args)
            if result != 0:
                raise Failure(f"{name}: {self.describe(result).decode()}")

        return call


class Driver(Library):
    def describe(self, result):
        text = ctypes.c_char_p()
        self.library.cuGetErrorString(result, byref(text))
        return text.value


class Nccl(Library):
    def describe(self, result):
        self.library.ncclGetErrorString.restype = ctypes.c_char_p
        return self.library.ncclGetErrorString(result)


def made_by(function, *args, kind=c_void_p):
    """Returns what a function writes through its first argument."""
    result = kind()
    function(byref(result), *args)
    return result


def repeated(period, count):
    return (array.array("f", period) * (count // PERIOD + 1))[:count]


def input_of(rank, count):
    """Returns what a rank contributes. Sums of these are exact in any order."""
    return repeated([i * (rank + 3) % PERIOD + (rank + 1) / 4 for i in range(PERIOD)], count)


class Rank:
    """One member of the communicator. Each rank reads from its own pipe, and may write to any."""

    def __init__(self, library, rank, pipes):
        self.rank, self.ranks, self.pipes = rank, len(pipes), pipes
        self.following, self.preceding = (rank + 1) % self.ranks, (rank - 1) % self.ranks
        self.cuda, self.nccl = Driver("libcuda.so.1"), Nccl(library)
        self.cuda.cuInit(0)
        device = rank % made_by(self.cuda.cuDeviceGetCount, kind=ctypes.c_int).value
        self.cuda.cuCtxSetCurrent(made_by(self.cuda.cuDevicePrimaryCtxRetain, device))
        self.stream = made_by(self.cuda.cuStreamCreate, NON_BLOCKING)
        self.comm = made_by(self.nccl.ncclCommInitRank, self.ranks, self.shared_id(), rank)
        values = input_of(rank, max(COUNTS) * self.ranks).tobytes()
        self.input = made_by(self.cuda.cuMemAlloc_v2, c_size_t(len(values)))
        self.output = made_by(self.cuda.cuMemAlloc_v2, c_size_t(len(values)))
        self.cuda.cuMemcpyHtoD_v2(self.input, values, c_size_t(len(values)))

    def tell(self, rank, message):
        os.write(self.pipes[rank][1], message)

    def listen(self, size):
        return os.read(self.pipes[self.rank][0], size)

    def shared_id(self):
        if self.rank == 0:
            made = made_by(self.nccl.ncclGetUniqueId, kind=UniqueId)
            for rank in range(self.ranks):
                self.tell(rank, bytes(made))
        return UniqueId.from_buffer_copy(self.listen(ctypes.sizeof(UniqueId)))

    def close(self):
        self.nccl.ncclCommDestroy(self.comm)
        self.cuda.cuStreamDestroy_v2(self.stream)
        self.cuda.cuMemFree_v2(self.input)
        self.cuda.cuMemFree_v2(self.output)
        free, total = c_size_t(), c_size_t()
        self.cuda.cuMemGetInfo_v2(byref(free), byref(total))
        if free.value != total.value:
            raise Failure(f"{total.value - free.value} bytes of the device's memory were never freed")

    def total(self, count):
        inputs = [input_of(rank, PERIOD) for rank in range(self.ranks)]
        return repeated([sum(values[i] for values in inputs) for i in range(PERIOD)], count)

    def check(self, name, right, start, *args):
        """Calls start with the arguments, and compares the output with what is right."""
        size = c_size_t(FLOAT_SIZE * len(right))
        self.cuda.cuMemsetD8_v2(self.output, 0xFF, size)
        self.cuda.cuCtxSynchronize()
        start(*args)
        self.cuda.cuStreamSynchronize(self.stream)
        result = ctypes.create_string_buffer(size.value)
        self.cuda.cuMemcpyDtoH_v2(result, self.output, size)
        got = array.array("f", result.raw)
        if got != right:
            at = next(i for i in range(len(right)) if got[i] != right[i])
            raise Failure(f"wrong {name} of {len(right)}: index {at} is {got[at]}, not {right[at]}")
        if self.rank == 0:
            print(f"right: {name} of {len(right)}", flush=True)

    def start(self, function, count, *more, first=0):
        """Starts a collective on the values from an index on."""
        source, target = (c_void_p(buffer.value + FLOAT_SIZE * first) for buffer in (self.input, self.output))
        function(source, target, c_size_t(count), FLOAT32, *more, self.comm, self.stream)

    def send_round_ring(self, count):
        self.nccl.ncclGroupStart()
        self.nccl.ncclSend(self.input, c_size_t(count), FLOAT32, self.following, self.comm, self.stream)
        self.nccl.ncclRecv(self.output, c_size_t(count), FLOAT32, self.preceding, self.comm, self.stream)
        self.nccl.ncclGroupEnd()

    def run_graph(self, parts=60, count=16):
        """Captures, runs and destroys a graph whose work is too long to fit in a kernel's arguments."""
        self.cuda.cuStreamBeginCapture_v2(self.stream, GLOBAL_CAPTURE)
        self.nccl.ncclGroupStart()
        for part in range(parts):
            self.start(self.nccl.ncclAllReduce, count, SUM, first=part * count)
        self.nccl.ncclGroupEnd()
        graph = c_void_p()
        self.cuda.cuStreamEndCapture(self.stream, byref(graph))
        executable = made_by(self.cuda.cuGraphInstantiateWithFlags, graph, c_size_t(0))
        for _ in range(2):
            self.check("graph", self.total(parts * count), self.cuda.cuGraphLaunch, executable, self.stream)
        self.cuda.cuGraphExecDestroy(executable)
        self.cuda.cuGraphDestroy(graph)

    def all_reduce_in_turn(self, count):
        if self.rank > 0:
            self.listen(1)
        self.start(self.nccl.ncclAllReduce, count, SUM)
        if self.following > 0:
            self.tell(self.following, b".")

    def collectives(self):
        nccl, root = self.nccl, self.ranks - 1
        for count in COUNTS:
            gathered = array.array("f", b"".join(input_of(rank, count).tobytes() for rank in range(self.ranks)))
            share = self.total(count * self.ranks)[self.rank * count :][:count]
            self.check("all-reduce", self.total(count), self.start, nccl.ncclAllReduce, count, SUM)
            self.check("all-gather", gathered, self.start, nccl.ncclAllGather, count)
            self.check("reduce-scatter", share, self.start, nccl.ncclReduceScatter, count, SUM)
            self.check("broadcast", input_of(root, count), self.start, nccl.ncclBroadcast, count, root)
            self.check("send/receive", input_of(self.preceding, count), self.send_round_ring, count)

    def graph(self):
        self.run_graph()
        for _ in range(40):  # NCCL frees a graph's memory during some later call
            self.send_round_ring(1)
            # Once the graph is freed, NCCL 2.29.7 no longer waits for the host calls of earlier sends. With many queued, some runs
            # over sockets then hang, even with real pools.
            self.cuda.cuStreamSynchronize(self.stream)
        self.check("send/receive after the graph", input_of(self.preceding, 5), self.send_round_ring, 5)

    def handshake(self):
        self.run_graph()
        for _ in range(15):
            self.check("all-reduce after a handshake", self.total(5), self.all_reduce_in_turn, 5)


SCENARIOS = {"collectives": Rank.collectives, "graph": Rank.graph, "handshake": Rank.handshake}


def be_rank(library, scenario, rank, pipes):
    """Is the whole life of a child process."""
    signal.alarm(SECONDS_FOR_A_RANK)
    os.environ["RANK"] = str(rank)
    os.environ.setdefault("NCCL_ALGO", "Ring")  # NCCL might choose a kernel that was not built
    status = 1
    try:
        member = Rank(library, rank, pipes)
        scenario(member)
        member.close()
        status = 0
    except Failure as failure:
        print(f"rank {rank}: {failure}", flush=True)
    except BaseException:
        traceback.print_exc()
        raise
    finally:
        # NCCL's log is in the C library's buffer. After a failure its threads could keep an orderly exit waiting.
        ctypes.CDLL(None).fflush(None)
        os._exit(status)


def main(library, name, ranks):
    scenario = SCENARIOS[name]
    pipes = [os.pipe() for _ in range(int(ranks))]
    running = {}
    for rank in range(len(pipes)):
        child = os.fork()
        if child == 0:
            be_rank(library, scenario, rank, pipes)
        running[child] = rank
    while running:
        child, status = os.wait()
        rank = running.pop(child)
        if status != 0:
            for other in running:  # they would wait for it
                os.kill(other, signal.SIGKILL)
                os.waitpid(other, 0)
            how = signal.Signals(os.WTERMSIG(status)).name if os.WIFSIGNALED(status) else "an error"
            sys.exit(f"failed: rank {rank} ended with {how}")
    print("passed")


if __name__ == "__main__":
    main(*sys.argv[1:])
