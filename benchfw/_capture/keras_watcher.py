"""Marks the layers of a Keras pass, which runs eagerly."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import Any
from unittest.mock import patch

import tensorflow as tf
from tensorflow.python.eager.record import could_possibly_record

from benchfw._capture.timeline import BETWEEN, WATCHER, Clock, Watcher, backward_of
from benchfw.engines._framework import Call, Framework


def clock(framework: Framework) -> Clock:
    """TensorFlow offers no events, so on a GPU each reading waits for the device."""

    def now() -> float:
        framework.wait(None)
        return perf_counter()

    return Clock(now)


def packages() -> Iterator[Any]:
    return (sys.modules[name] for name in ("keras", "tf_keras") if name in sys.modules)


def is_built_in(layer: Any, keras: Any) -> bool:
    return getattr(keras.layers, type(layer).__name__, None) is type(layer)


class KerasWatcher(Watcher):
    """A model, and a layer of the user's own that holds others, count by the layers inside."""

    _is_inside = False

    def run(self, call: Call) -> None:
        with ExitStack() as stack:
            for keras in packages():
                base = keras.layers.Layer
                stack.enter_context(patch.object(base, "__call__", self._watched(keras)))
            self.timeline.begin(BETWEEN)
            call()
            self.timeline.begin(WATCHER)

    def _watched(self, keras: Any) -> Any:
        plain = keras.layers.Layer.__call__

        def watched(layer: Any, *args: Any, **kwargs: Any) -> Any:
            inner = layer._flatten_layers(include_self=False, recursive=False)
            if self._is_inside or not (is_built_in(layer, keras) or not list(inner)):
                return plain(layer, *args, **kwargs)
            return self._call(keras, layer, partial(plain, layer, *args, **kwargs))

        return watched

    def _call(self, keras: Any, layer: Any, call: partial[Any]) -> Any:
        index = len(self.called)
        self.called.append(type(layer))
        self._is_inside = True
        self.timeline.begin(index)
        try:
            result = call()
        finally:
            self.timeline.begin(BETWEEN)
            self._is_inside = False
        if could_possibly_record():
            self.timeline.begin(WATCHER)
            result = tf.nest.map_structure(partial(self._marked, index), result)
            self.timeline.begin(BETWEEN)
        return result

    def _marked(self, index: int, y: Any) -> Any:
        """The same tensor, whose gradient begins the layer's backward pass on the timeline."""

        def gradient(cotangent: Any) -> Any:
            self.timeline.begin(backward_of(index))
            return cotangent

        if not (tf.is_tensor(y) and y.dtype.is_floating):
            return y
        marked = tf.custom_gradient(lambda x: (x, gradient))(y)
        if (mask := getattr(y, "_keras_mask", None)) is not None:
            marked._keras_mask = mask
        return marked
