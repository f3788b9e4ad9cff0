"""Keeps count of what one call reads, writes and multiplies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray


@dataclass(frozen=True)
class Work:
    """What a call was seen to do. Each byte counts once, however often it is touched."""

    #: The bytes read of each input that was touched, by its index.
    inputs: dict[int, int]
    #: The bytes read of weights and whatever else the code holds.
    held: int
    #: Of the outputs, and of all that is changed in place.
    written: int
    #: Of matrix products and convolutions, in each pass.
    forward_flops: float
    backward_flops: float
    #: The dtypes that those compute in.
    dtypes: frozenset[str]
    #: The ops whose FLOPs cannot be seen.
    opaque: frozenset[str] = frozenset()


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
    forward_flops: float = 0.0
    backward_flops: float = 0.0
    dtypes: set[str] = field(default_factory=set)
    opaque: set[str] = field(default_factory=set)

    def work(self, inputs: Sequence[int], outputs: Sequence[tuple[int | None, int]]) -> Work:
        """Given the inputs' keys, and each output's key and bytes."""
        touched = {key: memory for key, memory in self.memories.items() if memory.is_touched}
        written = {key: m.written.nbytes for key, m in touched.items() if m.written.nbytes}
        return Work(
            {index: touched[key].read.nbytes for index, key in enumerate(inputs) if key in touched},
            sum(memory.read.nbytes for key, memory in touched.items() if key not in inputs),
            sum(written.values()) + sum(size for key, size in outputs if key not in written),
            self.forward_flops,
            self.backward_flops,
            frozenset(self.dtypes),
            frozenset(self.opaque),
        )


def attention_flops(
    query: Sequence[int], key: Sequence[int], value: Sequence[int], causal: bool
) -> float:
    """Of a forward pass on tensors of these shapes. What a causal mask hides is not counted."""
    rows, columns = query[-2], key[-2]
    short = min(rows, columns)
    pairs = short * (short + 1) / 2 + (rows - short) * columns if causal else rows * columns
    return 2 * math.prod(query[:-2]) * pairs * (query[-1] + value[-1])
