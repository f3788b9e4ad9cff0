"""Spells a PyTorch call with a portable op. Ops are named alike, so most need no entry here."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from benchfw._capture.calls import Call
from benchfw._core.ops import GROUPS
from benchfw._core.ops.arguments import IGNORED_LABEL, Extents, machine_epsilon

_DECLARED = {name: op for group in GROUPS.values() for name, op in group.items()}
#: What these cost depends on strides, which other frameworks lack, or they mean something else.
_NOT_THE_SAME = {"contiguous", "copy", "permute", "reshape", "split", "transpose"}
_ARITHMETIC = {"add": "iadd", "sub": "isub", "mul": "imul", "div": "itruediv", "pow": "ipow"}
_REFLECTED = {f"r{name}": name for name in _ARITHMETIC} | {"rtruediv": "div"}
_NAMES = _REFLECTED | {"mm": "matmul", "bmm": "matmul", "concat": "cat", "concatenate": "cat"}
_NAMES |= {"clip": "clamp", "multiply": "mul", "true_divide": "div", "truediv": "div"}
#: PyTorch's positional parameters by our names, where the order differs. We lack those named `_`.
_ORDERS = {
    "avg_pool2d": "x kernel_size stride padding",
    "batch_norm": "x mean var weight bias training _ eps",
    "conv2d": "x weight bias stride padding dilation groups",
    "instance_norm": "x _ _ weight bias _ _ eps",
    "max_pool2d": "x kernel_size stride padding",
    "rms_norm": "x normalized_shape weight eps",
    "scaled_dot_product_attention": "query key value attn_mask _ causal",
    **dict.fromkeys(_REFLECTED, "y x"),
}
_KEYWORDS = {"input": "x", "other": "y", "exponent": "y", "axis": "dim"}
_KEYWORDS |= {"is_causal": "causal"}
_KEYWORDS |= {"running_mean": "mean", "running_var": "var"}
#: A parameter that has PyTorch's name beside it has a default, and is required all the same.
_SECOND_NAMES = {"xs": "tensors", "shape": "normalized_shape", "groups": "num_groups"}


@dataclass(frozen=True)
class Spelling:
    """A call of `function` that may give the same result. Only running it shows that."""

    name: str
    function: str
    #: By the names of their parameters.
    args: Mapping[str, Any]
    kwargs: Mapping[str, Any]
    in_place: bool = False


def spelling(call: Call) -> Spelling | None:
    """Arguments that the portable op lacks are left out."""
    name = _NAMES.get(call.name, call.name)
    if name not in _DECLARED or name in _NOT_THE_SAME or call.autocast or "out" in call.kwargs:
        return None
    floats = [x.is_floating_point() for x in call.tensors]
    promotes = name in _ARITHMETIC and len({x.dtype for x in call.tensors}) > 1
    if promotes or not any(floats):  # Frameworks promote types differently.
        return None
    if name == "einsum":
        return Spelling(name, "self.einsum", {f"x{i}": x for i, x in enumerate(call.args)}, {})
    parameters = dict(list(inspect.signature(_DECLARED[name]).parameters.items())[1:])
    given = dict(zip(_ORDERS.get(call.name, " ".join(parameters)).split(), call.args, strict=False))
    given |= {k if k in parameters else _KEYWORDS.get(k, k): v for k, v in call.kwargs.items()}
    for first, second in _SECOND_NAMES.items():
        if first in parameters and second in given:
            given[first] = given.pop(second)
    if name.endswith("_pool2d") and not given.get("stride"):
        given["stride"] = given.get("kernel_size")
    if name == "rms_norm" and given.get("eps") is None:
        given["eps"] = machine_epsilon(call.tensors[0].dtype is torch.float64)
    if name == "rms_norm" and len(given["normalized_shape"]) == 1:
        del given["normalized_shape"]  # That leaves the extent free to change.
    if name == "cross_entropy":  # Only PyTorch ignores labels at no cost.
        ignored = given.get("ignore_index", IGNORED_LABEL)
        given["ignore_index"] = ignored if (given["target"] == ignored).any() else None
    # Autograd cannot change an input in place.
    in_place = call.in_place and not any(operand.requires_grad for operand in call.operands)
    # Other activations, applied to their own result in call after call, would shrink it to nothing.
    in_place &= name in _ARITHMETIC or name == "relu"
    given["inplace"] = in_place
    args: dict[str, Any] = {}
    kwargs: dict[str, Any] = {}
    for index, (key, parameter) in enumerate(parameters.items()):
        value = _shortened(given.get(key), parameter.annotation)
        is_tensor = isinstance(value, torch.Tensor)
        required = parameter.default is parameter.empty or _SECOND_NAMES.get(key) in parameters
        if required or (is_tensor and index == len(args)):
            args[key] = value
        elif is_tensor or (value is not None and value != parameter.default):
            kwargs[key] = value
    by_operator = in_place and name in _ARITHMETIC
    function = f"operator.{_ARITHMETIC[name]}" if by_operator else f"self.{name}"
    return Spelling(name, function, args, kwargs, in_place)


def _shortened(value: Any, annotation: object) -> Any:
    """`stride=(2, 2)` as `stride=2`."""
    repeats = isinstance(value, tuple | list) and annotation in (Extents, Extents | str)
    return value[0] if repeats and len(set(value)) == 1 else value
