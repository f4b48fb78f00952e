"""One member of a communicator, and the checks that it can run."""

import contextlib
import ctypes
import os
import time
from typing import Callable, Iterator, NamedTuple

from libraries import Driver, Failure, Nccl, UniqueId
from values import MULTIPLIER, PREMULTIPLIED, SUM, TYPES, DataType, Operation, contribution

NON_BLOCKING, GLOBAL_CAPTURE = 1, 0  # CUDA's codes
SCALAR_ON_HOST = 1  # NCCL's
FLOAT32 = TYPES["float32"]

# A graph of so many operations has more work than fits in a kernel's arguments, so NCCL takes memory from its pool.
GRAPH_PARTS, GRAPH_COUNT = 96, 16


class Case(NamedTuple):
    collective: str
    operation: Operation
    kind: DataType
    values: int  # for each rank

    def __str__(self) -> str:
        operation = "" if self.operation == SUM else " ({})".format(self.operation.name)
        return "{}{} of {} values of {}".format(self.collective, operation, self.values, self.kind.name)


class Member:
    def __init__(self, nccl: Nccl, id_file: str, rank: int, ranks: int, device: int, size: int) -> None:
        self.nccl, self.cuda, self.rank, self.ranks, self.size = nccl, Driver(), rank, ranks, size
        self.root, self.after, self.before = ranks - 1, (rank + 1) % ranks, (rank - 1) % ranks
        self.cuda.call("cuInit", 0)
        context = self.cuda.handle("cuDevicePrimaryCtxRetain", self.cuda.number("cuDeviceGet", device))
        self.cuda.call("cuCtxSetCurrent", context)
        self.stream = self.cuda.handle("cuStreamCreate", NON_BLOCKING)
        self.input = self.cuda.handle("cuMemAlloc_v2", ctypes.c_size_t(size))
        self.output = self.cuda.handle("cuMemAlloc_v2", ctypes.c_size_t(size))
        self.comm = ctypes.c_void_p()
        nccl.call("ncclCommInitRank", ctypes.byref(self.comm), ranks, self.shared_id(id_file), rank)

    def shared_id(self, path: str) -> UniqueId:
        if self.rank == 0:
            made = UniqueId()
            self.nccl.call("ncclGetUniqueId", ctypes.byref(made))
            with open(path + ".part", "wb") as part:
                part.write(bytes(made))
            os.rename(path + ".part", path)
        while not os.path.exists(path):
            time.sleep(0.01)
        with open(path, "rb") as file:
            return UniqueId.from_buffer_copy(file.read())

    def shares(self, collective: str) -> int:
        """Returns into how many parts a collective divides its buffer."""
        return self.ranks if collective in ("all-gather", "reduce-scatter") else 1

    def traffic(self, collective: str) -> float:
        """Returns the factor by which NVIDIA's nccl-tests turn the rate of the whole buffer into the bus bandwidth."""
        others = (self.ranks - 1) / self.ranks
        return {"all-reduce": 2 * others, "all-gather": others, "reduce-scatter": others}.get(collective, 1 if others else 0)

    def input_of(self, rank: int, case: Case, count: int) -> bytes:
        return case.kind.pack(lambda index: contribution(case.operation, case.kind, rank, self.ranks, index), 0, count)

    def right(self, case: Case) -> bytes:
        """Returns what this rank's output must start with."""
        if case.collective == "all-gather":
            return b"".join(self.input_of(rank, case, case.values) for rank in range(self.ranks))
        if case.collective in ("broadcast", "send/receive"):
            return self.input_of(self.root if case.collective == "broadcast" else self.before, case, case.values)
        if case.collective == "reduce" and self.rank != self.root:
            return b""

        def combined(index: int) -> int:
            return case.operation.combine([contribution(case.operation, case.kind, rank, self.ranks, index) for rank in range(self.ranks)])

        return case.kind.pack(combined, self.rank * case.values if case.collective == "reduce-scatter" else 0, case.values)

    def start(self, case: Case, operation: int, first: int = 0) -> None:
        """Starts a collective on the values from an index on."""
        source, target = (ctypes.c_void_p((buffer.value or 0) + first * case.kind.size) for buffer in (self.input, self.output))
        what, where = (ctypes.c_size_t(case.values), case.kind.code), (self.comm, self.stream)
        if case.collective == "send/receive":
            self.nccl.call("ncclGroupStart")
            self.nccl.call("ncclSend", source, *what, self.after, *where)
            self.nccl.call("ncclRecv", target, *what, self.before, *where)
            self.nccl.call("ncclGroupEnd")
            return
        function, more = {
            "all-reduce": ("ncclAllReduce", [operation]), "reduce-scatter": ("ncclReduceScatter", [operation]),
            "reduce": ("ncclReduce", [operation, self.root]), "all-gather": ("ncclAllGather", []), "broadcast": ("ncclBroadcast", [self.root]),
        }[case.collective]
        self.nccl.call(function, source, target, *what, *more, *where)

    @contextlib.contextmanager
    def code_of(self, case: Case) -> Iterator[int]:
        if case.operation != PREMULTIPLIED:
            yield case.operation.code
            return
        made = ctypes.c_int()
        self.nccl.call("ncclRedOpCreatePreMulSum", ctypes.byref(made), case.kind.encode(MULTIPLIER), case.kind.code, SCALAR_ON_HOST, self.comm)
        yield made.value
        self.nccl.call("ncclRedOpDestroy", made, self.comm)

    def wait(self) -> None:
        self.cuda.call("cuStreamSynchronize", self.stream)

    def compare(self, case: Case, run: Callable[[], None]) -> None:
        """Fills the buffers, calls run, and checks every value of the result."""
        own, right = self.input_of(self.rank, case, case.values * self.shares(case.collective)), self.right(case)
        self.cuda.call("cuMemcpyHtoD_v2", self.input, own, ctypes.c_size_t(len(own)))
        self.cuda.call("cuMemsetD8_v2", self.output, 0xFF, ctypes.c_size_t(len(own)))
        self.cuda.call("cuCtxSynchronize")
        run()
        self.wait()
        if not right:
            return
        result = ctypes.create_string_buffer(len(right))
        self.cuda.call("cuMemcpyDtoH_v2", result, self.output, ctypes.c_size_t(len(right)))
        got = result.raw
        if got != right:
            at = next(i for i in range(len(right)) if got[i] != right[i]) // case.kind.size
            element = slice(at * case.kind.size, (at + 1) * case.kind.size)
            raise Failure("wrong result for the {}: index {} is {}, not {}".format(
                case, at, case.kind.show(got[element]), case.kind.show(right[element])))

    def check(self, case: Case) -> None:
        with self.code_of(case) as operation:
            self.compare(case, lambda: self.start(case, operation))

    def bandwidth(self, collective: str, runs: int) -> float:
        """Checks a collective on the whole buffer, and returns its bus bandwidth in GB/s."""
        case, seconds = Case(collective, SUM, FLOAT32, self.size // FLOAT32.size // self.shares(collective)), 0.0

        def timed() -> None:
            nonlocal seconds
            self.start(case, SUM.code)  # this run brings the ranks into step
            self.wait()
            began = time.perf_counter()
            for _ in range(runs):
                self.start(case, SUM.code)
            self.wait()
            seconds = (time.perf_counter() - began) / runs

        self.compare(case, timed)
        return self.size / seconds * self.traffic(collective) / 1e9

    def check_graph(self, collective: str, runs: int) -> None:
        """Captures a large group in a CUDA graph, checks some runs of it, and destroys it."""
        part = Case(collective, SUM, FLOAT32, GRAPH_COUNT)
        whole = part._replace(values=GRAPH_PARTS * GRAPH_COUNT)

        def group() -> None:
            self.nccl.call("ncclGroupStart")
            for first in range(0, whole.values, part.values):
                self.start(part, SUM.code, first)
            self.nccl.call("ncclGroupEnd")

        self.compare(whole, group)  # the ranks connect in their first call, which is better done outside a capture
        graph = ctypes.c_void_p()
        self.cuda.call("cuStreamBeginCapture_v2", self.stream, GLOBAL_CAPTURE)
        group()
        self.cuda.call("cuStreamEndCapture", self.stream, ctypes.byref(graph))
        executable = self.cuda.handle("cuGraphInstantiateWithFlags", graph, ctypes.c_ulonglong(0))
        for _ in range(runs):
            self.compare(whole, lambda: self.cuda.call("cuGraphLaunch", executable, self.stream))
        self.cuda.call("cuGraphExecDestroy", executable)
        self.cuda.call("cuGraphDestroy", graph)
