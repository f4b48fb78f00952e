"""What each rank contributes, and what a reduction must make of it. Every partial result is exact, in any order."""

import functools
import operator
import struct
from typing import Callable, List, NamedTuple

PERIOD = 251  # of the values in a buffer; a prime, so that a misplaced chunk is seen
MULTIPLIER = 2  # of the pre-multiplied sum


class DataType(NamedTuple):
    name: str
    code: int  # NCCL's
    size: int
    form: str  # for struct, of which only the last bytes count; an 8-bit float has none
    mantissa: int = 0  # the bits of an 8-bit float's

    def is_integer(self) -> bool:
        return self.form in ("B", "i", "q")

    def encode(self, number: int) -> bytes:
        if self.form:
            return struct.pack("<" + self.form, number)[-self.size:]
        if number == 0:
            return b"\0"
        exponent, bias = abs(number).bit_length() - 1, 2 ** (6 - self.mantissa) - 1
        fraction = (abs(number) << self.mantissa >> exponent) - (1 << self.mantissa)
        return bytes([(number < 0) << 7 | (exponent + bias) << self.mantissa | fraction])

    def show(self, element: bytes) -> str:
        if not self.form:
            return "0x" + element.hex()
        return str(struct.unpack("<" + self.form, element.rjust(struct.calcsize(self.form), b"\0"))[0])

    def pack(self, element: Callable[[int], int], start: int, count: int) -> bytes:
        period = b"".join(self.encode(element((start + i) % PERIOD)) for i in range(min(count, PERIOD)))
        return (period * (count // PERIOD + 1))[:count * self.size]


TYPES = {kind.name: kind for kind in [
    DataType("uint8", 1, 1, "B"), DataType("int32", 2, 4, "i"), DataType("int64", 4, 8, "q"), DataType("float16", 6, 2, "e"),
    DataType("float32", 7, 4, "f"), DataType("float64", 8, 8, "d"), DataType("bfloat16", 9, 2, "f"),
    DataType("float8e4m3", 10, 1, "", 3), DataType("float8e5m2", 11, 1, "", 2),
]}


class Operation(NamedTuple):
    name: str
    code: int  # NCCL's; the pre-multiplied sum gets its own from the communicator
    neutral: int
    combine: Callable[[List[int]], int]


OPERATIONS = {operation.name: operation for operation in [
    Operation("sum", 0, 0, sum),
    Operation("product", 1, 1, lambda values: functools.reduce(operator.mul, values)),
    Operation("maximum", 2, 0, max),
    Operation("minimum", 3, 7, min),
    Operation("average", 4, 0, lambda values: sum(values) // len(values)),
    Operation("pre-multiplied sum", -1, 0, lambda values: MULTIPLIER * sum(values)),
]}
SUM, AVERAGE, PREMULTIPLIED = OPERATIONS["sum"], OPERATIONS["average"], OPERATIONS["pre-multiplied sum"]


def contribution(operation: Operation, kind: DataType, rank: int, ranks: int, index: int) -> int:
    """Returns a rank's value. A sum over 32 ranks stays below 256, which is exact in every type but an 8-bit float."""
    if operation in (SUM, AVERAGE) and kind.form:
        return (index * (2 * rank + 1) + index // 8 + rank) % 8
    # Otherwise only two ranks count at each index, and they take turns.
    if rank == index % ranks:
        is_negative = kind.name != "uint8" and index // 6 % 2 == 1
        return (1 + index % 3) * (-1 if is_negative else 1)
    return 1 + index // 3 % 2 if rank == (index + 1) % ranks else operation.neutral
