"""The `torch.nn` equivalents of the Keras layers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from benchfw._core.errors import Unsupported
from benchfw._core.specs import LayerSpec
from benchfw.engines._framework import Array


def build(spec: LayerSpec, weights: Mapping[str, Array], device: Any, dtype: Any) -> Any:
    """The module that `spec` describes. `weights` are named as its attributes are."""
    module = _module(spec.kind, spec.arguments).requires_grad_(False).to(device, dtype)
    for name, values in weights.items():
        getattr(module, name).copy_(torch.tensor(values))
    return module.train(spec.arguments.get("training", False))


def _module(kind: str, arguments: Mapping[str, Any]) -> Any:
    match kind:
        case "empty":
            return nn.Identity()
        case "leaky_relu":
            return nn.LeakyReLU(arguments["slope"])
        case "prelu":
            return nn.PReLU()
        case "elu":
            return nn.ELU()
        case "thresholded_relu":
            return nn.Threshold(arguments["threshold"], 0.0)
        case "softmax":
            return nn.Softmax(-1)
        case "relu":
            return nn.ReLU()
        case "dropout":
            return nn.Dropout(arguments["rate"])
        case "dense":
            return nn.Linear(1, 1)
        case "layer_norm":
            return nn.LayerNorm(1, arguments["epsilon"])
        case "flatten":
            return nn.Flatten()
        case "conv":
            return getattr(nn, f"Conv{len(arguments['shape']) - 2}d")(1, 1, 1)
        case "embedding":
            return nn.Embedding(1, 1)
        case "batch_norm" if not arguments["fused"]:
            raise Unsupported("torch.nn has no batch norm that is not fused")
        case "batch_norm" if arguments["training"]:
            raise Unsupported("torch.nn.BatchNorm2d refuses to train on one value per channel")
        case "batch_norm":
            return nn.BatchNorm2d(1, arguments["epsilon"])
        case "addons_instance_norm":
            raise Unsupported("tensorflow-addons runs on the TensorFlow engines only")
    raise Unsupported(f"torch.nn has no {kind} layer")
