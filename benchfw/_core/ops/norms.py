"""Normalisations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from benchfw._core.ops.arguments import machine_epsilon, required, trailing_axes
from benchfw._core.ops.declaring import IMAGE, MATRIX, case
from benchfw._core.ops.numerics import affine, like, wide
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np

_CHANNELS = IMAGE[1:2]


def _standardise(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    # NumPy sums pairwise only along contiguous memory; elsewhere float32 would lose digits.
    over = tuple(axes)
    exact = None if over == tuple(range(x.ndim - len(over), x.ndim)) else np.float64
    x = wide(x)
    y = x - like(x.mean(over, exact, keepdims=True), x)
    y /= np.sqrt(like(np.square(y).mean(over, exact, keepdims=True), x) + eps)
    return y


class Norms:
    @case(
        IMAGE, _CHANNELS, _CHANNELS, call=lambda o, x, *wb: o.batch_norm(x, None, None, True, *wb)
    )
    def batch_norm(
        self,
        x: Tensor,
        mean: Tensor,
        var: Tensor,
        training: bool = False,
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
        layout: str = "NCHW",
    ) -> Tensor:
        """Normalise each channel. Training uses the batch's statistics and updates nothing.

        It also takes PyTorch's `(x, running_mean, running_var, weight, bias, training, momentum,
        eps)`.
        """
        channel = x.ndim - 1 if layout == "NHWC" else 1
        trailing = x.ndim - 1 - channel
        if training:
            y = _standardise(x, [dim for dim in range(x.ndim) if dim != channel], eps)
        else:
            index = (..., *[None] * trailing)
            y = wide(x) - mean[index]
            y /= np.sqrt(wide(var)[index] + eps)
        return like(affine(y, weight, bias, trailing), x)

    @case(IMAGE, _CHANNELS, _CHANNELS, call=lambda o, x, *wb: o.instance_norm(x, *wb, 0.5))
    def instance_norm(
        self, x: Tensor, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        """Normalise each channel of each sample of `x` [N, C, ...].

        It also takes PyTorch's `(x, running_mean, running_var, weight, bias, use_input_stats,
        momentum, eps)`, and updates no statistics.
        """
        return like(affine(_standardise(x, range(2, x.ndim), eps), weight, bias, x.ndim - 2), x)

    @case(IMAGE, (9, 11), (9, 11), call=lambda o, x, *wb: o.layer_norm(x, [9, 11], *wb, 0.5))
    def layer_norm(
        self,
        x: Tensor,
        shape: Sequence[int] = (),
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
        normalized_shape: Sequence[int] = (),
    ) -> Tensor:
        """Normalise over the trailing dimensions, whose extents are `shape`.

        PyTorch's name for it is `normalized_shape`.
        """
        shape = shape or required("normalized_shape", normalized_shape)
        y = _standardise(x, range(x.ndim - len(shape), x.ndim), eps)
        return like(affine(y, weight, bias), x)

    @case(IMAGE, _CHANNELS, _CHANNELS, call=lambda o, x, *wb: o.group_norm(x, 2, *wb, 0.5))
    def group_norm(
        self,
        x: Tensor,
        groups: int = 0,
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
        num_groups: int = 0,
    ) -> Tensor:
        """Normalise each of the `groups`, or `num_groups`, of channels of each `x` [N, C, ...]."""
        groups = groups or required("num_groups", num_groups)
        y = _standardise(x.reshape(len(x), groups, -1), [2], eps).reshape(x.shape)
        return like(affine(y, weight, bias, x.ndim - 2), x)

    @case(MATRIX, MATRIX[1:], call=lambda o, x, w: o.rms_norm(x, w, 0.5))
    @case(IMAGE, (9, 11), call=lambda o, x, w: o.rms_norm(x, (9, 11), w, eps=0.5))
    def rms_norm(
        self,
        x: Tensor,
        weight: Tensor = None,
        eps: float | None = 1e-5,
        normalized_shape: Sequence[int] | None = None,
    ) -> Tensor:
        """Divide by the root mean square over the last dimension, or over `normalized_shape`.

        It also takes PyTorch's `(x, normalized_shape, weight, eps)`. With a shape, `eps` defaults
        to None, which is the machine epsilon of float32, or of float64 for such an `x`.
        """
        eps = machine_epsilon(x.dtype == np.float64) if eps is None else eps
        over = trailing_axes(x.shape, normalized_shape)
        y = x / np.sqrt(np.square(wide(x)).mean(over, keepdims=True) + eps)
        return like(affine(y, weight, None), x)
