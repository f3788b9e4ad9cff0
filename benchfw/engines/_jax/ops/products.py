"""JAX's matrix products, attention and Fourier transforms."""

import math
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import (
    fft_scale,
    folded_heads,
)
from benchfw._core.ops.weights import kernel_of
from benchfw._core.specs import Tensor
from benchfw.engines._jax.tensors import affine, wide


def _transformed(transform: Any, x: Tensor, n: int | None, dim: int, norm: str | None) -> Tensor:
    scale = fft_scale(norm, n or x.shape[dim])
    y = transform(wide(x), n, dim)
    return y if scale == 1 else y * scale


def _compute_capability() -> float:
    """The GPU's compute capability. It is 0 on a CPU, where no default device is set."""
    return float(getattr(jax.config.jax_default_device, "compute_capability", 0))


def _has_cudnn_kernel(query: Tensor, key: Tensor, value: Tensor) -> bool:
    half = query.dtype == key.dtype == value.dtype and query.dtype in (jnp.float16, jnp.bfloat16)
    alike = query.ndim == 4 and key.shape == value.shape and key.shape[::3] == query.shape[::3]
    # For one query there is no matrix of scores to save, and cuDNN may have no backward pass.
    return _compute_capability() >= 8 and half and alike and query.shape[2] > 1


def _cudnn_attention(
    query: Tensor, key: Tensor, value: Tensor, causal: bool, scale: float | None
) -> Tensor:
    by_length = (x.swapaxes(1, 2) for x in (query, key, value))
    y = jax.nn.dot_product_attention(
        *by_length, scale=scale, is_causal=causal, implementation="cudnn"
    )
    return y.swapaxes(1, 2)


class Products(SharedOps):
    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        return jnp.matmul(x, y)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        kernel = kernel_of(weight)
        y = jnp.einsum("...i,oi->...o", x, weight) if kernel is None else jnp.dot(x, kernel)
        return y if bias is None else affine(wide(y), None, bias).astype(x.dtype)

    def addmm(
        self, x: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
    ) -> Tensor:
        y = alpha * wide(mat1 @ mat2)
        return (y if beta == 0 else beta * wide(x) + y).astype(mat1.dtype)

    def einsum(self, equation: str, *operands: Tensor) -> Tensor:
        return jnp.einsum(equation, *operands)

    def scaled_dot_product_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        causal: bool = False,
        attn_mask: Tensor = None,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        if attn_mask is None and _has_cudnn_kernel(query, key, value):
            # It also refuses some cards, head sizes and lengths, which it does while tracing.
            with suppress(NotImplementedError):
                return _cudnn_attention(query, key, value, causal, scale)
        # Otherwise jax.nn.dot_product_attention is these same ops, but it takes the length before
        # the heads, and its softmax is float32 even for float64.
        queries = query.reshape(folded_heads(query.shape, key.shape)) if enable_gqa else query
        scores = jnp.einsum(
            "...qd,...kd->...qk", queries, key, preferred_element_type=wide(query).dtype
        )
        scores *= 1 / math.sqrt(query.shape[-1]) if scale is None else scale
        folded = scores.shape
        if enable_gqa:
            scores = scores.reshape(*query.shape[:-1], -1)
        if attn_mask is not None and attn_mask.dtype == bool:
            scores = jnp.where(attn_mask, scores, -math.inf)
        elif attn_mask is not None:
            scores += attn_mask.astype(scores.dtype)
        if causal:
            scores = jnp.where(jnp.tri(*scores.shape[-2:], dtype=bool), scores, -math.inf)
        y = jax.nn.softmax(scores).astype(value.dtype).reshape(folded) @ value
        return y.reshape(*query.shape[:-1], -1) if enable_gqa else y

    def fft(
        self, x: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Tensor:
        return _transformed(jnp.fft.fft, x, n, dim, norm)

    def rfft(
        self, x: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Tensor:
        return _transformed(jnp.fft.rfft, x, n, dim, norm)
