"""The class that a benchmark derives from, its registration, and helpers for writing one."""

import inspect
import math
import operator
import random
from abc import ABC, abstractmethod, update_abstractmethods
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from benchfw._core import dtypes as _dtypes
from benchfw._core import errors as _errors
from benchfw._core import specs as _specs
from benchfw._core.errors import UsageError
from benchfw._core.ops import Ops as _Ops
from benchfw._core.registry import Registry as _Registry
from benchfw._core.specs import LayerSpec, Tensor

__all__ = [
    "Benchmark",
    "DynamicShape",
    "LayerSpec",
    "Tensor",
    "UsageError",
    "changing_shapes",
    "one_of",
    "register_benchmark_class",
    "require_counts",
]

_T = TypeVar("_T")
#: More shapes than the eight that `torch.compile` recompiles for.
_MOST_SHAPES = 10
#: A dynamic benchmark's inputs are all resident at once. This is 5 GiB of float32.
_MOST_ELEMENTS = 5 * 2**28


class Benchmark(_Ops, ABC):
    """One computation, defined once for every engine.

    The constructor takes `(mode, device, dtype, *config)` and describes the inputs; it allocates
    nothing. `forward` computes with Python's operators and the ops on `self`.
    """

    # A subclass may use any name for its own ends. So these two are read only where it has no hook
    # for them, and further settings are keywords of the class or the constructor, not attributes.
    #: The name that selects it, unless it defines `module`.
    name: ClassVar[str]
    #: The configs to run when none is given, unless it defines `default_configs`.
    configs: ClassVar[Sequence[Sequence[Any]]]
    #: The group that `benchfw list` shows it in and that selects it. Default: its file's name.
    family: ClassVar[str] = ""
    #: The dtype that it runs in unless another is asked for.
    default_dtype: ClassVar[str] = "float32"
    #: "torch", "tensorflow", "jax" or "numpy" if `forward` needs that framework's own tensors.
    #: Default: read from the names that `forward` uses.
    framework: ClassVar[str | None] = None

    #: For code that is approximate by design: the error allowed, as a share of the largest right
    #: value. It only ever loosens the check.
    tolerance: ClassVar[float]

    _least_calls: ClassVar[int] = 1
    _has_gradient: ClassVar[bool] = True
    #: Classes with the same value here compute the same, and are compared.
    _rivals: ClassVar[str | None] = None
    #: Parameters whose values change nothing.
    _unread: ClassVar[tuple[str, ...]] = ()
    _arguments: tuple[Any, ...] = ()
    #: Whether another benchmark's weights have replaced some that its constructor made.
    _took_weights = False
    #: Whether its layers are not cast to the case's dtype.
    _keeps_layer_dtypes = False
    #: Completes "it ...", to say why no compiler can run it.
    _why_eager_only: ClassVar[str | None] = None
    #: Whether `forward` takes its layers' gradients itself.
    _takes_own_gradients: ClassVar[bool] = False
    #: Those that a call of a language model reads or generates.
    _tokens_per_call: int | None = None
    #: The file that `forward` runs, if it is one.
    _onnx_file: Any = None
    #: For a script: statements of which the last makes the layer that it holds, as `model`.
    _loading_code: str | None = None
    __note = ""

    def __init_subclass__(
        cls, min_calls: int | None = None, has_gradient: bool | None = None, **others: Any
    ) -> None:
        """Take the keywords of `class Name(Benchmark, ...)`, which subclasses inherit.

        `min_calls` is the fewest timed calls that a time may rest on. `has_gradient=False` says
        that no output depends on an input, so that `both` is the forward pass alone.
        """
        super().__init_subclass__(**others)
        if min_calls is not None:
            require_counts(min_calls=min_calls)
            cls._least_calls = min_calls
        if has_gradient is not None:
            cls._has_gradient = has_gradient

    def __init__(self, mode: str, device: str, dtype: Any, *, note: str = "") -> None:
        """`note` is shown with the case's row."""
        self.mode = mode
        self.device = device
        self.dtype = dtype
        self.requires_grad = mode == "both"
        self.__note = note

    @classmethod
    def module(cls) -> str:
        """The benchmark's name."""
        if not isinstance(cls.name, str) or not cls.name:
            raise UsageError(f"{cls.__name__}.name must be a name, not {cls.name!r}")
        return cls.name

    @classmethod
    def default_configs(cls) -> Sequence[Sequence[Any]]:
        """The configs to run when none is given, each the constructor's values after `dtype`."""
        configs = cls.configs if isinstance(cls.configs, (list, tuple)) else ()
        if not configs or not all(isinstance(config, (list, tuple)) for config in configs):
            raise UsageError(
                f"{cls.__name__}.configs must be a list of configs, each a list, such as "
                f"[[1024], [4096]] or [[]], not {cls.configs!r}"
            )
        return [list(config) for config in configs]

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
        """Bytes per call, under any of these keys. None leaves them all to benchfw.

        `extra`: what the usual algorithm's passes move beyond the SOL, which is derived.
        `outputs`: the outputs' size, so that a case too large for memory is skipped in time.
        `sol` and `algorithmic`: the two totals, in place of the derived SOL and of `extra`.
        """
        return None

    def compute_workload(self) -> float | None:
        """Floating-point operations per call, if known."""
        return None

    def reference(self) -> Any:
        """The right outputs, in NumPy. Here the inputs are float64 arrays."""
        return None

    def canonical_outputs(self, *outputs: Any) -> Any:
        """Where several answers are right, as an SVD's signs are: the outputs in one form of them.

        It takes and returns NumPy arrays, and is called on the results and on the reference's.
        """
        return outputs

    def _before_timed_call(self) -> None:
        """Work that an eager engine does before each call, off the clock."""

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
            raise UsageError(f"randint needs low < high, not {low} and {high}")
        spec = self._input(_specs.Distribution.INTEGERS, shape, dtype, parameter=high - low)
        return spec + low

    def rand_mask(self, shape: Sequence[int], probability: float = 0.5) -> Tensor:
        """A boolean input, each element true with this probability."""
        return self._input(_specs.Distribution.MASK, shape, "bool", parameter=probability)

    def from_numpy(
        self,
        array: Any,
        requires_grad: bool = False,
        *,
        shape: Sequence[int] | None = None,
        dtype: object = None,
    ) -> Tensor:
        """An input with these values. Floats are rounded to the case's dtype, or to `dtype`.

        `array` may be a function that makes an array of `shape`, so that nothing is allocated yet.
        """
        if not callable(array):
            shape = array.shape if shape is None else shape
            dtype = array.dtype if dtype is None and array.dtype.kind != "f" else dtype
        elif shape is None:
            raise UsageError("from_numpy needs shape=[...] beside a function")

        def data() -> Any:
            values = array() if callable(array) else array
            if tuple(values.shape) != spec.shape:
                raise UsageError(f"from_numpy got the shape {values.shape}, not {spec.shape}")
            return values

        spec = self._input(_specs.Distribution.GIVEN, shape, dtype, requires_grad, data=data)
        return spec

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

        if isinstance(x, (list, tuple)):
            return [self.numpy(item) for item in x]
        return numpy.asarray(x)

    def _notes(self) -> Sequence[str]:
        """What a reader of this case's row should know. Called on the bound benchmark."""
        return [self.__note] if self.__note else []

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
            raise UsageError(f"a shape is whole numbers, not {shape!r}") from None
        if any(extent < 1 for extent in extents):
            raise UsageError(f"every extent must be at least 1, not {list(extents)}")
        if layout not in list(_specs.Layout):
            raise _errors.unknown("layout", layout, _specs.Layout)
        name = _dtypes.dtype_name(self.dtype if dtype is None else dtype)
        gradient = requires_grad and self.requires_grad and _dtypes.roundoff(name) > 0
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


def one_of(parameter: str, value: _T, choices: Collection[_T]) -> _T:
    """`value`, if it is one of `choices`. Otherwise an error that suggests the nearest."""
    # By type too: 1.0 equals 1, but is no axis.
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise _errors.unknown(parameter, str(value), map(str, choices))
    return value


def require_counts(**values: object) -> None:
    """Raise an error that names the first parameter that is not a whole number of at least 1."""
    for parameter, value in values.items():
        if type(value) is not int or value < 1:
            raise UsageError(f"{parameter} must be a whole number of at least 1, not {value!r}")


def changing_shapes(extents: Sequence[int]) -> list[list[int]]:
    """For `dynamic_configs`: up to ten shapes, each extent between 1/1.2 of its own and all of it.

    They are the same in every run.
    """
    draw = random.Random(0)
    count = min(max(_MOST_ELEMENTS // math.prod(extents), 2), _MOST_SHAPES)
    return [[draw.randint(math.ceil(n / 1.2), n) for n in extents] for _ in range(count)]


_B = TypeVar("_B", bound=type[Benchmark])
_REGISTRY: _Registry[type[Benchmark]] = _Registry("benchmark")
#: The hooks that an attribute can stand in for, each with that attribute and an example of it.
_ATTRIBUTES = {"module": ("name", '"my_op"'), "default_configs": ("configs", "[[1024], [4096]]")}


def register_benchmark_class(cls: _B) -> _B:
    """Make a benchmark known under its name. Use it as a decorator or call it."""
    _REGISTRY.add(_validated_name(cls), cls)
    return cls


def _validated_name(cls: type[Benchmark]) -> str:
    if not (isinstance(cls, type) and issubclass(cls, Benchmark)):
        raise UsageError(f"{cls!r} is not a subclass of benchfw.Benchmark")
    update_abstractmethods(cls)  # A hook may have been assigned after the class was made.
    inherited = [h for h in _ATTRIBUTES if inspect.getattr_static(cls, h) is vars(Benchmark)[h]]
    unset = [hook for hook in inherited if not hasattr(cls, _ATTRIBUTES[hook][0])]
    if missing := sorted([*cls.__abstractmethods__, *unset]):
        hooks = ", ".join(f"{hook}()" for hook in missing)
        short = (f"; in place of {h}() it can set `{' = '.join(_ATTRIBUTES[h])}`" for h in unset)
        raise UsageError(f"{cls.__name__} must define {hooks}{''.join(short)}")
    for hook in _ATTRIBUTES:
        method = getattr(cls, hook)
        if hook in inherited:
            method()  # It checks the attribute.
        elif any(p.default is p.empty for p in inspect.signature(method).parameters.values()):
            raise UsageError(
                f"{cls.__name__}.{hook} must be a @staticmethod or a @classmethod without arguments"
            )
    name = cls.module()
    if not isinstance(name, str) or not name:
        raise UsageError(f"{cls.__name__}.module() must return a name, not {name!r}")
    return name
