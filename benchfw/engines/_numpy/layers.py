"""What each layer computes, in NumPy: the reference for the frameworks' own layer objects."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from benchfw._core.errors import Unsupported
from benchfw._core.specs import LayerSpec, Tensor
from benchfw.engines._framework import Array
from benchfw.engines._numpy.ops import RANDOM, ReferenceOps

_OPS = ReferenceOps()


def formula(spec: LayerSpec, weights: Mapping[str, Array]) -> Callable[..., Tensor]:
    """Every layer has one channel, so its weights are numbers."""
    if spec.kind == "addons_instance_norm":
        return partial(_OPS.instance_norm, eps=spec.arguments["epsilon"])
    numbers = {name: float(values.item()) for name, values in weights.items()}
    return partial(_apply, spec.kind, {**spec.arguments, **numbers})


def _apply(kind: str, given: Mapping[str, Any], x: Tensor) -> Tensor:
    match kind:
        case "empty" | "masking":  # Masking zeroes what equals its mask value, which is zero.
            return x
        case "leaky_relu":
            return np.where(x > 0, x, given["slope"] * x)
        case "prelu":
            return np.where(x > 0, x, given["weight"] * x)
        case "elu":
            return np.where(x > 0, x, np.expm1(x))
        case "thresholded_relu":
            return np.where(x > given["threshold"], x, 0.0)
        case "relu":
            return _OPS.relu(x)
        case "softmax":
            return _OPS.softmax(x)
        case "dropout":
            return x * (RANDOM.random(x.shape) >= given["rate"]) / (1 - given["rate"])
        case "flatten":
            return x.reshape(len(x), -1)
        case "dense" | "conv":
            return x * given["weight"] + given["bias"]
        case "embedding":
            return np.array([[given["weight"]]])[x]
        case "layer_norm" | "batch_norm":
            running = given.get("running_mean"), given.get("running_var")
            mean, variance = (x.mean(), x.var()) if given["training"] else running
            scale = given["weight"] / np.sqrt(variance + given["epsilon"])
            return (x - mean) * scale + given["bias"]
    raise Unsupported(f"there is no reference for a {kind} layer")
