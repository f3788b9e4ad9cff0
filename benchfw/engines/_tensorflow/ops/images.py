"""TensorFlow's convolutions, pooling and resizing."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from benchfw._core.ops import SharedOps, resampling
from benchfw._core.ops.arguments import (
    Extents,
    conv_margins,
    each,
    is_short_filter,
    shifted_slices,
)
from benchfw._core.ops.weights import tap_of
from benchfw._core.specs import Tensor
from benchfw.engines._tensorflow import convolutions, kernels
from benchfw.engines._tensorflow.kernels import (
    accumulating,
    in_kernel_layout,
    in_xla,
    like,
    padded,
    wide,
)


def _pool(
    op: Callable[..., Tensor],
    x: Tensor,
    size: Extents,
    stride: Extents,
    padding: Extents,
    layout: str,
) -> Tensor:
    def pool(image: Tensor, layout: str) -> Tensor:
        margins = kernels.by_axis([(n, n) for n in each(padding, 2)], layout, (0, 0))
        largest = op is tf.nn.max_pool2d
        if largest and any(map(any, margins)) and not in_xla():  # Only that kernel pads.
            return op(image, each(size, 2), each(stride, 2), margins, layout)
        image = padded(image, margins, -math.inf if largest else 0)
        return op(image, each(size, 2), each(stride, 2), "VALID", layout)

    return in_kernel_layout(pool, x, layout)


def _extents(x: Tensor, layout: str) -> list[int]:
    return list(x.shape[1:-1] if layout == "NHWC" else x.shape[2:])


def _resampled(x: Tensor, layout: str, rows: Any, columns: Any) -> Tensor:
    image = accumulating(x)
    matrices = (tf.constant(weights, image.dtype) for weights in (rows, columns))
    equation = f"{layout},hH,wW->{layout.replace('HW', 'hw')}"
    return like(tf.einsum(equation, image, *matrices), x)


def _resize(x: Tensor, size: list[int], mode: str, align_corners: bool) -> Tensor:
    """tf.image.resize calls these kernels, without the choice of PyTorch's conventions."""
    if mode == "nearest":
        return tf.raw_ops.ResizeNearestNeighbor(images=x, size=size)
    return tf.raw_ops.ResizeBilinear(
        images=x, size=size, align_corners=align_corners, half_pixel_centers=not align_corners
    )


class Images(SharedOps):
    def conv1d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: Extents = 1,
        padding: Extents | str = 0,
        dilation: Extents = 1,
        groups: int = 1,
    ) -> Tensor:
        if in_xla() and is_short_filter(x.shape, weight.shape, groups):
            margins = conv_margins(padding, [weight.shape[2]], each(dilation, 1))
            y = padded(wide(x), [(0, 0), (0, 0), *margins])
            parts = shifted_slices(y.shape[2], weight.shape[2], stride, dilation)
            y = tf.add_n([y[:, :, part] * wide(tap_of(weight, i)) for i, part in enumerate(parts)])
            return like(y if bias is None else y + wide(bias)[:, None], x)
        # An image of one row, as in tf.nn.conv1d. The depthwise kernel wants equal strides.
        margin = padding if isinstance(padding, str) else (0, *each(padding, 1))
        window = each(stride, 1) * 2, margin, (1, *each(dilation, 1))
        y = convolutions.conv(
            tf.expand_dims(x, 2), convolutions.of_one_row(weight), bias, *window, groups, "NCHW"
        )
        return tf.squeeze(y, 2)

    def conv2d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: Extents = 1,
        padding: Extents | str = 0,
        groups: int = 1,
        layout: str = "NCHW",
        dilation: Extents = 1,
    ) -> Tensor:
        return convolutions.conv(x, weight, bias, stride, padding, dilation, groups, layout)

    def conv3d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: Extents = 1,
        padding: Extents | str = 0,
        dilation: Extents = 1,
        groups: int = 1,
    ) -> Tensor:
        return convolutions.conv(x, weight, bias, stride, padding, dilation, groups, "NCDHW")

    def conv_transpose1d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: Extents = 1,
        padding: Extents = 0,
        output_padding: Extents = 0,
        groups: int = 1,
        dilation: Extents = 1,
    ) -> Tensor:
        y = convolutions.conv_transpose(
            tf.expand_dims(x, 2),
            convolutions.of_one_row(weight),
            bias,
            (1, *each(stride, 1)),
            (0, *each(padding, 1)),
            (0, *each(output_padding, 1)),
            groups,
            (1, *each(dilation, 1)),
            "NCHW",
        )
        return tf.squeeze(y, 2)

    def conv_transpose2d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: Extents = 1,
        padding: Extents = 0,
        output_padding: Extents = 0,
        groups: int = 1,
        dilation: Extents = 1,
        layout: str = "NCHW",
    ) -> Tensor:
        return convolutions.conv_transpose(
            x, weight, bias, stride, padding, output_padding, groups, dilation, layout
        )

    def max_pool2d(
        self,
        x: Tensor,
        kernel_size: Extents,
        stride: Extents = 1,
        layout: str = "NCHW",
        padding: Extents = 0,
    ) -> Tensor:
        return _pool(tf.nn.max_pool2d, x, kernel_size, stride, padding, layout)

    def avg_pool2d(
        self,
        x: Tensor,
        kernel_size: Extents,
        stride: Extents = 1,
        layout: str = "NCHW",
        padding: Extents = 0,
    ) -> Tensor:
        y = _pool(tf.nn.avg_pool2d, accumulating(x), kernel_size, stride, padding, layout)
        return like(y, x)

    def adaptive_avg_pool2d(
        self, x: Tensor, output_size: int | Sequence[int | None], layout: str = "NCHW"
    ) -> Tensor:
        before = _extents(x, layout)
        after = resampling.pooled_extents(before, output_size)
        first = layout.index("H")
        if after == [1, 1]:
            return like(tf.reduce_mean(accumulating(x), [first, first + 1], keepdims=True), x)
        if (tiles := resampling.tiled_shape(x.shape, after, layout)) is None:
            return _resampled(x, layout, *map(resampling.averaging_weights, before, after))
        window = tiles[first + 1], tiles[first + 3]
        return like(_pool(tf.nn.avg_pool2d, accumulating(x), window, window, 0, layout), x)

    def interpolate(
        self,
        x: Tensor,
        size: Extents | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        layout: str = "NCHW",
    ) -> Tensor:
        dims = resampling.resizes(_extents(x, layout), size, scale_factor, mode, align_corners)
        # The bilinear kernel computes in float32. Under XLA its gradient is wrong at some sizes,
        # and the nearest kernel has none.
        usable = not in_xla() and (mode == "nearest" or x.dtype is not tf.float64)
        if usable and (align_corners or resampling.is_proportional(dims)):
            after = [dim.after for dim in dims]

            def resize(image: Tensor, layout: str) -> Tensor:
                return _resize(image, after, mode, bool(align_corners))

            return like(in_kernel_layout(resize, wide(x), layout, on_any_device=True), x)
        if mode == "bilinear":
            return _resampled(
                x, layout, *(resampling.linear_weights(d, align_corners) for d in dims)
            )
        for axis, dim in enumerate(dims, layout.index("H")):
            x = tf.gather(x, resampling.nearest_pixels(dim), axis=axis)
        return x
