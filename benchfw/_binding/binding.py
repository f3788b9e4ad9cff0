"""Makes a program a function of a flat list of one framework's tensors."""

import copy
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

from benchfw._binding import values
from benchfw._binding.calibration import Calibration
from benchfw._binding.program import Program, children_of
from benchfw._binding.results import Keys, tensor_keys
from benchfw._core.errors import Unsupported
from benchfw._core.ops import Ops
from benchfw._core.ops.weights import stand_in
from benchfw._core.specs import Assembly, Composite, LayerSpec, Tensor, TensorSpec
from benchfw._sources import snapshot
from benchfw.engines._framework import PLAIN, Array, Call, Framework, Staged, flatten

#: Rebuilds one attribute's value around a flat list of tensors.
Builder = Callable[[Sequence[Tensor]], Any]


def _with_ops(cls: type, ops: type[Ops]) -> Any:
    """`cls` with a framework's ops behind it, so that `self.softmax` goes straight there."""
    return type(cls)(cls.__name__, (cls, ops), {"__module__": cls.__module__})


class Binding:
    """Copies a benchmark with one framework's tensors, layers and ops. It implements `Bound`."""

    def __init__(
        self, program: Program, framework: Framework, kernels: Collection[int] = ()
    ) -> None:
        self.program, self.framework = program, framework
        #: The indices of the weights that come in the framework's own order.
        self.kernels = kernels
        self.constants: Collection[int] = ()
        self.changing: Mapping[int, Collection[int]] = {}
        self.identity = repr((program.cls.__module__, program.cls.__name__, program.case.config))
        self.onnx_file, self.trains = program.onnx_file, program.trains
        self.calibration = Calibration(program)
        self.specs: Sequence[TensorSpec] = program.specs
        self.backward, self.backward_alone = program.backward, program.backward_alone
        self.wanted: Sequence[int] = [i for i, spec in enumerate(self.specs) if spec.requires_grad]
        self.layers: Sequence[Any] = []
        self.weights: Sequence[Tensor] = []
        self.held_weights: Sequence[Tensor] = []
        #: The outputs' keys, once a call has been watched.
        self.keys: Sequence[Keys] = ()
        self._needs_gradients = program.backward or program.trains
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
        self._results_in = program.results_in
        takes = inspect.signature(program.benchmark.forward).parameters
        self._spread = bool(takes) and hasattr(program.benchmark, "inputs")

    def _builder(self, value: Any) -> Builder | None:
        """What rebuilds `value` with the framework's tensors and layers. None if it can stay."""
        if (slot := self.program.slots.get(id(value))) is not None:
            return lambda tensors: tensors[slot]
        if isinstance(value, LayerSpec):
            layer = self._layers.setdefault(id(value), self._layer(value))
            return lambda tensors: layer
        children = children_of(value)
        if not children and id(value) not in self._layers:
            if self.framework.adopt(value, self._needs_gradients) is not None:
                self._layers[id(value)] = value
                self._adopted.append(value)
            return None
        found = [self._builder(child) for child in children]
        if not any(found):
            return None
        parts = [build or _constant(child) for build, child in zip(found, children, strict=True)]
        if isinstance(value, Assembly):
            return lambda tensors: _assembled(value, parts[0], tensors)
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
            name: values.draw_alike(weight, (self.program.seed, 1000 + len(self._layers), index))
            for index, (name, weight) in enumerate(spec.weights.items())
        }
        return self.framework.layer(spec, weights)

    @property
    def layer_ids(self) -> list[int]:
        """For each of `layers`, the id of what the benchmark holds in its place."""
        return list(self._layers)

    def collect_weights(self) -> None:
        adopt = self.framework.adopt
        found = [adopt(layer, self._needs_gradients) or () for layer in self._adopted]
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
        if self.kernels and inputs is not self.specs:
            inputs = [stand_in(x) if i in self.kernels else x for i, x in enumerate(inputs)]
        return _fill(instance, self._builders, inputs)

    def function(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        instance = self.bind(inputs)
        result = instance.forward(*instance.inputs) if self._spread else instance.forward()
        changed = [inputs[index] for index in self._results_in]
        return tuple([y for y in flatten([result, changed]) if type(y) not in PLAIN])

    def eager(self, inputs: Sequence[Tensor]) -> Call:
        # A copy of the last instance keeps whatever its calls stored, so a cached result shows.
        if self._instance is None:
            instance = self.bind(inputs)
        else:
            instance = self._holding(copy.copy(self._instance), inputs)
        self._instance = instance
        call = partial(instance.forward, *instance.inputs) if self._spread else instance.forward
        if changed := [inputs[index] for index in self._results_in]:
            return lambda: (call(), *changed)
        return Staged(partial(self._prepared, instance, call)) if self.program.is_staged else call

    def _prepared(self, instance: Any, call: Call) -> Call:
        instance._before_timed_call()
        self.framework.wait(None)
        return call

    @property
    def instance(self) -> Any:
        """The copy of the benchmark that `eager` has made last, if any."""
        return self._instance

    @contextmanager
    def as_reference(
        self, dtype: str | None, weights: Sequence[Array], seed: int
    ) -> Iterator[None]:
        """`Framework.as_reference`. The timed code shares its state, so all of that is put back."""
        held = []
        if self.program.is_users:
            held += snapshot.held_by([*(value for _, value in self._constants), *self.layers])
            held += snapshot.held_by_code(self.program.cls.forward)
        with (
            snapshot.restored(held),
            self.framework.restoring(held, snapshot.MOST_ELEMENTS),
            self.framework.as_reference(self, dtype, weights, seed),
        ):
            yield

    def require_support(self) -> None:
        if not self.bind(self.specs).is_supported():
            raise Unsupported(f"{self.program.cls.__name__}.is_supported() returned False")
        self.framework.require_applicable(self)

    def notes(self) -> Sequence[str]:
        """What the benchmark tells the reader of its row."""
        return self.bind(self.specs)._notes()

    @contextmanager
    def watching(self) -> Iterator[set[str]]:
        """Collect the names of the attributes that calls read meanwhile, and set `keys`."""
        names: set[str] = set()

        def watch(instance: object, name: str) -> Any:
            names.add(name)
            return object.__getattribute__(instance, name)

        def forward(instance: Any, *inputs: Tensor) -> Any:
            result = cast(Any, super(watched, instance)).forward(*inputs)
            self.keys = tensor_keys(result)
            return result

        def before_call(instance: Any) -> None:
            """What is read off the clock is not read by the call."""
            earlier = set(names)
            cast(Any, super(watched, instance))._before_timed_call()
            names.intersection_update(earlier)

        plain = self._class
        members: dict[str, object] = {
            "__getattribute__": watch,
            "forward": forward,
            "_before_timed_call": before_call,
        }
        watched: Any = type(plain)(plain.__name__, (plain,), members)
        self._class = watched
        self._instance = None
        try:
            yield names
        finally:
            self._class, self._instance = plain, None


def _assembled(assembly: Assembly, parts: Builder, tensors: Sequence[Tensor]) -> Any:
    """Hooks such as `is_supported` are bound to the specs themselves."""
    return assembly if isinstance(tensors[0], TensorSpec) else assembly.assemble(parts(tensors))


def _constant(value: Any) -> Builder:
    return lambda tensors: value


def _fill(instance: Any, builders: Sequence[tuple[str, Builder]], tensors: Sequence[Tensor]) -> Any:
    for name, build in builders:
        setattr(instance, name, build(tensors))
    return instance
