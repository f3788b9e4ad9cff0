"""JAX's normalisations."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import lax

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import machine_epsilon, required, trailing_axes
from benchfw._core.specs import Tensor
from benchfw.engines._jax.tensors import affine, wide


def _standardise(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    # Not jax.nn.standardize, whose one-pass variance cancels when the mean is large.
    y = wide(x)
    y -= y.mean(tuple(axes), keepdims=True)
    return y * lax.rsqrt(jnp.square(y).mean(tuple(axes), keepdims=True) + eps)


class Norms(SharedOps):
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
        channel = x.ndim - 1 if layout == "NHWC" else 1
        trailing = x.ndim - 1 - channel
        if training:
            y = _standardise(x, [dim for dim in range(x.ndim) if dim != channel], eps)
        else:
            index = (..., *[None] * trailing)
            y = (wide(x) - wide(mean)[index]) * lax.rsqrt(wide(var) + eps)[index]
        return affine(y, weight, bias, trailing).astype(x.dtype)

    def instance_norm(
        self, x: Tensor, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        y = _standardise(x, range(2, x.ndim), eps)
        return affine(y, weight, bias, x.ndim - 2).astype(x.dtype)

    def layer_norm(
        self,
        x: Tensor,
        shape: Sequence[int] = (),
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
        normalized_shape: Sequence[int] = (),
    ) -> Tensor:
        shape = shape or required("normalized_shape", normalized_shape)
        y = _standardise(x, range(x.ndim - len(shape), x.ndim), eps)
        return affine(y, weight, bias).astype(x.dtype)

    def group_norm(
        self,
        x: Tensor,
        groups: int = 0,
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
        num_groups: int = 0,
    ) -> Tensor:
        groups = groups or required("num_groups", num_groups)
        y = _standardise(x.reshape(len(x), groups, -1), [2], eps).reshape(x.shape)
        return affine(y, weight, bias, x.ndim - 2).astype(x.dtype)

    def rms_norm(
        self,
        x: Tensor,
        weight: Tensor = None,
        eps: float | None = 1e-5,
        normalized_shape: Sequence[int] | None = None,
    ) -> Tensor:
        eps = machine_epsilon(x.dtype == jnp.float64) if eps is None else eps
        y, over = wide(x), trailing_axes(x.shape, normalized_shape)
        y *= lax.rsqrt(jnp.square(y).mean(over, keepdims=True) + eps)
        return affine(y, weight, None).astype(x.dtype)
