"""Descriptions of inputs. A benchmark's constructor makes these instead of tensors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeAlias

from benchfw._core.dtypes import COMPLEX, FLOATS, ITEMSIZE, is_float8
from benchfw._core.errors import UsageError

#: A spec in a constructor; the engine's own tensor, array or tracer in `forward`.
Tensor: TypeAlias = Any


class Distribution(StrEnum):
    """Where the values come from, before `scale` and `shift`."""

    UNIFORM = "rand"  # [0, 1)
    NORMAL = "randn"
    INTEGERS = "randint"  # [0, parameter)
    MASK = "mask"  # true with probability `parameter`
    GIVEN = "given"  # what `data` returns


class Layout(StrEnum):
    """The order of elements in memory. The shape that `forward` sees is the same in all."""

    CONTIGUOUS = "contiguous"
    CHANNELS_LAST = "channels_last"
    TRANSPOSED = "transposed"

    def order(self, rank: int) -> tuple[int, ...]:
        """The dimensions from the slowest-moving in memory to the fastest."""
        dims = tuple(range(rank))
        least = {Layout.CONTIGUOUS: 0, Layout.TRANSPOSED: 2, Layout.CHANNELS_LAST: 3}[self]
        if rank < least:
            raise UsageError(f"layout {self} needs at least {least} dimensions, not {rank}")
        if self is Layout.CHANNELS_LAST:
            return (0, *dims[2:], 1)
        return (*dims[:-2], rank - 1, rank - 2) if self is Layout.TRANSPOSED else dims


@dataclass(frozen=True)
class TensorType:
    """A shape and a dtype."""

    shape: tuple[int, ...]
    dtype: str

    def numel(self) -> int:
        return math.prod(self.shape)

    def element_size(self) -> int:
        return 1 if is_float8(self.dtype) else ITEMSIZE[self.dtype]

    @property
    def nbytes(self) -> int:
        return self.numel() * self.element_size()

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS or is_float8(self.dtype)

    @property
    def is_differentiable(self) -> bool:
        """Whether it is real or complex floating point."""
        return self.is_float or self.dtype in COMPLEX


@dataclass(frozen=True, eq=False)
class TensorSpec(TensorType):
    """One input. Specs compare by identity: one that is held in two places is one input."""

    distribution: Distribution = Distribution.UNIFORM
    requires_grad: bool = False
    layout: Layout = Layout.CONTIGUOUS
    parameter: float = 0.0
    scale: float = 1.0
    shift: float = 0.0
    data: Callable[[], Any] | None = None
    #: Where `data` is random: from a seed, other values of the same kind.
    redraw: Callable[[int], Any] | None = None
    #: The share of the elements that a call reads; below 1 for a table that is indexed.
    read_share: float = 1.0
    #: The strides of a PyTorch view that no `Layout` describes.
    strides: tuple[int, ...] | None = None
    #: Whether the frameworks that have no views may hold it contiguously.
    dense_elsewhere: bool = False
    #: Shared by specs that arithmetic derives from one another, so that they draw the same values.
    origin: object = field(default_factory=object, repr=False)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __post_init__(self) -> None:
        self.layout.order(len(self.shape))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def reading(self, share: float) -> Self:
        """This input, of which a call reads only `share`. The SOL counts that much of it."""
        if not share >= 0:
            raise UsageError(f"reading takes a share such as 0.25, not {share!r}")
        return replace(self, read_share=share)

    def strided(self, *strides: int) -> Self:
        """This input as a PyTorch view, which other frameworks hold densely.

        Without `strides`, it has those of its layout.
        """
        if not strides:
            return replace(self, dense_elsewhere=True)
        valid = len(strides) == self.ndim and all(type(n) is int and n >= 0 for n in strides)
        if not valid or overlaps(self.shape, strides):
            raise UsageError(f"{list(strides)} are no strides for the shape {list(self.shape)}")
        return replace(self, strides=strides, dense_elsewhere=True)

    def _affine(self, scale: object, shift: object) -> Self:
        if not (isinstance(scale, int | float) and isinstance(shift, int | float)):
            raise UsageError(_no_values("arithmetic with another tensor"))
        return replace(self, scale=self.scale * scale, shift=self.shift * scale + shift)

    def __add__(self, number: float) -> Self:
        return self._affine(1, number)

    def __mul__(self, number: float) -> Self:
        return self._affine(number, 0)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Self:
        return self * -1

    def __sub__(self, number: float) -> Self:
        return self + -number

    def __rsub__(self, number: float) -> Self:
        return -self + number

    def __truediv__(self, number: float) -> Self:
        return self * (1 / number)

    def __getitem__(self, index: object) -> NoReturn:
        raise UsageError(_no_values("indexing"))

    @classmethod
    def __torch_function__(cls, function: Any, *_: object, **__: object) -> NoReturn:
        raise UsageError(_no_values(f"PyTorch's {function.__name__}"))

    if not TYPE_CHECKING:  # It would hide misspelt fields.

        def __getattr__(self, name):
            raise AttributeError(_no_values(f"`.{name}`"))


def overlaps(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether elements may share memory, other than by broadcasting."""
    reach = 0
    for stride, extent in sorted(zip(strides, shape, strict=True)):
        if extent > 1 and 0 < stride <= reach:
            return True
        reach += (extent - 1) * stride
    return False


def _no_values(what: str) -> str:
    return (
        f"an input holds no values until forward runs, so {what} belongs in forward; in the "
        "constructor an input can only be scaled and shifted by numbers, and forward must find "
        "it on an attribute of self, or in a list, tuple or dict there"
    )


class Composite:
    """An object whose attributes hold specs. Binding copies it and swaps those, too."""


class Assembly(ABC):
    """A framework's object, which binding builds around inputs, off the clock."""

    #: Specs, in lists or dicts as it likes.
    parts: Any
    #: Completes "it ...", to say why only the eager engines of `frameworks` run the benchmark.
    effect: ClassVar[str]
    frameworks: ClassVar[Sequence[str]] = ("torch",)

    @abstractmethod
    def assemble(self, parts: Any) -> Any:
        """What `forward` sees, given `parts` with a tensor in place of each spec."""


@dataclass(frozen=True, eq=False)
class LayerSpec:
    """A Keras or `torch.nn` layer, which is built for the engine and can be called in `forward`.

    `benchmarks/_layers.py` and `_volumetric.py` show each `kind` with its arguments. The weights
    are drawn like inputs, so every engine and the reference hold the same ones, but they live
    inside the layer and get no gradient.
    """

    kind: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    weights: Mapping[str, TensorSpec] = field(default_factory=dict)

    def __call__(self, *inputs: Tensor) -> Tensor:
        raise UsageError(f"the {self.kind} layer exists only while forward runs")
