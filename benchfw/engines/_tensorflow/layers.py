"""Real Keras layers: from Keras 3, from tf_keras and from tensorflow-addons."""

import importlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import tensorflow as tf

from benchfw._core.errors import Unsupported, install_hint
from benchfw._core.specs import LayerSpec, Tensor
from benchfw.engines._framework import Array

_ONLY_IN_KERAS_2 = "Keras 3 has no {}; tf_keras has: use --opt keras=2"


def _require(package: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise Unsupported(f"{package} is not installed; {install_hint('tensorflow')}")


def import_keras(version: str) -> Any:
    package = "tf_keras" if version == "2" else "keras"
    _require(package)
    keras = importlib.import_module(package)
    if (backend := keras.backend.backend()) != "tensorflow":
        raise Unsupported(f"Keras is set to run on {backend}; set KERAS_BACKEND=tensorflow")
    return keras


def package_of(value: object) -> str | None:
    """The Keras package that `value` is a layer of, if any."""
    for package in ("keras", "tf_keras"):
        if package in sys.modules and isinstance(value, sys.modules[package].layers.Layer):
            return package
    return None


def build(
    keras: Any, spec: LayerSpec, weights: Mapping[str, Array], dtype: str
) -> Callable[..., Tensor]:
    """The layer that `spec` describes. `weights` are in Keras's order."""
    if spec.kind.endswith("_norm") and dtype in ("float16", "bfloat16"):
        dtype = f"mixed_{dtype}"  # Without it, tf_keras normalises in half precision.
    layer = _constructor(keras, spec.kind, spec.arguments)(dtype=dtype)
    layer.build(tf.TensorShape(spec.arguments["shape"]))
    pairs = zip(weights.values(), layer.weights, strict=True)
    layer.set_weights([values.reshape(variable.shape) for values, variable in pairs])
    if "training" in spec.arguments:
        return partial(layer, training=spec.arguments["training"])
    return layer


def _constructor(keras: Any, kind: str, arguments: Mapping[str, Any]) -> Callable[..., Any]:
    layers, legacy = keras.layers, keras.__name__ == "tf_keras"

    class Empty(layers.Layer):  # type: ignore[name-defined]
        def call(self, inputs: Tensor) -> Tensor:
            return inputs

    match kind:
        case "empty":
            return Empty
        case "leaky_relu":
            return partial(layers.LeakyReLU, arguments["slope"])
        case "thresholded_relu" if legacy:
            return partial(layers.ThresholdedReLU, arguments["threshold"])
        case "thresholded_relu":
            raise Unsupported(_ONLY_IN_KERAS_2.format("ThresholdedReLU"))
        case "dropout":
            return partial(layers.Dropout, arguments["rate"])
        case "dense":
            return partial(layers.Dense, 1)
        case "conv":
            return partial(getattr(layers, f"Conv{len(arguments['shape']) - 2}D"), 1, 1)
        case "embedding":
            return partial(layers.Embedding, 1, 1)
        case "layer_norm":
            return partial(layers.LayerNormalization, epsilon=arguments["epsilon"])
        case "batch_norm":
            if arguments["fused"] and not legacy:
                raise Unsupported(_ONLY_IN_KERAS_2.format("fused BatchNormalization"))
            fused = {"fused": arguments["fused"]} if legacy else {}
            return partial(layers.BatchNormalization, epsilon=arguments["epsilon"], **fused)
    plain = ["PReLU", "ELU", "Softmax", "ReLU", "Masking", "Flatten"]
    return getattr(layers, {name.lower(): name for name in plain}[kind])


def _import_addons() -> Any:
    """tensorflow-addons was written for Keras 2, so this process's `tf.keras` becomes tf_keras."""
    if sys.version_info >= (3, 12) and importlib.util.find_spec("tensorflow_addons") is None:
        raise Unsupported("tensorflow-addons has no release for Python 3.12 or later")
    _require("tensorflow_addons")
    _require("tf_keras")
    # TensorFlow read the variable when it was imported, so its effect is repeated here.
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    api = "tf_keras.api._v2.keras"
    tf.keras = importlib.import_module(api)
    for name in [name for name in sys.modules if name.startswith(api)]:
        sys.modules["tensorflow.keras" + name.removeprefix(api)] = sys.modules[name]
    sys.modules["keras.src.engine"] = importlib.import_module("tf_keras.src.engine")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Its end of life, and the TensorFlow that it expects.
        return importlib.import_module("tensorflow_addons")


class AddonsInstanceNorm:
    """`tfa.layers.InstanceNormalization`, given gamma and beta as tensors to differentiate."""

    def __init__(self, dtype: str, channels: int, epsilon: float) -> None:
        # The default policy computes half precision in float32. In float16 the variance overflows.
        policy = "float64" if dtype == "float64" else "float32"
        layers = _import_addons().layers
        self.layer = layers.InstanceNormalization(axis=1, epsilon=epsilon, dtype=policy)
        self.layer.build(tf.TensorShape([None, channels, None]))
        self.layer.input_spec = None  # A volume may come flattened or not.
        self.compute_dtype = self.layer.compute_dtype

    def __call__(self, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        # Through vars(), as assigning an attribute would have Keras track the tensors.
        vars(self.layer).update(
            gamma=tf.cast(gamma, self.compute_dtype), beta=tf.cast(beta, self.compute_dtype)
        )
        return tf.cast(self.layer(x), x.dtype)
