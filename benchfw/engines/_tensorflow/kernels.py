"""The TensorFlow ops whose best spelling depends on the device, the dtype or the layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import tensorflow as tf

from benchfw._core.specs import Tensor

_HALVES = (tf.float16, tf.bfloat16)
_TRANSPOSED = "TensorFlow's CPU kernel takes NHWC, so the time includes transposing to it and back"


@dataclass
class Target:
    """What the ops need to know of the case, and what they have to tell its reader."""

    on_gpu: bool = False
    notes: list[str] = field(default_factory=list)


TARGET = Target()


def wide(x: Tensor) -> Tensor:
    """Half precision as float32: the inside of a composed op."""
    return tf.cast(x, tf.float32) if x is not None and x.dtype in _HALVES else x


def accumulating(x: Tensor) -> Tensor:
    """The input of a kernel that sums: those for a GPU widen it themselves, those for a CPU not."""
    return x if TARGET.on_gpu else wide(x)


def like(y: Tensor, x: Tensor) -> Tensor:
    return y if y.dtype is x.dtype else tf.cast(y, x.dtype)


def shaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    return None if x is None else tf.reshape(x, shape)


def normalise(x: Tensor, axes: Sequence[int], weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    y = wide(x)
    mean, variance = tf.nn.moments(y, axes, keepdims=True)
    return like(tf.nn.batch_normalization(y, mean, variance, wide(bias), wide(weight), eps), x)


def batch_norm(
    x: Tensor,
    mean: Tensor,
    var: Tensor,
    training: bool,
    weight: Tensor,
    bias: Tensor,
    eps: float,
    layout: str,
) -> Tensor:
    first, last = x.shape[1], x.shape[-1]
    if x.shape.rank != 4:
        shape = [x.shape[0], first, -1, 1] if layout == "NCHW" else [x.shape[0], -1, 1, last]
        y = batch_norm(tf.reshape(x, shape), mean, var, training, weight, bias, eps, layout)
        return tf.reshape(y, x.shape)
    if x.dtype != tf.float64 and (training or TARGET.on_gpu or layout == "NHWC"):
        channels = [first if layout == "NCHW" else last]
        statistics = (None, None) if training else (wide(mean), wide(var))
        scale = tf.ones(channels) if weight is None else wide(weight)
        offset = tf.zeros(channels) if bias is None else wide(bias)
        return tf.compat.v1.nn.fused_batch_norm(
            x, scale, offset, *statistics, epsilon=eps, data_format=layout, is_training=training
        )[0]
    # The fused kernel has no float64, and on a CPU it transposes NCHW even to scale and shift it.
    column = [-1, 1, 1] if layout == "NCHW" else [-1]
    weight, bias = shaped(wide(weight), column), shaped(wide(bias), column)
    if training:
        return normalise(x, [0, 2, 3] if layout == "NCHW" else [0, 1, 2], weight, bias, eps)
    mean, var = shaped(wide(mean), column), shaped(wide(var), column)
    return like(tf.nn.batch_normalization(wide(x), mean, var, bias, weight, eps), x)


def _in_kernel_layout(op: Callable[[Tensor, str], Tensor], x: Tensor, layout: str) -> Tensor:
    if layout == "NHWC" or TARGET.on_gpu:
        return op(x, layout)
    if _TRANSPOSED not in TARGET.notes:
        TARGET.notes.append(_TRANSPOSED)
    return tf.transpose(op(tf.transpose(x, [0, 2, 3, 1]), "NHWC"), [0, 3, 1, 2])


def pool(op: Callable[..., Tensor], x: Tensor, size: int, stride: int, layout: str) -> Tensor:
    return _in_kernel_layout(lambda x, layout: op(x, size, stride, "VALID", layout), x, layout)


def conv2d(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int, groups: int, layout: str
) -> Tensor:
    filters = tf.transpose(accumulating(weight), [2, 3, 1, 0])

    def convolve(image: Tensor, layout: str) -> Tensor:
        spatial = [axis in "HW" for axis in layout]
        strides = [stride if flag else 1 for flag in spatial]
        pads = [[padding * flag] * 2 for flag in spatial] if padding else "VALID"
        if groups > 1 and filters.shape[2] == 1:
            depthwise = tf.reshape(filters, [*filters.shape[:2], groups, -1])
            y = tf.nn.depthwise_conv2d(image, depthwise, strides, pads, layout)
        elif groups == 1 or TARGET.on_gpu:
            y = tf.nn.conv2d(image, filters, strides, pads, layout)
        else:  # The CPU's grouped kernel has no gradient.
            pairs = zip(tf.split(image, groups, 3), tf.split(filters, groups, 3), strict=True)
            y = tf.concat([tf.nn.conv2d(*pair, strides, pads) for pair in pairs], 3)
        return y if bias is None else tf.nn.bias_add(y, accumulating(bias), layout)

    return like(_in_kernel_layout(convolve, accumulating(x), layout), x)
