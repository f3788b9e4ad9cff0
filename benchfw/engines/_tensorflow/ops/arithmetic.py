"""TensorFlow's arithmetic."""

import tensorflow as tf

from benchfw._core.ops import SharedOps
from benchfw._core.specs import Tensor
from benchfw.engines._tensorflow.kernels import (
    like,
    wide,
)


class Arithmetic(SharedOps):
    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        return tf.maximum(x, y)

    def minimum(self, x: Tensor, y: Tensor) -> Tensor:
        return tf.minimum(x, y)

    def where(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        if not tf.is_tensor(x):
            x = tf.constant(x, y.dtype)
        elif not tf.is_tensor(y):
            y = tf.constant(y, x.dtype)
        return tf.where(condition, x, y)

    def masked_fill(self, x: Tensor, mask: Tensor, value: float) -> Tensor:
        return tf.where(mask, tf.constant(value, x.dtype), x)

    def clamp(self, x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
        if min is None:
            return tf.minimum(x, max)
        # tf.clip_by_value is these two kernels in the other order, where a crossed `min` wins.
        y = tf.maximum(x, min)
        return y if max is None else tf.minimum(y, max)

    def abs(self, x: Tensor) -> Tensor:
        return tf.abs(x)

    def round(self, x: Tensor, *, decimals: int = 0) -> Tensor:
        if not decimals:
            return tf.round(x)
        y, unit = wide(x), 10.0 ** abs(decimals)
        return like(tf.round(y * unit) / unit if decimals > 0 else tf.round(y / unit) * unit, x)

    def floor(self, x: Tensor) -> Tensor:
        return tf.floor(x)

    def ceil(self, x: Tensor) -> Tensor:
        return tf.math.ceil(x)

    def trunc(self, x: Tensor) -> Tensor:
        return tf.where(x < 0, tf.math.ceil(x), tf.floor(x))
