"""Keeps count of what one call reads, writes and multiplies."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from benchfw._core.dtypes import COMPLEX, real_dtype


@dataclass(frozen=True)
class Work:
    """What a call was seen to do. Each byte counts once, however often it is touched."""

    #: The bytes read of each input that was touched, by its index.
    inputs: dict[int, int]
    #: The bytes read of weights and whatever else the code holds.
    held: int
    #: The bytes of the outputs, and of all that is changed in place.
    written: int
    #: The FLOPs of matrix products and convolutions in each pass, by the dtype that they compute
    #: in.
    forward_flops: Mapping[str, float]
    backward_flops: Mapping[str, float]
    #: What it runs whose FLOPs cannot be seen: ops, or `OUTSIDE`.
    opaque: frozenset[str] = frozenset()


#: Code that takes values out of the framework, which may then read and compute anything.
OUTSIDE = "code outside the framework"


class Marks:
    """Which elements of one block of memory have been touched."""

    def __init__(self, count: int, itemsize: int) -> None:
        self._count, self._itemsize = count, itemsize
        self._all, self._mask = False, np.zeros(0, bool)

    def _marks(self) -> NDArray[np.bool_]:
        if not self._mask.size:
            self._mask = np.zeros(self._count, bool)
        return self._mask

    def all(self) -> None:
        self._all = True

    def view(self, offset: int, shape: Sequence[int], strides: Sequence[int]) -> None:
        """`offset` and `strides` are in elements."""
        if math.prod(shape) == self._count and 0 not in strides:
            self.all()
        elif not self._all and 0 not in shape:
            as_strided(self._marks()[offset:], tuple(shape), tuple(strides))[...] = True

    def places(self, places: NDArray[np.integer]) -> None:
        self._marks()[places] = True

    @property
    def nbytes(self) -> int:
        return (self._count if self._all else int(np.count_nonzero(self._mask))) * self._itemsize


class Memory:
    """A block that was there before the call."""

    def __init__(self, count: int, itemsize: int) -> None:
        self.count, self.itemsize = count, itemsize
        self.read, self.written = Marks(count, itemsize), Marks(count, itemsize)

    @property
    def is_touched(self) -> bool:
        return bool(self.read.nbytes or self.written.nbytes)


@dataclass
class Ledger:
    #: Each under a key of the framework's choosing.
    memories: dict[int, Memory] = field(default_factory=dict)
    forward_flops: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    backward_flops: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    opaque: set[str] = field(default_factory=set)
    in_backward: bool = False

    def multiply(self, flops: float, dtype: str, in_backward: bool = False) -> None:
        """Enter a product. A complex one is four real ones."""
        own = self.backward_flops if in_backward or self.in_backward else self.forward_flops
        if flops:
            own[real_dtype(dtype)] += flops * (4 if dtype in COMPLEX else 1)

    def work(self, inputs: Sequence[int], outputs: Sequence[tuple[int | None, int]]) -> Work:
        """The totals, given the inputs' keys, and each output's key and bytes."""
        touched = {key: memory for key, memory in self.memories.items() if memory.is_touched}
        written = {key: m.written.nbytes for key, m in touched.items() if m.written.nbytes}
        return Work(
            {index: touched[key].read.nbytes for index, key in enumerate(inputs) if key in touched},
            sum(memory.read.nbytes for key, memory in touched.items() if key not in inputs),
            sum(written.values()) + sum(size for key, size in outputs if key not in written),
            dict(self.forward_flops),
            dict(self.backward_flops),
            frozenset(self.opaque),
        )


class Reads:
    """Counts the bytes read where the places are not known. Reads add up, to at most a block."""

    def __init__(self) -> None:
        self._bytes: dict[int, int] = {}

    def add(self, key: int, nbytes: int, size: float) -> None:
        self._bytes[key] = int(min(self._bytes.get(key, 0) + nbytes, size))

    def split(self, inputs: Sequence[int]) -> tuple[dict[int, int], int]:
        """Given the inputs' keys: `Work.inputs` and `Work.held`."""
        held = dict(self._bytes)
        own = {index: held.pop(key) for index, key in enumerate(inputs) if key in held}
        return own, sum(held.values())


def einsum_flops(equation: str, first: Sequence[int], second: Sequence[int], result: int) -> float:
    """The FLOPs for two operands of these shapes, and a result of that many elements."""
    given, _, kept = equation.replace(" ", "").partition("->")
    extents = []
    for term, shape in zip(given.split(","), (first, second), strict=True):
        head, _, tail = term.partition("...")
        ends = [*shape[: len(head)], *shape[len(shape) - len(tail) :]]
        extents.append(dict(zip(head + tail, ends, strict=True)))
    summed = [n for name, n in extents[0].items() if name in extents[1] and name not in kept]
    return 2 * result * math.prod(summed) if summed else 0


def attention_flops(
    query: Sequence[int], key: Sequence[int], value: Sequence[int], causal: bool
) -> float:
    """The FLOPs of a forward pass at these shapes. What a causal mask hides is not counted."""
    rows, columns = query[-2], key[-2]
    short = min(rows, columns)
    pairs = short * (short + 1) / 2 + (rows - short) * columns if causal else rows * columns
    return 2 * math.prod(query[:-2]) * pairs * (query[-1] + value[-1])
