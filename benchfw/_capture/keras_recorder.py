"""Records one Keras pass: its distinct layers, and a benchmark file for each."""

import ast
import inspect
import math
import pprint
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from benchfw._binding.prepared import PreparedCase
from benchfw._capture.keras_watcher import KerasWatcher, is_built_in
from benchfw._capture.recording import Distinct, Recording
from benchfw._capture.timeline import BETWEEN, WATCHER, Timeline
from benchfw._core.case import spell
from benchfw._core.dtypes import ITEMSIZE
from benchfw.engines._framework import Call

#: What a config has where the constructor was given None.
_USUAL = ("linear", "channels_last")
_FILE = '''"""{about}

benchfw --load {name}.py --mode={mode}
"""

import benchfw
import {package}

CONFIG = {config}


@benchfw.register_benchmark_class
class Op(benchfw.Benchmark):
    name = "{name}"
    configs = [[]]
    default_dtype = "{dtype}"
    framework = "tensorflow"

    def __init__(self, mode, device, dtype):
        super().__init__(mode, device, dtype)
        self.layer = {package}.layers.{cls}.from_config(dict(CONFIG))
        self.inputs = [{inputs}]

    def forward(self, {names}):
        return self.layer({arguments})
'''


def layers_of(prepared: PreparedCase) -> Iterator[tuple[str, Any]]:
    return ((layer.name, layer) for layer in prepared.bound.layers if hasattr(layer, "name"))


def record(prepared: PreparedCase, timeline: Timeline, call: Call) -> Recording:
    recorder = _Recorder(timeline, prepared.program.case.dtype)
    recorder.run(call)
    return Recording(recorder, recorder.ops, recorder.calls)


class _Word(str):
    """Text that stands in source code without quotes."""

    def __repr__(self) -> str:
        return str(self)


class _Recorder(KerasWatcher):
    def __init__(self, timeline: Timeline, dtype: str) -> None:
        super().__init__(timeline)
        self._dtype = dtype
        self.ops: dict[str, Distinct] = {}
        self.calls: dict[int, tuple[str, str | None]] = {}

    def _call(self, keras: Any, layer: Any, call: partial[Any]) -> Any:
        index, result = len(self.called), super()._call(keras, layer, call)
        self.timeline.begin(WATCHER)
        given = {k: v for k, v in call.keywords.items() if _is_set(v)}
        found = _LayerCall(keras, layer, call.args[1:], given, self._dtype)
        if found.key not in self.ops:
            self.ops[found.key] = found.distinct()
        self.calls[index] = found.key, layer.name
        self.timeline.begin(BETWEEN)
        return result


def _is_set(value: Any) -> bool:
    return any(leaf is not None and leaf is not False for leaf in tf.nest.flatten(value))


def _is_literal(value: Any) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


def _without_names(config: Any) -> Any:
    """A config without names, which differ between layers that are alike.

    A dtype policy is replaced by its name, which says all about it.
    """
    if not isinstance(config, dict):
        return config
    if "Policy" in config.get("class_name", ""):
        return config["config"]["name"]
    kept = (key for key in config if key not in ("name", "shared_object_id"))
    return {key: _without_names(config[key]) for key in kept}


class _LayerCall:
    def __init__(
        self, keras: Any, layer: Any, args: Sequence[Any], kwargs: Mapping[str, Any], dtype: str
    ) -> None:
        self._keras, self._layer, self._dtype = keras, layer, dtype
        self._args, self._kwargs = args, kwargs
        self._tensors = list(filter(tf.is_tensor, tf.nest.flatten([args, kwargs])))
        self._is_built_in = is_built_in(layer, keras) and type(layer).__name__ != "Lambda"
        self._config = _without_names(layer.get_config()) if self._is_built_in else {}
        # Nothing says what two layers of the user's own have in common.
        identity = self._config if self._is_built_in else layer.name
        self.key = repr([type(layer).__name__, identity, self._described()])

    def _described(self) -> str:
        def shape(x: Any) -> Any:
            if not tf.is_tensor(x):
                return x if _is_literal(x) else _Word(type(x).__name__)
            own = "" if x.dtype.name == self._dtype else f":{x.dtype.name}"
            return _Word((spell(tuple(x.shape)) or "()") + own)

        names = [*inspect.signature(self._layer.call).parameters]
        given = dict(zip(names, self._args, strict=False)) | dict(self._kwargs)
        given = tf.nest.map_structure(shape, given) | dict(self._settings())
        return ", ".join(f"{name}={value!r}" for name, value in given.items())

    def _settings(self) -> Iterator[tuple[str, Any]]:
        """The layer's settings that are not the constructor's defaults."""
        for name, parameter in inspect.signature(type(self._layer)).parameters.items():
            value = self._config.get(name)
            is_usual = value is None or value in _USUAL or value == parameter.default
            is_repeated = isinstance(value, tuple) and set(value) == {parameter.default}
            if not (is_usual or is_repeated or isinstance(value, dict)):
                yield name, value

    def _obstacle(self) -> str | None:
        if not (self._is_built_in and _is_literal(self._config)):
            return "it runs code of the model's own, which no file of ours can hold"
        others = [x for x in tf.nest.flatten([self._args, self._kwargs]) if not tf.is_tensor(x)]
        is_dense = all(isinstance(x, tf.Tensor) and x.dtype.name in ITEMSIZE for x in self._tensors)
        if not (is_dense and self._tensors and _is_literal(others)):
            return "an argument is neither a plain dense tensor nor a constant"
        return None

    def distinct(self) -> Distinct:
        obstacle = self._obstacle()
        sizes = (math.prod(w.shape) * tf.as_dtype(w.dtype).size for w in self._layer.weights)
        return Distinct(
            type(self._layer).__name__.lower(),
            self._described(),
            obstacle,
            None if obstacle else partial(self._file, list(map(self._spec, self._tensors))),
            weight_bytes=sum(sizes),
        )

    def _spec(self, x: Any) -> str:
        shape, values = list(x.shape), x.numpy()
        if x.dtype.is_bool:
            return f"self.rand_mask({shape}, {np.mean(values):.3g})"
        if x.dtype.is_integer:
            return f'self.randint({values.min()}, {values.max() + 1}, {shape}, "{x.dtype.name}")'
        low, high = float(values.min()), float(values.max())
        dtype = "" if x.dtype.name == self._dtype else f', dtype="{x.dtype.name}"'
        drawn = f"self.rand({shape}{dtype}, requires_grad=self.requires_grad)"
        if not 0 < high - low < math.inf:
            return drawn
        return f"{drawn} * {0.99 * (high - low):.3g} + {low:.3g}"

    def _file(self, specs: Sequence[str], name: str, mode: str) -> str:
        names = [_Word(f"x{index}") for index in range(len(specs))]
        waiting = iter(names)
        args, kwargs = tf.nest.map_structure(
            lambda x: next(waiting) if tf.is_tensor(x) else x, [self._args, self._kwargs]
        )
        cls = type(self._layer).__name__
        return _FILE.format(
            about=f"A Keras layer, {cls}, with fresh weights.",
            name=name,
            mode=mode,
            package=self._keras.__name__,
            config=pprint.pformat(self._config, width=90, sort_dicts=False),
            dtype=self._dtype,
            cls=cls,
            inputs=", ".join(specs),
            names=", ".join(names),
            arguments=", ".join([*map(repr, args), *(f"{k}={v!r}" for k, v in kwargs.items())]),
        )
