"""A benchmark instance, and its binding to a framework as a function of a flat list of tensors."""

import copy
import inspect
import math
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from benchfw._binding import values
from benchfw._core.case import Case, freeze
from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import Unsupported, UsageError
from benchfw._core.ops import Ops
from benchfw._core.specs import Composite, Distribution, LayerSpec, Layout, Tensor, TensorSpec
from benchfw._sources import frameworks
from benchfw.benchmark import Benchmark, DynamicShape
from benchfw.engines._framework import PLAIN, Array, Call, Framework, flatten

#: Rebuilds one attribute's value around a flat list of tensors.
Builder = Callable[[Sequence[Tensor]], Any]


def _children(value: Any) -> list[Any]:
    if isinstance(value, Composite):
        return list(vars(value).values())
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else []


def _leaves(value: Any) -> Iterator[Any]:
    if children := _children(value):
        for child in children:
            yield from _leaves(child)
    else:
        yield value


class Program:
    """A benchmark constructed for one case. It holds specs, not values."""

    def __init__(
        self,
        cls: type[Benchmark],
        case: Case,
        seed: int = 0,
        threads: int = 1,
        shapes: int | None = None,
    ) -> None:
        """`shapes` picks one of a `DynamicShape` benchmark's draws."""
        self.cls, self.case, self.seed, self.threads = cls, case, seed, threads
        self._shapes = shapes
        self.backward = case.mode == "both" and cls._has_gradient
        dtype: Any = case.dtype
        if "torch" in frameworks.imported_frameworks(cls):
            # Such a file passes `self.dtype` to torch's own functions.
            dtype = getattr(sys.modules["torch"], dtype)
        arguments = _thaw(case.config, cls.default_configs())
        if not cls.__init__.__module__.startswith("benchfw.benchmarks."):
            _seed_generators(seed)
        self.benchmark = cls(case.mode, case.device, dtype, *arguments)
        if not hasattr(self.benchmark, "requires_grad"):
            raise UsageError(f"{cls.__name__} must call super().__init__(mode, device, dtype)")
        self.benchmark._arguments = arguments
        if shapes is not None and isinstance(self.benchmark, DynamicShape):
            self.benchmark._draw_shapes(seed * DynamicShape._SHAPES + shapes)
        #: Each input, by the identity of the spec or tensor that stands for it.
        self.held: dict[int, TensorSpec] = {}
        for leaf in _leaves(vars(self.benchmark)):
            spec = leaf if isinstance(leaf, TensorSpec) else as_spec(leaf, self.backward)
            if spec is not None:
                self.held.setdefault(id(leaf), spec)
        self.specs = list(self.held.values())
        self._origins = {o: n for n, o in enumerate(dict.fromkeys(s.origin for s in self.specs))}

    def at(self, config: Sequence[Any] | None = None, **changes: Any) -> "Program":
        """A new instance of the same benchmark, at another config or on other axes."""
        shapes = self._shapes if config is None else None
        config = self.case.config if config is None else freeze(config)
        case = replace(self.case, config=config, **changes)
        return Program(self.cls, case, self.seed, self.threads, shapes)

    def variants(self) -> list["Program"]:
        """The instances whose inputs the timed calls cycle through."""
        if isinstance(self.benchmark, DynamicShape):
            draws = range(DynamicShape._SHAPES)
            return [Program(self.cls, self.case, self.seed, self.threads, n) for n in draws]
        return [self.at(config) for config in self.benchmark.dynamic_configs()] or [self]

    @property
    def elements(self) -> int:
        return sum(spec.numel() for spec in self.specs)

    def values(self, spec: TensorSpec, draw: int) -> Array:
        """An input's values. Each `draw` is another set."""
        return values.draw(spec, (self.seed, draw, self._origins[spec.origin]), self.threads)

    def named(self) -> dict[str, TensorSpec]:
        """Each input by where the benchmark first holds it: `x`, or `inputs[0]`."""
        found: dict[TensorSpec, str] = {}
        for name, value in vars(self.benchmark).items():
            specs = [self.held[id(leaf)] for leaf in _leaves(value) if id(leaf) in self.held]
            for index, spec in enumerate(specs):
                found.setdefault(spec, f"{name}[{index}]" if _children(value) else name)
        return {name: spec for spec, name in found.items()}

    def specs_under(self, attributes: set[str]) -> set[TensorSpec]:
        held = [value for name, value in vars(self.benchmark).items() if name in attributes]
        return {self.held[id(leaf)] for leaf in _leaves(held) if id(leaf) in self.held}


def _seed_generators(seed: int) -> None:
    """What a constructor draws, such as a layer's weights, must be the same in the reference."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed % 2**64)


def _thaw(config: Sequence[Any], defaults: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    """Put back the objects and lists of the default configs, which travel frozen."""

    def original(index: int, value: Any) -> Any:
        if isinstance(value, str | tuple):
            for default in defaults:
                if index < len(default) and freeze(default[index]) == value:
                    return default[index]
        return value

    return tuple(original(index, value) for index, value in enumerate(config))


def _with_ops(cls: type, ops: type[Ops]) -> Any:
    """`cls` with a framework's ops behind it, so that `self.softmax` goes straight there."""
    return type(cls)(cls.__name__, (cls, ops), {"__module__": cls.__module__})


class Binding:
    """A program on one framework. It implements `Bound`."""

    def __init__(self, program: Program, framework: Framework) -> None:
        self.program, self.framework = program, framework
        self.specs: Sequence[TensorSpec] = program.specs
        self.backward = program.backward
        self.layers: Sequence[Any] = []
        self.weights: Sequence[Tensor] = []
        #: The weights of the user's own layers, trainable or not.
        self.held_weights: Sequence[Tensor] = []
        self._slots = {identity: index for index, identity in enumerate(program.held)}
        self._layers: dict[int, Any] = {}
        self._adopted: list[Any] = []
        attributes = vars(program.benchmark)
        builders = {name: self._builder(value) for name, value in attributes.items()}
        self._builders = [(name, build) for name, build in builders.items() if build]
        self._constants = [(n, value) for n, value in attributes.items() if not builders[n]]
        #: Attributes such as `self.op = self.relu`, each with the name of its method.
        self._methods = [
            (name, value.__name__)
            for name, value in attributes.items()
            if inspect.ismethod(value)
            and value.__name__ not in attributes
            and value == getattr(program.benchmark, value.__name__, None)
        ]
        self.layers = list(self._layers.values())
        self.collect_weights()
        self._class = _with_ops(program.cls, framework.ops)
        self._instance: Any = None
        takes = inspect.signature(program.benchmark.forward).parameters
        self._spread = bool(takes) and hasattr(program.benchmark, "inputs")

    def _builder(self, value: Any) -> Builder | None:
        """None where `value` holds nothing to swap."""
        if id(value) in self._slots:
            slot = self._slots[id(value)]
            return lambda tensors: tensors[slot]
        if isinstance(value, LayerSpec):
            layer = self._layers.setdefault(id(value), self._layer(value))
            return lambda tensors: layer
        children = _children(value)
        if not children and id(value) not in self._layers:
            if self.framework.adopt(value, self.backward) is not None:
                self._layers[id(value)] = value
                self._adopted.append(value)
            return None
        found = [self._builder(child) for child in children]
        if not any(found):
            return None
        parts = [build or _constant(child) for build, child in zip(found, children, strict=True)]
        if isinstance(value, Composite):
            cls, fields = _with_ops(type(value), self.framework.ops), list(vars(value))
            attributes = list(zip(fields, parts, strict=True))
            return lambda tensors: _fill(cls.__new__(cls), attributes, tensors)
        if isinstance(value, dict):
            entries = list(zip(value, parts, strict=True))
            return lambda tensors: {key: part(tensors) for key, part in entries}
        if hasattr(value, "_fields"):
            record = type(value)
            return lambda tensors: record(*[part(tensors) for part in parts])
        sequence = list if isinstance(value, list) else tuple
        return lambda tensors: sequence([part(tensors) for part in parts])

    def _layer(self, spec: LayerSpec) -> Any:
        weights = {
            name: values.draw(weight, (self.program.seed, 1000 + len(self._layers), index))
            for index, (name, weight) in enumerate(spec.weights.items())
        }
        return self.framework.layer(spec, weights)

    def collect_weights(self) -> None:
        found = [self.framework.adopt(layer, self.backward) or () for layer in self._adopted]
        self.held_weights = list({id(w): w for weights in found for w in weights}.values())
        trainable = self.framework.trainable
        self.weights = [w for w in self.held_weights if self.backward and trainable(w)]

    def bind(self, inputs: Sequence[Tensor]) -> Any:
        """A new copy of the benchmark that holds `inputs` and the framework's ops."""
        instance = object.__new__(self._class)
        for name, value in self._constants:
            setattr(instance, name, value)
        return self._holding(instance, inputs)

    def _holding(self, instance: Any, inputs: Sequence[Tensor]) -> Any:
        for name, method in self._methods:
            setattr(instance, name, getattr(instance, method))
        return _fill(instance, self._builders, inputs)

    def function(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        instance = self.bind(inputs)
        result = instance.forward(*instance.inputs) if self._spread else instance.forward()
        return tuple([y for y in flatten(result) if type(y) not in PLAIN])

    def eager(self, inputs: Sequence[Tensor]) -> Call:
        # A copy of the last instance keeps whatever its calls stored, so a cached result shows.
        if self._instance is None:
            instance = self.bind(inputs)
        else:
            instance = self._holding(copy.copy(self._instance), inputs)
        self._instance = instance
        return partial(instance.forward, *instance.inputs) if self._spread else instance.forward

    def require_support(self) -> None:
        if not self.bind(self.specs).is_supported():
            raise Unsupported(f"{self.program.cls.__name__}.is_supported() returned False")

    @contextmanager
    def watching(self) -> Iterator[set[str]]:
        """Collect the names of the attributes that calls read meanwhile."""
        names: set[str] = set()

        def watch(instance: object, name: str) -> Any:
            names.add(name)
            return object.__getattribute__(instance, name)

        plain = self._class
        self._class = type(plain)(plain.__name__, (plain,), {"__getattribute__": watch})
        self._instance = None
        try:
            yield names
        finally:
            self._class, self._instance = plain, None


def _constant(value: Any) -> Builder:
    return lambda tensors: value


def _fill(instance: Any, builders: Sequence[tuple[str, Builder]], tensors: Sequence[Tensor]) -> Any:
    for name, build in builders:
        setattr(instance, name, build(tensors))
    return instance


def as_spec(value: Any, backward: bool) -> TensorSpec | None:
    """A tensor that a constructor made itself, as an input with those values. Else None."""
    framework = frameworks.framework_of(value)
    if framework is None or callable(value) or not hasattr(value, "__array__"):
        return None
    if isinstance(value, type | ModuleType) or hasattr(value, "assign"):  # A variable is state.
        return None
    shape, dtype = tuple(map(int, value.shape)), dtype_name(value.dtype)
    layout, gradient, strides, share = Layout.CONTIGUOUS, False, None, 1.0
    if framework == "torch":
        if str(value.layout) != "torch.strided":
            raise UsageError(f"an input must be a dense tensor, not {value.layout}")
        gradient = backward and value.requires_grad
        if not value.is_contiguous():
            fitting = [Layout.TRANSPOSED, Layout.CHANNELS_LAST][: value.ndim - 1]
            dense = (x for x in fitting if value.permute(x.order(value.ndim)).is_contiguous())
            layout = next(dense, layout)
            if layout is Layout.CONTIGUOUS:
                strides = tuple(value.stride())
                share /= math.prod(n for n, step in zip(shape, strides, strict=True) if not step)

    def data() -> Any:
        if framework != "torch":
            return value
        return (value.float() if dtype == "bfloat16" else value).numpy(force=True)

    given = Distribution.GIVEN
    return TensorSpec(
        shape, dtype, given, gradient, layout, data=data, read_share=share, strides=strides
    )
