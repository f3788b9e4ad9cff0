"""TensorFlow's normalisations."""

from collections.abc import Sequence

import tensorflow as tf

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import machine_epsilon, required, trailing_axes
from benchfw._core.specs import Tensor
from benchfw.engines._tensorflow import kernels
from benchfw.engines._tensorflow.kernels import (
    like,
    wide,
)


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
        return kernels.batch_norm(x, mean, var, training, weight, bias, eps, layout)

    def instance_norm(
        self, x: Tensor, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        # Eigen broadcasts and reduces faster in fewer dimensions.
        rows = tf.reshape(x, [x.shape[0], x.shape[1], -1])
        weight, bias = (kernels.shaped(v, [-1, 1]) for v in (weight, bias))
        return tf.reshape(kernels.normalise(rows, [2], weight, bias, eps), x.shape)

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
        axes = list(range(x.shape.rank - len(shape), x.shape.rank))
        if weight is None and bias is None:
            return kernels.normalise(x, axes, None, None, eps)
        # Folding a weight per column into a scale per row would make a full-size scale and shift.
        y = kernels.normalise(wide(x), axes, None, None, eps)
        if weight is not None:
            y *= wide(weight)
        return like(y if bias is None else y + wide(bias), x)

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
        grouped = tf.reshape(x, [x.shape[0], groups, x.shape[1] // groups, -1])
        weight, bias = (kernels.shaped(v, [groups, -1, 1]) for v in (weight, bias))
        return tf.reshape(kernels.normalise(grouped, [2, 3], weight, bias, eps), x.shape)

    def rms_norm(
        self,
        x: Tensor,
        weight: Tensor = None,
        eps: float | None = 1e-5,
        normalized_shape: Sequence[int] | None = None,
    ) -> Tensor:
        eps = machine_epsilon(x.dtype is tf.float64) if eps is None else eps
        y, over = (
            wide(x),
            -1 if normalized_shape is None else trailing_axes(x.shape, normalized_shape),
        )
        y *= tf.math.rsqrt(tf.reduce_mean(tf.square(y), over, keepdims=True) + eps)
        return like(y if weight is None else y * wide(weight), x)
