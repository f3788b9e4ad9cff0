"""The class that a benchmark derives from, and its registration."""

import inspect
import operator
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from benchfw._core import dtypes as _dtypes
from benchfw._core import errors as _errors
from benchfw._core import specs as _specs
from benchfw._core.ops import Ops as _Ops
from benchfw._core.registry import Registry as _Registry
from benchfw._core.specs import Tensor

__all__ = ["Benchmark", "DynamicShape", "register_benchmark_class"]


class Benchmark(_Ops, ABC):
    """One computation, defined once for every engine.

    The constructor takes `(mode, device, dtype, *config)` and describes the inputs; it allocates
    nothing. `forward` computes with Python's operators and the ops on `self`.
    """

    #: The group that `benchfw list` shows it in and that selects it. Default: its file's name.
    family: ClassVar[str] = ""
    #: The dtype that it runs in unless another is asked for.
    default_dtype: ClassVar[str] = "float32"
    #: "torch", "tensorflow", "jax" or "numpy" if `forward` needs that framework's own tensors.
    #: Default: read from the names that `forward` uses.
    framework: ClassVar[str | None] = None

    #: The fewest timed calls that a figure may rest on.
    _least_calls: ClassVar[int] = 1
    #: False where no output depends on an input, so that `both` is the forward pass alone.
    _has_gradient: ClassVar[bool] = True
    _arguments: tuple[Any, ...] = ()

    def __init__(self, mode: str, device: str, dtype: Any) -> None:
        self.mode = mode
        self.device = device
        self.dtype = dtype
        self.requires_grad = mode == "both"

    @staticmethod
    @abstractmethod
    def module() -> str:
        """The benchmark's name."""

    @staticmethod
    @abstractmethod
    def default_configs() -> Sequence[Sequence[Any]]:
        """The configs to run when none is given, each the constructor's values after `dtype`."""

    if TYPE_CHECKING:  # A subclass chooses its own parameters.
        forward: Callable[..., Any]
    else:

        @abstractmethod
        def forward(self, *inputs):
            """Compute and return every output. If `self.inputs` is set, they are the arguments."""

    def config(self) -> Sequence[Any]:
        """This instance's config."""
        return list(self._arguments)

    def small_config(self) -> Sequence[Any] | None:
        """A config of the same kind as this one, to check at when this one is large."""
        return None

    def dynamic_configs(self) -> Sequence[Sequence[Any]]:
        """Configs whose inputs the timed calls cycle through, to measure changing shapes."""
        return []

    def memory_workload(self) -> Mapping[str, float | None] | None:
        """Bytes per call, as `{"sol": ..., "algorithmic": ...}`. None derives them."""
        return None

    def compute_workload(self) -> float | None:
        """Floating-point operations per call, if known."""
        return None

    def reference(self) -> Any:
        """The right outputs, in NumPy. Here the inputs are float64 arrays."""
        return None

    def is_supported(self) -> bool:
        """Whether the case can run on the engine that is being bound."""
        return True

    @staticmethod
    def input_iterable() -> bool:
        """Part of the tensorexpr dialect. Every benchmark's config can be swept."""
        return True

    def rand(
        self,
        shape: Sequence[int],
        device: object = None,
        dtype: object = None,
        requires_grad: bool = False,
        *,
        layout: str = "contiguous",
    ) -> Tensor:
        """An input that is uniform in [0, 1). It can be scaled and shifted by numbers."""
        return self._input(_specs.Distribution.UNIFORM, shape, dtype, requires_grad, layout)

    def randn(
        self,
        shape: Sequence[int],
        device: object = None,
        dtype: object = None,
        requires_grad: bool = False,
        *,
        layout: str = "contiguous",
    ) -> Tensor:
        """An input from the standard normal distribution."""
        return self._input(_specs.Distribution.NORMAL, shape, dtype, requires_grad, layout)

    nchw_rand = rand

    def randint(self, low: int, high: int, shape: Sequence[int], dtype: object = "int64") -> Tensor:
        """An input of integers from `low` up to, but without, `high`."""
        if high <= low:
            raise _errors.UsageError(f"randint needs low < high, not {low} and {high}")
        spec = self._input(_specs.Distribution.INTEGERS, shape, dtype, parameter=high - low)
        return spec + low

    def rand_mask(self, shape: Sequence[int], probability: float = 0.5) -> Tensor:
        """A boolean input, each element true with this probability."""
        return self._input(_specs.Distribution.MASK, shape, "bool", parameter=probability)

    def from_numpy(self, array: Any, requires_grad: bool = False) -> Tensor:
        """An input with these values. Floats are rounded to the case's dtype."""
        dtype = None if array.dtype.kind == "f" else array.dtype
        given = _specs.Distribution.GIVEN
        return self._input(given, array.shape, dtype, requires_grad, data=lambda: array)

    def conv2d_layer(
        self, in_channels: int, out_channels: int, kernel_size: int, groups: int = 1
    ) -> Callable[[Tensor], Tensor]:
        """An unpadded convolution to call in `forward`. Its weight and bias are inputs."""
        shape = [out_channels, in_channels // groups, kernel_size, kernel_size]
        bound = (shape[1] * kernel_size**2) ** -0.5
        weight, bias = (
            (self.rand(extents, requires_grad=self.requires_grad) * 2 - 1) * bound
            for extents in (shape, [out_channels])
        )
        return _Conv2d(weight, bias, groups)

    def to_device(self, value: Any, device: object = None) -> Any:
        """Part of the tensorexpr dialect. Binding puts everything on the case's device."""
        return value

    def dtype_to_bytes(self) -> int:
        """The size of one element of the case's dtype."""
        return _dtypes.ITEMSIZE[_dtypes.dtype_name(self.dtype)]

    def numpy(self, x: Tensor) -> Any:
        """For `reference`: an input, or a result computed from inputs, as a NumPy array."""
        import numpy

        if isinstance(x, list | tuple):
            return [self.numpy(item) for item in x]
        return numpy.asarray(x)

    def _notes(self) -> Sequence[str]:
        """What a reader of this case's row should know. Called on the bound benchmark."""
        return ()

    def _input(
        self,
        distribution: _specs.Distribution,
        shape: Sequence[int],
        dtype: object,
        requires_grad: bool = False,
        layout: str = "contiguous",
        **details: Any,
    ) -> _specs.TensorSpec:
        try:
            extents = tuple(map(operator.index, [shape] if isinstance(shape, int) else shape))
        except TypeError:
            raise _errors.UsageError(f"a shape is whole numbers, not {shape!r}") from None
        if any(extent < 1 for extent in extents):
            raise _errors.UsageError(f"every extent must be at least 1, not {list(extents)}")
        if layout not in list(_specs.Layout):
            raise _errors.unknown("layout", layout, _specs.Layout)
        name = _dtypes.dtype_name(self.dtype if dtype is None else dtype)
        gradient = requires_grad and self.requires_grad and name in _dtypes.FLOATS
        return _specs.TensorSpec(
            extents, name, distribution, gradient, _specs.Layout(layout), **details
        )


class DynamicShape:
    """tensorexpr's mix-in for changing shapes. New code defines `dynamic_configs` instead."""

    _SHAPES = 4
    _least_share = 1 / 1.2
    _shapes = random.Random(0)

    def __init__(self, dynamic_range: float = 1.2) -> None:
        self._least_share = min(dynamic_range, 1 / dynamic_range)

    def instantiate_input(self) -> None:
        """Make the inputs anew, in shapes from `rand_shape`."""
        raise NotImplementedError(f"{type(self).__name__} must define instantiate_input()")

    def rand_shape(self, shape: Sequence[int]) -> list[int]:
        """`shape` with each extent shrunk by a seeded share."""
        return [max(1, int(n * self._shapes.uniform(self._least_share, 1))) for n in shape]

    def load_inputs(self) -> None:
        """The runner does this."""

    def _draw_shapes(self, seed: int) -> None:
        self._shapes = random.Random(seed)
        self.instantiate_input()


class _Conv2d(_Ops, _specs.Composite):
    def __init__(self, weight: Tensor, bias: Tensor, groups: int) -> None:
        self.weight, self.bias, self.groups = weight, bias, groups

    def __call__(self, x: Tensor) -> Tensor:
        return self.conv2d(x, self.weight, self.bias, groups=self.groups)


_B = TypeVar("_B", bound=type[Benchmark])
_REGISTRY: _Registry[type[Benchmark]] = _Registry("benchmark")


def register_benchmark_class(cls: _B) -> _B:
    """Make a benchmark known under its name. Use it as a decorator or call it."""
    _REGISTRY.add(_validated_name(cls), cls)
    return cls


def _validated_name(cls: type[Benchmark]) -> str:
    if not (isinstance(cls, type) and issubclass(cls, Benchmark)):
        raise _errors.UsageError(f"{cls!r} is not a subclass of benchfw.Benchmark")
    if cls.__abstractmethods__:
        hooks = ", ".join(f"{hook}()" for hook in sorted(cls.__abstractmethods__))
        raise _errors.UsageError(f"{cls.__name__} must define {hooks}")
    for hook in ("module", "default_configs"):
        parameters = inspect.signature(getattr(cls, hook)).parameters.values()
        if any(p.default is p.empty for p in parameters):
            raise _errors.UsageError(
                f"{cls.__name__}.{hook} must be a @staticmethod or a @classmethod without arguments"
            )
    name = cls.module()
    if not isinstance(name, str) or not name:
        raise _errors.UsageError(f"{cls.__name__}.module() must return a name, not {name!r}")
    return name
