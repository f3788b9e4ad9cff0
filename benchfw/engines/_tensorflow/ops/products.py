"""TensorFlow's matrix products, attention and Fourier transforms."""

import math
from collections.abc import Callable

import tensorflow as tf

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import (
    fft_scale,
    folded_heads,
)
from benchfw._core.ops.weights import kernel_of
from benchfw._core.specs import Tensor
from benchfw.engines._tensorflow.kernels import (
    accumulating,
    like,
    padded,
    swapped,
    wide,
)
from benchfw.engines._tensorflow.ops import equations


def _transformed(
    transform: Callable[[Tensor], Tensor], x: Tensor, n: int | None, dim: int, norm: str | None
) -> Tensor:
    """TensorFlow transforms the last dimension, and has gradients only at its own length."""
    x = wide(swapped(x, dim, -1))
    if n is not None:
        x = padded(x, [(0, 0)] * (x.shape.rank - 1) + [(0, n - x.shape[-1])])
    y, scale = transform(x), fft_scale(norm, x.shape[-1])
    return swapped(y if scale == 1 else y * scale, dim, -1)


def _fft(x: Tensor) -> Tensor:
    # A cast's gradient would log a warning on every call.
    return tf.signal.fft(x if x.dtype.is_complex else tf.complex(x, tf.zeros([], x.dtype)))


def _as_bias(visible: Tensor, dtype: tf.DType) -> Tensor:
    return tf.where(visible, *(tf.constant(v, dtype) for v in (0, -math.inf)))


class Products(SharedOps):
    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        if y.shape.rank == 1:
            return tf.tensordot(x, y, 1)
        if x.shape.rank == 1:
            return tf.linalg.matvec(y, x, transpose_a=True)
        return tf.matmul(x, y)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        # One matrix product, whose weight gradient needs no sum over a batch of them.
        flat, kernel = x.shape.rank == 2, kernel_of(weight)
        rows = x if flat else tf.reshape(x, [-1, x.shape[-1]])
        y = tf.matmul(rows, weight, transpose_b=True) if kernel is None else tf.matmul(rows, kernel)
        if bias is not None:
            y = tf.nn.bias_add(y, bias)
        return y if flat else tf.reshape(y, [*x.shape[:-1], -1])

    def addmm(
        self, x: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
    ) -> Tensor:
        y = tf.matmul(mat1, mat2)
        y = y if alpha == 1 else y * alpha
        if beta == 0:
            return y
        x = x if beta == 1 else x * beta
        # Grappler fuses a product with a BiasAdd.
        return tf.nn.bias_add(y, x) if x.shape == y.shape[1:] else y + x

    def einsum(self, equation: str, *operands: Tensor) -> Tensor:
        return like(equations.einsum(equation, [*map(accumulating, operands)]), operands[0])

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
        scaled = accumulating(query) * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
        if enable_gqa:
            scaled = tf.reshape(scaled, folded_heads(query.shape, key.shape))
        scores = wide(tf.matmul(scaled, accumulating(key), transpose_b=True))
        folded = scores.shape
        if enable_gqa:
            scores = tf.reshape(scores, [*query.shape[:-1], -1])
        if attn_mask is not None:
            boolean = attn_mask.dtype == tf.bool
            scores += _as_bias(attn_mask, scores.dtype) if boolean else like(attn_mask, scores)
        if causal:
            visible = tf.range(scores.shape[-2])[:, None] >= tf.range(scores.shape[-1])
            scores += _as_bias(visible, scores.dtype)
        weights = like(tf.nn.softmax(scores), scaled)
        if not enable_gqa:
            return like(tf.matmul(weights, accumulating(value)), query)
        y = tf.matmul(tf.reshape(weights, folded), accumulating(value))
        return like(tf.reshape(y, [*query.shape[:-1], -1]), query)

    def fft(
        self, x: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Tensor:
        return _transformed(_fft, x, n, dim, norm)

    def rfft(
        self, x: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Tensor:
        return _transformed(tf.signal.rfft, x, n, dim, norm)
