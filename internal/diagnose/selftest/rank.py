"""One process of ncclbuild's self-test.

    rank.py LIBRARY FOLDER load                 loads the library
    rank.py LIBRARY FOLDER survey               also looks for GPUs
    rank.py LIBRARY FOLDER RANK RANKS DEVICE BYTES
                                                runs every collective as one rank, on buffers of up to that size

It needs only the driver and the library, so it can test an NCCL from anywhere. It appends its reports to a file in
FOLDER, one JSON object on each line, because NCCL writes its own log to the standard output. It runs on Python 3.6.
"""

import ctypes
import json
import os
import struct
import sys
import time
from typing import Callable, List, NamedTuple, Union

DataType = NamedTuple("DataType", [("name", str), ("code", int), ("size", int), ("form", str)])
FLOAT32 = DataType("float32", 7, 4, "f")
BFLOAT16 = DataType("bfloat16", 9, 2, "f")
TYPES = [DataType("uint8", 1, 1, "B"), DataType("int32", 2, 4, "i"), DataType("float16", 6, 2, "e"), FLOAT32,
         DataType("float64", 8, 8, "d")]

# NCCL chooses its protocol by the size. The odd counts leave a remainder however the work is divided.
COUNTS = [1, 1001, 1000003]
TIMED_RUNS = 5
PERIOD = 251  # of the values in a buffer; a prime, so that a misplaced chunk is seen
SUM = 0

CUDA_ERROR_NO_DEVICE = 100
ATTRIBUTE_COMPUTE_MODE = 20


class Failure(Exception):
    """The test has failed, for the reason in the message."""


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_ubyte * 128)]


class Driver:
    """The CUDA driver."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")

    def call(self, name: str, *args: object) -> None:
        result = getattr(self.library, name)(*args)
        if result != 0:
            text = ctypes.c_char_p()
            self.library.cuGetErrorString(result, ctypes.byref(text))
            raise Failure("{}: {}".format(name, (text.value or b"CUDA error %d" % result).decode()))

    def number(self, name: str, *args: object) -> int:
        value = ctypes.c_int()
        self.call(name, ctypes.byref(value), *args)
        return value.value

    def handle(self, name: str, *args: object) -> ctypes.c_void_p:
        value = ctypes.c_void_p()
        self.call(name, ctypes.byref(value), *args)
        return value


class Nccl:
    """The library under test."""

    def __init__(self, path: str) -> None:
        try:
            self.library = ctypes.CDLL(path, os.RTLD_NOW)
        except OSError as error:
            raise Failure("dlopen: {}".format(error))
        version = ctypes.c_int()
        self.call("ncclGetVersion", ctypes.byref(version))
        self.version = version.value

    def has(self, name: str) -> bool:
        return hasattr(self.library, name)

    def call(self, name: str, *args: object) -> None:
        if not self.has(name):
            raise Failure("the library lacks " + name)
        result = getattr(self.library, name)(*args)
        if result != 0:
            self.library.ncclGetErrorString.restype = ctypes.c_char_p
            raise Failure("{}: {}".format(name, self.library.ncclGetErrorString(result).decode()))


def value(rank: int, index: int) -> int:
    """Returns what a rank contributes. It is so small that a sum over 32 ranks is exact in every type."""
    i = index % PERIOD
    return (i * (2 * rank + 1) + i // 8 + rank) % 8


def pack(kind: DataType, element: Callable[[int], int], start: int, count: int) -> bytes:
    period = b"".join(struct.pack("<" + kind.form, element(start + i))[-kind.size:] for i in range(PERIOD))
    return (period * (count // PERIOD + 1))[:count * kind.size]


# A collective has a function that starts it, and one that gives this rank's right result. Both take the type, and the
# count for each rank. Of a buffer that is "divided", each rank has a share. Traffic is the factor by which NVIDIA's
# nccl-tests turn the rate of the whole buffer into the bus bandwidth.
Collective = NamedTuple("Collective", [("name", str), ("needs", str), ("start", Callable[[DataType, int], None]),
                                       ("right", Callable[[DataType, int], bytes]), ("divided", bool), ("traffic", float)])


class Rank:
    """One member of a communicator."""

    def __init__(self, nccl: Nccl, folder: str, rank: int, ranks: int, device: int, size: int) -> None:
        self.nccl, self.cuda, self.rank, self.ranks, self.size = nccl, Driver(), rank, ranks, size
        self.cuda.call("cuInit", 0)
        context = self.cuda.handle("cuDevicePrimaryCtxRetain", self.cuda.number("cuDeviceGet", device))
        self.cuda.call("cuCtxSetCurrent", context)
        self.stream = self.cuda.handle("cuStreamCreate", 0)
        self.input = self.cuda.handle("cuMemAlloc_v2", ctypes.c_size_t(size))
        self.output = self.cuda.handle("cuMemAlloc_v2", ctypes.c_size_t(size))
        self.comm = ctypes.c_void_p()
        nccl.call("ncclCommInitRank", ctypes.byref(self.comm), ranks, self.shared_id(folder + "/id"), rank)

    def shared_id(self, path: str) -> UniqueId:
        if self.rank == 0:
            made = UniqueId()
            self.nccl.call("ncclGetUniqueId", ctypes.byref(made))
            with open(path + ".part", "wb") as file:
                file.write(bytes(made))
            os.rename(path + ".part", path)
        while not os.path.exists(path):
            time.sleep(0.01)
        with open(path, "rb") as file:
            return UniqueId.from_buffer_copy(file.read())

    def starter(self, function: str, *more: int) -> Callable[[DataType, int], None]:
        def start(kind: DataType, count: int) -> None:
            self.nccl.call(function, self.input, self.output, ctypes.c_size_t(count), kind.code, *more, self.comm, self.stream)
        return start

    def send_round_ring(self, kind: DataType, count: int) -> None:
        size, after, before = ctypes.c_size_t(count), (self.rank + 1) % self.ranks, (self.rank - 1) % self.ranks
        self.nccl.call("ncclGroupStart")
        self.nccl.call("ncclSend", self.input, size, kind.code, after, self.comm, self.stream)
        self.nccl.call("ncclRecv", self.output, size, kind.code, before, self.comm, self.stream)
        self.nccl.call("ncclGroupEnd")

    def collectives(self) -> List[Collective]:
        everyone, root, others = range(self.ranks), self.ranks - 1, (self.ranks - 1) / self.ranks

        def total(index: int) -> int:
            return sum(value(rank, index) for rank in everyone)

        def input_of(rank: int, kind: DataType, count: int) -> bytes:
            return pack(kind, lambda index: value(rank, index), 0, count)

        return [
            Collective("all-reduce", "ncclAllReduce", self.starter("ncclAllReduce", SUM),
                       lambda kind, count: pack(kind, total, 0, count), False, 2 * others),
            Collective("all-gather", "ncclAllGather", self.starter("ncclAllGather"),
                       lambda kind, count: b"".join(input_of(rank, kind, count) for rank in everyone), True, others),
            Collective("reduce-scatter", "ncclReduceScatter", self.starter("ncclReduceScatter", SUM),
                       lambda kind, count: pack(kind, total, self.rank * count, count), True, others),
            Collective("broadcast", "ncclBroadcast", self.starter("ncclBroadcast", root),
                       lambda kind, count: input_of(root, kind, count), False, 1),
            Collective("send/receive", "ncclSend", self.send_round_ring,
                       lambda kind, count: input_of((self.rank - 1) % self.ranks, kind, count), False, 1),
        ]

    def shares(self, collective: Collective) -> int:
        return self.ranks if collective.divided else 1

    def check(self, collective: Collective, kind: DataType, count: int, runs: int = 1) -> float:
        """Runs a collective, checks every value of the result, and returns the seconds that one run took."""
        own = pack(kind, lambda index: value(self.rank, index), 0, count * self.shares(collective))
        right = collective.right(kind, count)
        self.cuda.call("cuMemcpyHtoD_v2", self.input, own, ctypes.c_size_t(len(own)))
        self.cuda.call("cuMemsetD8_v2", self.output, 0xFF, ctypes.c_size_t(len(right)))
        # This untimed run brings the ranks into step.
        collective.start(kind, count)
        self.cuda.call("cuStreamSynchronize", self.stream)
        began = time.perf_counter()
        for _ in range(runs - 1):
            collective.start(kind, count)
        self.cuda.call("cuStreamSynchronize", self.stream)
        seconds = (time.perf_counter() - began) / max(runs - 1, 1)

        result = ctypes.create_string_buffer(len(right))
        self.cuda.call("cuMemcpyDtoH_v2", result, self.output, ctypes.c_size_t(len(right)))
        got = result.raw
        if got != right:
            at = next(i for i in range(len(right)) if got[i] != right[i]) // kind.size
            raise Failure("wrong result for {} values of {}: index {} is {}, not {}".format(
                count, kind.name, at, unpack(kind, got, at), unpack(kind, right, at)))
        return seconds


def unpack(kind: DataType, data: bytes, index: int) -> float:
    element = data[index * kind.size:(index + 1) * kind.size]
    return struct.unpack("<" + kind.form, element.rjust(struct.calcsize(kind.form), b"\0"))[0]


class Reports:
    """The file that ncclbuild reads."""

    def __init__(self, path: str) -> None:
        self.path = path

    def add(self, **fields: Union[str, int, float]) -> None:
        with open(self.path, "a") as file:
            file.write(json.dumps(fields) + "\n")


def run_collectives(member: Rank, reports: Reports) -> None:
    # Builds of earlier releases may be for CUDA 10, which has no bfloat16.
    types = TYPES + [BFLOAT16] if member.nccl.version >= 21900 else TYPES
    collectives, counts = member.collectives(), COUNTS
    if os.environ.get("NCCLBUILD_SELFTEST_PARTIAL"):
        collectives, types, counts = collectives[:1], [FLOAT32], COUNTS[-1:]
    for collective in collectives:
        if not member.nccl.has(collective.needs):
            reports.add(collective=collective.name, outcome="skipped")
            continue
        reports.add(started=collective.name)
        for kind in types:
            for count in counts:
                member.check(collective, kind, min(count, member.size // kind.size // member.shares(collective)))
        count = member.size // FLOAT32.size // member.shares(collective)
        seconds = member.check(collective, FLOAT32, count, 1 + TIMED_RUNS)
        bandwidth = member.size / seconds * collective.traffic / 1e9 if member.ranks > 1 else 0
        reports.add(collective=collective.name, outcome="passed", cases=len(types) * len(counts) + 1, bus_gb_per_s=bandwidth)
    reports.add(started="ncclCommDestroy")
    member.nccl.call("ncclCommDestroy", member.comm)


def look_for_gpus(reports: Reports) -> None:
    try:
        cuda = Driver()
    except OSError:
        reports.add(no_driver=True)
        return
    if cuda.library.cuInit(0) == CUDA_ERROR_NO_DEVICE:
        return
    cuda.call("cuInit", 0)
    devices = cuda.number("cuDeviceGetCount")
    if devices > 0:
        mode = cuda.number("cuDeviceGetAttribute", ATTRIBUTE_COMPUTE_MODE, cuda.number("cuDeviceGet", 0))
        reports.add(devices=devices, exclusive=mode != 0)


def main(library: str, folder: str, name: str, *numbers: str) -> int:
    reports = Reports(os.path.join(folder, name + ".jsonl"))
    try:
        reports.add(started="loading the library")
        nccl = Nccl(library)
        reports.add(version=nccl.version)
        if name == "survey":
            reports.add(started="looking for GPUs")
            look_for_gpus(reports)
        elif numbers:
            reports.add(started="ncclCommInitRank")
            run_collectives(Rank(nccl, folder, int(name), *map(int, numbers)), reports)
    except Failure as failure:
        reports.add(error=str(failure))
        return 1
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    # NCCL's log is in the C library's buffer. After a failure its threads could keep an orderly exit waiting.
    ctypes.CDLL(None).fflush(None)
    os._exit(status)
