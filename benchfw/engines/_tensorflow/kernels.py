"""What TensorFlow's ops are built from. The best spelling depends on device, dtype and layout."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from benchfw._core.dtypes import dtype_name
from benchfw._core.ops.arguments import Margins, cropping
from benchfw._core.specs import Tensor

_HALVES = (tf.float16, tf.bfloat16)
_TRANSPOSED = "TensorFlow's {} kernel takes {}, so the time includes transposing to it and back"


@dataclass
class Target:
    """What the ops need to know of the case, and what they have to tell its reader."""

    on_gpu: bool = False
    notes: list[str] = field(default_factory=list)
    #: Whether XLA has been made to compile a random function in this process.
    drawn: bool = False


TARGET = Target()


def tell(note: str) -> None:
    if note not in TARGET.notes:
        TARGET.notes.append(note)


def in_xla() -> bool:
    return not tf.executing_eagerly() and bool(tf.__internal__.get_enclosing_xla_context())


def converted(x: Tensor, dtype: object) -> Tensor:
    return x if dtype is None else tf.cast(x, tf.as_dtype(dtype_name(dtype)))


def wide(x: Tensor) -> Tensor:
    """Half precision as float32: the inside of a composed op."""
    return tf.cast(x, tf.float32) if x is not None and x.dtype in _HALVES else x


def accumulating(x: Tensor) -> Tensor:
    """Widen the input of a kernel that sums. GPU kernels do that themselves, CPU ones do not."""
    return x if TARGET.on_gpu else wide(x)


def like(y: Tensor, x: Tensor) -> Tensor:
    return y if y.dtype is x.dtype else tf.cast(y, x.dtype)


def shaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    return None if x is None else tf.reshape(x, shape)


def swapped(x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(x.shape.rank))
    if order[first] == order[second]:
        return x
    order[first], order[second] = order[second], order[first]
    return tf.transpose(x, order)


def padded(x: Tensor, margins: Margins, value: float = 0) -> Tensor:
    """A negative margin crops."""
    if min(map(min, margins)) < 0:
        index, margins = cropping(margins)
        x = x[index]
    if not any(map(any, margins)):
        return x
    if value == 0:
        return tf.pad(x, margins)
    return tf.pad(x, margins, constant_values=tf.constant(value, x.dtype))


def flat_places(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """For an `index` along `dim`, the places that it names in `x` flattened."""
    rank = x.shape.rank
    strides = [math.prod(x.shape[axis + 1 :]) for axis in range(rank)]
    others = tf.constant(0, tf.int64)
    for axis in range(rank):
        if axis != dim % rank:
            starts = tf.range(index.shape[axis], dtype=tf.int64) * strides[axis]
            others += tf.reshape(starts, [-1] + [1] * (rank - 1 - axis))
    return tf.cast(index, tf.int64) * strides[dim] + others


def gather_along(x: Tensor, dim: int, index: Tensor) -> Tensor:
    last = x.shape.rank - 1
    if dim in (-1, last) and x.shape[:-1] == index.shape[:-1]:
        return tf.gather(x, index, axis=last, batch_dims=last)
    return tf.gather_nd(tf.reshape(x, [-1]), flat_places(x, dim, index)[..., None])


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
        if layout == "NCHW" and not TARGET.on_gpu and not in_xla():
            tell(_TRANSPOSED.format("CPU", "NHWC"))  # The kernel does so itself.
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


def by_axis(spatial: Sequence[Any], layout: str, others: Any) -> list[Any]:
    """A value for each dimension of a layout, from those for its spatial ones."""
    return [others, others, *spatial] if layout[1] == "C" else [others, *spatial, others]


def in_kernel_layout(
    op: Callable[[Tensor, str], Tensor], x: Tensor, layout: str, on_any_device: bool = False
) -> Tensor:
    """Call `op` with the channels last: on a CPU, or with `on_any_device` also on a GPU."""
    if layout[-1] == "C" or (TARGET.on_gpu and not on_any_device):
        return op(x, layout)
    rank, channels_last = len(layout), f"N{layout[2:]}C"
    tell(_TRANSPOSED.format("GPU" if TARGET.on_gpu else "CPU", channels_last))
    y = op(tf.transpose(x, [0, *range(2, rank), 1]), channels_last)
    return tf.transpose(y, [0, rank - 1, *range(1, rank - 1)])
