"""What the built-in families share. It registers no benchmark."""

import math
import random
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, TypeVar

from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import UsageError, unknown
from benchfw._core.specs import Tensor
from benchfw.benchmark import Benchmark, register_benchmark_class

IMPLS = ("fused", "composed")
LAYOUTS = ("NCHW", "NHWC")

_T = TypeVar("_T")
#: More shapes than the eight that `torch.compile` recompiles for.
_MOST_SHAPES = 10
#: A dynamic benchmark's inputs are all resident at once. This is 5 GiB of float32.
_MOST_ELEMENTS = 5 * 2**28


class BuiltIn(Benchmark):
    """A benchmark whose name and default configs are data, so that a table can define it."""

    name: ClassVar[str]
    configs: ClassVar[Sequence[Sequence[Any]]]

    inputs: list[Tensor]

    @classmethod
    def module(cls) -> str:
        return cls.name

    @classmethod
    def default_configs(cls) -> list[list[Any]]:
        return [list(config) for config in cls.configs]

    def _normal(self, *shape: int) -> Tensor:
        return self.randn(shape, requires_grad=True)

    def _uniform(self, *shape: int) -> Tensor:
        return self.rand(shape, requires_grad=True)

    def _traffic(self, written: int, fwd: int = 0, both: int = 0) -> dict[str, float]:
        """The bytes for `self.inputs` and outputs of `written` elements.

        `fwd` and `both` are the further elements that the multi-pass algorithm moves in that mode.
        """
        size = self.dtype_to_bytes()
        sol = sum(x.nbytes * x.read_share for x in self.inputs) + written * size
        if gradients := sum(x.nbytes for x in self.inputs if x.requires_grad):
            sol += written * size + gradients
        return {"sol": sol, "algorithmic": sol + (both if gradients else fwd) * size}

    def _flops(self, forward: int) -> int:
        """A product's backward pass is two more products of the same size."""
        return forward * (3 if self.mode == "both" else 1)


class Fusable(BuiltIn):
    """An op that runs as the framework's own kernel or as a composition of primitives."""

    #: The portable op that `impl=fused` calls.
    kernel: ClassVar[str]

    def __init__(self, mode: str, device: str, dtype: str, impl: str) -> None:
        super().__init__(mode, device, dtype)
        self.impl = one_of("impl", impl, IMPLS)
        self.half_dtype = dtype_name(dtype) if self.dtype_to_bytes() == 2 else None

    def is_supported(self) -> bool:
        if self.impl == "fused":
            self._require_fused(self.kernel)
        return True

    # Fused kernels keep their statistics in float32. A composition that did not would be wrong.
    def _widen(self, x: Tensor) -> Tensor:
        return self.cast(x, "float32") if self.half_dtype else x

    def _narrow(self, x: Tensor) -> Tensor:
        return self.cast(x, self.half_dtype) if self.half_dtype else x

    def _standardise(self, x: Tensor, dims: Sequence[int], eps: float) -> Tensor:
        x = self._widen(x)
        centred = x - self.mean(x, dims, keepdim=True)
        return centred * self.rsqrt(self.mean(centred * centred, dims, keepdim=True) + eps)

    def _scale_and_shift(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return self._narrow(x * self._widen(weight) + self._widen(bias))


def register(base: type[BuiltIn], name: str, **attributes: Any) -> None:
    """Register one row of a family's table: `base` with these class attributes."""
    namespace = {"name": name, "__module__": base.__module__, "__doc__": base.__doc__}
    register_benchmark_class(type(name, (base,), namespace | attributes))


def with_impls(*shapes: Sequence[int]) -> list[list[Any]]:
    return [[*shape, impl] for shape in shapes for impl in IMPLS]


def one_of(parameter: str, value: _T, choices: Collection[_T]) -> _T:
    # By type too: 1.0 equals 1, but is no axis.
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise unknown(parameter, str(value), map(str, choices))
    return value


def require_counts(**values: object) -> None:
    for parameter, value in values.items():
        if type(value) is not int or value < 1:
            raise UsageError(f"{parameter} must be a whole number of at least 1, not {value!r}")


def image_shape(layout: str, N: int, C: int, H: int, W: int) -> tuple[int, ...]:
    return (N, C, H, W) if one_of("layout", layout, LAYOUTS) == "NCHW" else (N, H, W, C)


def window_positions(k: int, H: int, W: int) -> int:
    """How many places a square window has in an unpadded image."""
    require_counts(k=k, H=H, W=W)
    if k > min(H, W):
        raise UsageError(f"a {k}x{k} window does not fit in a {H}x{W} image")
    return (H - k + 1) * (W - k + 1)


def changing_shapes(extents: Sequence[int]) -> list[list[int]]:
    """Shapes with each extent between 1/1.2 of its own and all of it, the same in every run."""
    draw = random.Random(0)
    count = min(max(_MOST_ELEMENTS // math.prod(extents), 2), _MOST_SHAPES)
    return [[draw.randint(math.ceil(n / 1.2), n) for n in extents] for _ in range(count)]
