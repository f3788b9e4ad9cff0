"""PyTorch's way to call the ops whose declared parameters stand in another order.

No signature can take both orders. In `rms_norm(x, shape, w, eps=e)`, `w` lands on the declared
`eps`, and Python refuses the keyword. So each function here has a parameter for every position and
another for every name, and passes them on in the declared order. None at a position leaves the
choice to the name.

These functions run in timed calls. `*args` and `**kwargs` would be shorter, and cost five times as
much (about 300 ns against 60). Keyword-only parameters and helper functions also cost more.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from benchfw._core.ops.arguments import Extents, each
from benchfw._core.specs import Tensor

Op = Callable[..., Tensor]
_Class = TypeVar("_Class", bound=type)
#: The default where None is a value. A built-in, so that a bug report's script can name it.
_OMITTED = object


def _conv2d(declared: Op) -> Op:
    def conv2d(
        self: object,
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: Extents = 1,
        padding: Extents | str = 0,
        sixth: Any = None,
        seventh: Any = None,
        eighth: Any = None,
        groups: int = 1,
        layout: str = "NCHW",
        dilation: Extents = 1,
    ) -> Tensor:
        if sixth is None:
            pass
        elif type(seventh) is str:
            groups, layout, dilation = sixth, seventh, dilation if eighth is None else eighth
        elif seventh is not None:
            dilation, groups = sixth, seventh
        elif groups != 1 or x.shape[-1 if layout == "NHWC" else 1] == weight.shape[1]:
            # The number of groups is given, or the shapes allow only one.
            dilation = dilation if sixth == 1 else sixth
        else:
            groups = sixth
        return declared(self, x, weight, bias, stride, padding, groups, layout, dilation)

    return conv2d


def _max_pool2d(declared: Op) -> Op:
    def max_pool2d(
        self: object,
        x: Tensor,
        kernel_size: Extents,
        stride: Extents | None = 1,
        fourth: Any = None,
        fifth: Any = None,
        sixth: Any = None,
        seventh: Any = None,
        layout: str = "NCHW",
        padding: Extents = 0,
        dilation: Extents = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor:
        if type(fourth) is str:
            layout, padding = fourth, padding if fifth is None else fifth
        elif fourth is not None:
            padding, dilation = fourth, dilation if fifth is None else fifth
            ceil_mode, return_indices = sixth or ceil_mode, seventh or return_indices
        if (dilation != 1 and each(dilation, 2) != (1, 1)) or ceil_mode or return_indices:
            raise ValueError("max_pool2d takes no dilation, ceil_mode or return_indices")
        return declared(self, x, kernel_size, stride or kernel_size, layout, padding)

    return max_pool2d


def _avg_pool2d(declared: Op) -> Op:
    def avg_pool2d(
        self: object,
        x: Tensor,
        kernel_size: Extents,
        stride: Extents | None = 1,
        fourth: Any = None,
        fifth: Any = None,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        layout: str = "NCHW",
        padding: Extents = 0,
        ceil_mode: bool = False,
    ) -> Tensor:
        if type(fourth) is str:
            layout, padding = fourth, padding if fifth is None else fifth
        elif fourth is not None:
            padding, ceil_mode = fourth, fifth or ceil_mode
        if ceil_mode or not count_include_pad or divisor_override is not None:
            raise ValueError(
                "avg_pool2d takes no ceil_mode, count_include_pad=False or divisor_override"
            )
        return declared(self, x, kernel_size, stride or kernel_size, layout, padding)

    return avg_pool2d


def _batch_norm(declared: Op) -> Op:
    def batch_norm(
        self: object,
        x: Tensor,
        mean: Tensor = None,
        var: Tensor = None,
        fourth: Any = None,
        fifth: Any = None,
        sixth: Any = None,
        seventh: Any = None,
        eighth: Any = None,
        training: bool = False,
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
        layout: str = "NCHW",
        running_mean: Tensor = None,
        running_var: Tensor = None,
        momentum: float = 0.1,
    ) -> Tensor:
        if type(fourth) is not bool and (fourth is None or getattr(fourth, "ndim", 0) > 0):
            # PyTorch's order: weight, bias, training, momentum, eps.
            fourth, fifth, sixth, seventh, eighth = sixth, fourth, fifth, eighth, None
        return declared(
            self,
            x,
            running_mean if mean is None else mean,
            running_var if var is None else var,
            training if fourth is None else fourth,
            weight if fifth is None else fifth,
            bias if sixth is None else sixth,
            eps if seventh is None else seventh,
            layout if eighth is None else eighth,
        )

    return batch_norm


def _instance_norm(declared: Op) -> Op:
    def instance_norm(
        self: object,
        x: Tensor,
        second: Tensor = None,
        third: Tensor = None,
        fourth: Any = _OMITTED,
        fifth: Tensor = None,
        use_input_stats: bool | None = None,
        momentum: float | None = None,
        eps: float = 1e-5,
        weight: Tensor = None,
        bias: Tensor = None,
        running_mean: Tensor = None,
        running_var: Tensor = None,
    ) -> Tensor:
        if use_input_stats is not None and not use_input_stats:
            raise ValueError("instance_norm takes no use_input_stats=False; that is batch_norm")
        if fourth is None or (fourth is not _OMITTED and getattr(fourth, "ndim", 0) > 0):
            # PyTorch's order: running_mean, running_var, weight, bias.
            second, third = fourth, fifth
        elif fourth is not _OMITTED:
            eps = fourth
        elif (
            (second is not None and weight is not None)
            or (third is not None and bias is not None)
            or use_input_stats
            or momentum is not None
            or running_var is not None
        ):  # These keywords show that the positions hold running statistics.
            second = third = None
        weight, bias = weight if second is None else second, bias if third is None else third
        return declared(self, x, weight, bias, eps)

    return instance_norm


def _rms_norm(declared: Op) -> Op:
    def rms_norm(
        self: object,
        x: Tensor,
        second: Any = None,
        third: Any = _OMITTED,
        fourth: Any = _OMITTED,
        weight: Tensor = None,
        eps: Any = _OMITTED,
        normalized_shape: Sequence[int] | None = None,
    ) -> Tensor:
        if second is not None and not hasattr(second, "dtype"):
            # PyTorch's order: normalized_shape, weight, eps.
            second, third, fourth = None if third is _OMITTED else third, fourth, second
        weight = weight if second is None else second
        eps = eps if third is _OMITTED else third
        normalized_shape = normalized_shape if fourth is _OMITTED else fourth
        if eps is _OMITTED:
            eps = 1e-5 if normalized_shape is None else None
        return declared(self, x, weight, eps, normalized_shape)

    return rms_norm


def _scaled_dot_product_attention(declared: Op) -> Op:
    def scaled_dot_product_attention(
        self: object,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        fourth: Any = None,
        fifth: Any = None,
        sixth: Any = None,
        seventh: Any = None,
        causal: bool = False,
        attn_mask: Tensor = None,
        scale: float | None = None,
        enable_gqa: bool = False,
        dropout_p: float = 0.0,
        is_causal: bool = False,
    ) -> Tensor:
        if (fourth is not None and getattr(fourth, "ndim", 0) > 0) or (
            fifth is not None and type(fifth) in (float, int)
        ):
            # PyTorch's order: attn_mask, dropout_p, is_causal.
            fourth, fifth, sixth, dropout_p = sixth, fourth, None, fifth or dropout_p
        if dropout_p:
            raise ValueError(f"attention's dropout_p must be 0, not {dropout_p!r}")
        return declared(
            self,
            query,
            key,
            value,
            fourth or causal or is_causal,
            attn_mask if fifth is None else fifth,
            scale if sixth is None else sixth,
            seventh or enable_gqa,
        )

    return scaled_dot_product_attention


def _embedding(declared: Op) -> Op:
    def embedding(
        self: object, index: Tensor, table: Tensor = None, weight: Tensor = None
    ) -> Tensor:
        return declared(self, index, weight if table is None else table)

    return embedding


_ADAPTERS = {
    "avg_pool2d": _avg_pool2d,
    "batch_norm": _batch_norm,
    "conv2d": _conv2d,
    "embedding": _embedding,
    "instance_norm": _instance_norm,
    "max_pool2d": _max_pool2d,
    "rms_norm": _rms_norm,
    "scaled_dot_product_attention": _scaled_dot_product_attention,
}


def taking_torch_calls(ops: _Class) -> _Class:
    """Have a framework's ops take PyTorch's arguments as well as their declared ones."""
    for name, adapter in _ADAPTERS.items():
        declared = getattr(ops, name)
        setattr(ops, name, functools.wraps(declared)(adapter(declared)))
    return ops
