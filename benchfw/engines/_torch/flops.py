"""The FLOPs of one ATen op, and the dtype that it computes in."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch

from benchfw._core.specs import Tensor
from benchfw.engines._framework import flatten
from benchfw.engines._ledger import attention_flops
from benchfw.engines._torch.checking import dtype_of

Arguments = Mapping[str, Any]
#: From an op's arguments by name and its first result.
Formula = Callable[[Arguments, Tensor], float]

#: The ops that multiply much. One of these that has no formula leaves the FLOPs unknown.
_MULTIPLYING = re.compile(
    r"(^|_)(b?mm|addb?mm|matmul|q?linear|trilinear$|q?conv(olution|[123]d)?|attention|transformer"
    r"|rnn|lstm(?!_cell)|gru(?!_cell)|fft|[cp]dist|euclidean_dist|cholesky|solve|ormqr|geqrf"
    r"|linalg(?!_vector_norm|_cross|_check))(_|$)"
)
_OWN_NAMESPACES = ("aten", "prim", "prims", "profiler", "quantized")


def unpacked(value: object) -> Iterator[Tensor]:
    """The tensors in an argument, also those in a quantised layer's packed weights."""
    for item in flatten(value):
        if isinstance(item, torch.Tensor):
            yield item
        elif isinstance(item, torch.ScriptObject):
            with suppress(Exception):
                yield from unpacked(item.__getstate__())


def _density(x: Tensor) -> float:
    return 1 if x.layout is torch.strided else x._nnz() / max(x.numel(), 1)


def _product(first: str, second: str) -> Formula:
    return lambda a, y: (
        2 * y.numel() * a[first].shape[-1] * _density(a[first]) * _density(a[second])
    )


def _convolution(image: Tensor, weight: Tensor) -> float:
    """`image` is the output, or a transposed convolution's input."""
    return 2 * image.numel() * math.prod(weight.shape[1:])


def _convolution_forward(a: Arguments, y: Tensor) -> float:
    return _convolution(a["input"] if a["transposed"] else y, a["weight"])


def _convolution_backward(a: Arguments, y: Tensor) -> float:
    image = a["input" if a["transposed"] else "grad_output"]
    return _convolution(image, a["weight"]) * sum(a["output_mask"][:2])


def _attention(a: Arguments, y: Tensor) -> float:
    query, key, value = (a[part].shape for part in ("query", "key", "value"))
    return attention_flops(query, key, value, causal=bool(a.get("is_causal")))


def _recurrent(*weights: str) -> Formula:
    """Each step of each sequence meets each matrix once."""

    def formula(a: Arguments, y: Tensor) -> float:
        matrices = (w for w in unpacked([a[name] for name in weights]) if w.ndim == 2)
        steps = math.prod(a["input"].shape[:-1])
        return 2 * steps * sum(w.numel() for w in matrices)

    return formula


def _gradients_of(formula: Formula) -> Formula:
    return lambda a, y: 2 * formula(a, y)


def _quantised_linear(a: Arguments, y: Tensor) -> float:
    return 2 * y.numel() * a["X"].shape[-1]


def _quantised_convolution(a: Arguments, y: Tensor) -> float:
    return _convolution(y, a["packed_weight"].unpack()[0])


_FORMULAS: dict[str, Formula] = {
    **dict.fromkeys(["mm", "bmm", "_int_mm", "_scaled_mm"], _product("self", "mat2")),
    **dict.fromkeys(["addmm", "_addmm_activation", "_sparse_addmm"], _product("mat1", "mat2")),
    **dict.fromkeys(
        ["_weight_int8pack_mm", "_weight_int4pack_mm", "_weight_int4pack_mm_for_cpu"],
        _product("self", "mat2"),
    ),
    "baddbmm": _product("batch1", "batch2"),
    "addbmm": lambda a, y: 2 * a["batch1"].numel() * y.shape[-1],
    "mv": _product("self", "vec"),
    "addmv": _product("mat", "vec"),
    **dict.fromkeys(["dot", "vdot"], lambda a, y: 2 * a["self"].numel()),
    **dict.fromkeys(["convolution", "_convolution"], _convolution_forward),
    "convolution_backward": _convolution_backward,
    "mkldnn_rnn_layer": _recurrent("weight0", "weight1"),
    "mkldnn_rnn_layer_backward": _gradients_of(_recurrent("weight1", "weight2")),
    "_cudnn_rnn": _recurrent("weight"),
    "_cudnn_rnn_backward": _gradients_of(_recurrent("weight")),
}
for _kind in (
    "flash_attention_for_cpu",
    "flash_attention",
    "efficient_attention",
    "cudnn_attention",
):
    _FORMULAS[f"_scaled_dot_product_{_kind}"] = _attention
    _FORMULAS[f"_scaled_dot_product_{_kind}_backward"] = _gradients_of(_attention)
#: Those of the namespace `quantized`, which multiply in int8.
_QUANTISED: dict[str, Formula] = {
    **dict.fromkeys(
        ["linear", "linear_relu", "linear_dynamic", "linear_relu_dynamic"], _quantised_linear
    ),
    **dict.fromkeys(
        [f"conv{rank}d{fused}" for rank in (1, 2, 3) for fused in ("", "_relu")],
        _quantised_convolution,
    ),
}


def of_op(op: Any, given: Arguments, result: Any) -> tuple[float, str] | None:
    """The op's FLOPs and their dtype, or None where they are unknown."""
    name = op.overloadpacket.__name__
    is_quantised = op.namespace == "quantized"
    formulas = _QUANTISED if is_quantised else _FORMULAS if op.namespace == "aten" else {}
    if formula := formulas.get(name.removesuffix("_")):
        first = next(x for x in given.values() if isinstance(x, torch.Tensor))
        flops = formula(given, next(unpacked(result), None))
        return flops, "int8" if is_quantised else dtype_of(first)
    if op.namespace not in _OWN_NAMESPACES or _MULTIPLYING.search(name):
        return None
    return 0, ""
