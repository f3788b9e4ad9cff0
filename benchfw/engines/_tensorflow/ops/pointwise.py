"""TensorFlow's pointwise functions."""

import math

import tensorflow as tf

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import (
    choice,
    keep_rate,
)
from benchfw._core.specs import Tensor
from benchfw.engines._tensorflow.kernels import TARGET, accumulating, in_xla, like, wide


def _keep_draws_apart() -> None:
    """Before 2.20, the draws of the first random function that XLA compiles share their values."""
    if in_xla() and not TARGET.drawn and [*map(int, tf.__version__.split(".")[:2])] < [2, 20]:
        TARGET.drawn = True
        with tf.init_scope():
            tf.function(lambda: tf.random.uniform([1]), autograph=False, jit_compile=True)()


class Pointwise(SharedOps):
    def exp(self, x: Tensor) -> Tensor:
        return tf.exp(x)

    def log(self, x: Tensor) -> Tensor:
        return tf.math.log(x)

    def expm1(self, x: Tensor) -> Tensor:
        return tf.math.expm1(x)

    def log1p(self, x: Tensor) -> Tensor:
        return tf.math.log1p(x)

    def sqrt(self, x: Tensor) -> Tensor:
        return tf.sqrt(x)

    def rsqrt(self, x: Tensor) -> Tensor:
        return tf.math.rsqrt(x)

    def erf(self, x: Tensor) -> Tensor:
        return tf.math.erf(x)

    def sin(self, x: Tensor) -> Tensor:
        return tf.sin(x)

    def cos(self, x: Tensor) -> Tensor:
        return tf.cos(x)

    def tanh(self, x: Tensor) -> Tensor:
        return tf.tanh(x)

    def sigmoid(self, x: Tensor) -> Tensor:
        return tf.sigmoid(x)

    def relu(self, x: Tensor, inplace: bool = False) -> Tensor:
        return tf.nn.relu(x)

    def leaky_relu(self, x: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
        if x.dtype is tf.float64:  # tf.nn.leaky_relu rounds the slope to float32.
            return tf.where(x > 0, x, x * negative_slope)
        return tf.nn.leaky_relu(x, negative_slope)

    def elu(self, x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
        y = tf.nn.elu(x)
        return y if alpha == 1 else tf.where(x > 0, y, y * alpha)

    def silu(self, x: Tensor, inplace: bool = False) -> Tensor:
        return like(tf.nn.silu(wide(x)), x)

    def softplus(self, x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
        if beta == 1 and threshold >= 20:
            return like(tf.math.softplus(accumulating(x)), x)
        y = wide(x) * beta
        return tf.where(y > threshold, x, like(tf.math.softplus(y) / beta, x))

    def gelu(self, x: Tensor, approximate: str = "none") -> Tensor:
        tanh = choice("approximate", approximate, "none", "tanh") == "tanh"
        if x.dtype is not tf.float64:
            return like(tf.nn.gelu(wide(x), tanh), x)
        if tanh:  # tf.nn.gelu rounds its constants to float32.
            return 0.5 * x * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
        return 0.5 * x * tf.math.erfc(x * -math.sqrt(0.5))

    def rand_like(self, x: Tensor) -> Tensor:
        _keep_draws_apart()
        return tf.random.uniform(x.shape, dtype=x.dtype)

    def dropout(
        self, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        if (rate := keep_rate(p, training)) == 1:
            return x
        _keep_draws_apart()
        # It draws in its input's dtype, and half precision has too few values to hit a rate.
        return like(tf.nn.dropout(wide(x), p), x) if rate else x * 0
