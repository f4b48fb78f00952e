"""One process of ncclbuild's self-test: python FOLDER TASK, where TASK is the JSON of the type task in ranks.go.

It needs only the driver and the library, so it can test an NCCL from anywhere. It appends its reports to a file, one JSON
object on each line, because NCCL writes its own log to the standard output. It runs on Python 3.6.
"""

import ctypes
import itertools
import json
import os
import sys
from typing import List, NamedTuple

from libraries import Driver, Failure, Nccl
from member import Case, Member
from values import AVERAGE, OPERATIONS, SUM, TYPES

TIMED_RUNS, GRAPH_RUNS = 5, 2
REDUCING = ("all-reduce", "reduce", "reduce-scatter")

CUDA_ERROR_NO_DEVICE = 100
COMPUTE_MODE, CAPABILITY_MAJOR, CAPABILITY_MINOR = 20, 75, 76  # attributes of a device
NATIVE_ATOMICS = 3  # an attribute of a pair of devices


class Check(NamedTuple):
    """The type check in plan.go."""

    name: str
    collectives: List[str]
    operations: List[str]
    types: List[str]
    counts: List[int]
    timed: bool
    graph: bool


class Task(NamedTuple):
    library: str
    reports: str
    survey: bool
    id_file: str
    rank: int
    ranks: int
    device: int
    size: int
    checks: List[Check]

    def report(self, **fields: object) -> None:
        with open(self.reports, "a") as file:
            file.write(json.dumps(fields) + "\n")


def cases_of(check: Check, member: Member) -> List[Case]:
    cases = []
    for collective, name, type_name, count in itertools.product(check.collectives, check.operations, check.types, check.counts or []):
        operation, kind = OPERATIONS[name], TYPES[type_name]
        # The average of floats is a pre-multiplied sum whose factor may not be exact.
        if operation == SUM or collective in REDUCING and (operation != AVERAGE or kind.is_integer()):
            cases.append(Case(collective, operation, kind, min(count, member.size // kind.size // member.shares(collective))))
    return cases


def run_checks(task: Task, nccl: Nccl) -> None:
    task.report(started="ncclCommInitRank")
    member = Member(nccl, task.id_file, task.rank, task.ranks, task.device, task.size)
    for check in task.checks:
        task.report(started=check.name)
        cases = cases_of(check, member)
        for case in cases:
            member.check(case)
        bandwidth = member.bandwidth(check.collectives[0], TIMED_RUNS) if check.timed else 0
        if check.graph:
            member.check_graph(check.collectives[0], GRAPH_RUNS)
        task.report(collective=check.name, outcome="passed", cases=len(cases) + check.timed + check.graph * GRAPH_RUNS, bus_gb_per_s=bandwidth)
    task.report(started="ncclCommDestroy")
    nccl.call("ncclCommDestroy", member.comm)


def look_for_gpus(task: Task) -> None:
    task.report(started="looking for GPUs")
    try:
        cuda = Driver()
    except OSError:
        task.report(no_driver=True)
        return
    if cuda.library.cuInit(0) == CUDA_ERROR_NO_DEVICE:
        return
    cuda.call("cuInit", 0)
    handles = [cuda.number("cuDeviceGet", number) for number in range(cuda.number("cuDeviceGetCount"))]

    def has_nvlink(first: int, second: int) -> bool:
        """Atomic operations reach another GPU's memory over NVLink, and not over PCIe."""
        value = ctypes.c_int()
        return first != second and cuda.library.cuDeviceGetP2PAttribute(ctypes.byref(value), NATIVE_ATOMICS, first, second) == 0 and value.value == 1

    devices = []
    for handle in handles:
        mode, major, minor = (cuda.number("cuDeviceGetAttribute", name, handle) for name in (COMPUTE_MODE, CAPABILITY_MAJOR, CAPABILITY_MINOR))
        bus = ctypes.create_string_buffer(32)
        cuda.call("cuDeviceGetPCIBusId", bus, len(bus), handle)
        nvlinks = [number for number, other in enumerate(handles) if has_nvlink(handle, other)]
        devices.append({"bus": bus.value.decode(), "capability": 10 * major + minor, "exclusive": mode != 0, "nvlinks": nvlinks})
    task.report(driver=cuda.number("cuDriverGetVersion"), devices=devices)


def main(argument: str) -> int:
    fields = json.loads(argument)
    fields["checks"] = [Check(**check) for check in fields["checks"] or []]
    task = Task(**fields)
    try:
        task.report(started="loading the library")
        nccl = Nccl(task.library)
        task.report(version=nccl.version)
        if task.survey:
            look_for_gpus(task)
        if task.checks:
            run_checks(task, nccl)
    except Failure as failure:
        task.report(error=str(failure))
        return 1
    return 0


if __name__ == "__main__":
    status = main(sys.argv[1])
    # NCCL's log is in the C library's buffer. After a failure its threads could keep an orderly exit waiting.
    ctypes.CDLL(None).fflush(None)
    os._exit(status)
