"""PyTorch's convolutions on TensorFlow's kernels, each of which takes only some arguments."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from benchfw._core.ops.arguments import Extents, Margins, conv_margins, each, transposed_margins
from benchfw._core.ops.weights import kernel_of, kernel_order, stand_in
from benchfw._core.specs import Tensor
from benchfw.engines._tensorflow.kernels import (
    TARGET,
    accumulating,
    by_axis,
    in_kernel_layout,
    in_xla,
    like,
    padded,
    tell,
)

_UNSTRIDED = (
    "TensorFlow's kernel does not take this convolution's strides, so the time includes computing "
    "at smaller ones"
)


def _filters(weight: Tensor) -> Tensor:
    if (kernel := kernel_of(weight)) is not None:
        return accumulating(kernel)
    return tf.transpose(accumulating(weight), kernel_order(weight.shape.rank))


def of_one_row(weight: Tensor) -> Tensor:
    """The weight of a convolution in one dimension, as one in two."""
    kernel = kernel_of(weight)
    return tf.expand_dims(weight, 2) if kernel is None else stand_in(tf.expand_dims(kernel, 0))


def _by_group(
    op: Callable[..., Tensor], image: Tensor, filters: Tensor, groups: int, layout: str
) -> Tensor:
    if groups == 1:
        return op(image, filters)
    channel = layout.index("C")
    pairs = zip(tf.split(image, groups, channel), tf.split(filters, groups, -1), strict=True)
    return tf.concat([op(*pair) for pair in pairs], channel)


def _with_bias(y: Tensor, bias: Tensor, layout: str) -> Tensor:
    return y if bias is None else tf.nn.bias_add(y, accumulating(bias), layout)


def _is_depthwise(filters: Tensor, groups: int) -> bool:
    return groups > 1 and filters.shape.rank == 4 and filters.shape[2] == 1


def _kernel(
    image: Tensor,
    filters: Tensor,
    strides: Sequence[int],
    margins: Margins,
    dilations: Sequence[int],
    groups: int,
    layout: str,
) -> Tensor:
    """`filters` are [..., in / groups, out]. The kernel must take these strides and dilations."""
    steps, gaps = by_axis(strides, layout, 1), by_axis(dilations, layout, 1)
    pads: Any = by_axis(margins, layout, (0, 0)) if any(map(any, margins)) else "VALID"
    if _is_depthwise(filters, groups):
        depthwise = tf.reshape(filters, [*filters.shape[:2], groups, -1])
        return tf.nn.depthwise_conv2d(image, depthwise, steps, pads, layout)
    op = tf.nn.conv2d
    if filters.shape.rank == 5:
        op, image, pads = tf.nn.conv3d, padded(image, by_axis(margins, layout, (0, 0))), "VALID"
    # The CPU's grouped kernel has no gradient.
    apart = 1 if TARGET.on_gpu else groups
    return _by_group(
        lambda x, w: op(x, w, steps, pads, layout, gaps), image, filters, apart, layout
    )


def _convolve(
    image: Tensor,
    filters: Tensor,
    strides: Sequence[int],
    margins: Margins,
    dilations: Sequence[int],
    groups: int,
    layout: str,
) -> Tensor:
    """`_kernel`, at any strides and dilations."""
    ones, depthwise = [1] * len(strides), _is_depthwise(filters, groups)
    # The CPU's kernels or their gradients do not dilate, and XLA gets some 3-D dilations wrong.
    dilates = not depthwise and (len(strides) == 2 if in_xla() else TARGET.on_gpu)
    if max(dilations) > 1 and not dilates:  # This is what tf.nn.convolution does.

        def undilated(blocks: Tensor, *_: object) -> Tensor:
            return _kernel(blocks, filters, ones, [(0, 0)] * len(ones), ones, groups, layout)

        image = padded(image, by_axis(margins, layout, (0, 0)))
        y = tf.nn.with_space_to_batch(image, dilations, "VALID", undilated, data_format=layout)
        left = list(strides)
    elif depthwise and strides[0] != strides[1]:
        common = math.gcd(*strides)
        y = _kernel(image, filters, [common] * 2, margins, dilations, groups, layout)
        left = [stride // common for stride in strides]
    else:
        return _kernel(image, filters, strides, margins, dilations, groups, layout)
    if left == ones:
        return y
    tell(_UNSTRIDED)
    return y[tuple(slice(None, None, step) for step in by_axis(left, layout, 1))]


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Extents,
    padding: Extents | str,
    dilation: Extents,
    groups: int,
    layout: str,
) -> Tensor:
    """A convolution in two or three dimensions."""
    kernel = list(weight.shape[2:])
    strides, dilations = each(stride, len(kernel)), each(dilation, len(kernel))
    margins = conv_margins(padding, kernel, dilations)
    filters = _filters(weight)

    def convolve(image: Tensor, layout: str) -> Tensor:
        y = _convolve(image, filters, strides, margins, dilations, groups, layout)
        return _with_bias(y, bias, layout)

    return like(in_kernel_layout(convolve, accumulating(x), layout), x)


def _spread(x: Tensor, axis: int, step: int) -> Tensor:
    """`x` with `step - 1` zeros between neighbours along an axis."""
    if step == 1:
        return x
    shape, margins = list(x.shape), [(0, 0)] * x.shape.rank
    shape[axis] *= step
    y = tf.reshape(tf.stack([x, *[tf.zeros_like(x)] * (step - 1)], axis + 1), shape)
    margins[axis] = (0, 1 - step)
    return padded(y, margins)


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Extents,
    padding: Extents,
    output_padding: Extents,
    groups: int,
    dilation: Extents,
    layout: str,
) -> Tensor:
    """A transposed convolution in two dimensions."""
    _, per_group, *kernel = weight.shape
    strides, dilations = each(stride, 2), each(dilation, 2)
    margins = transposed_margins(padding, output_padding, kernel, dilations)
    filters = _filters(weight)

    def directly(image: Tensor, filters: Tensor, layout: str) -> Tensor:
        shape = [
            per_group if axis == "C" else n for axis, n in zip(layout, image.shape, strict=True)
        ]
        for i, axis in enumerate(map(layout.index, "HW")):
            shape[axis] = (shape[axis] - 1) * strides[i] + sum(margins[i]) - kernel[i] + 2
        pads = by_axis([(n, n) for n in each(padding, 2)], layout, (0, 0))
        steps = by_axis(strides, layout, 1)
        return tf.nn.conv2d_transpose(image, filters, shape, steps, pads, layout)

    def dilated(image: Tensor, filters: Tensor, layout: str) -> Tensor:
        # The CPU's kernel does not dilate, so this is a plain convolution of a spread-out image.
        if max(strides) > 1:
            tell(_UNSTRIDED)
        for axis, step in zip(map(layout.index, "HW"), strides, strict=True):
            image = _spread(image, axis, step)
        image = padded(image, by_axis(margins, layout, (0, 0)))
        flipped = tf.transpose(tf.reverse(filters, [0, 1]), [0, 1, 3, 2])
        return _convolve(image, flipped, (1, 1), [(0, 0)] * 2, dilations, 1, layout)

    def convolve(image: Tensor, layout: str) -> Tensor:
        op = directly if max(dilations) == 1 else dilated
        y = _by_group(lambda x, w: op(x, w, layout), image, filters, groups, layout)
        return _with_bias(y, bias, layout)

    return like(in_kernel_layout(convolve, accumulating(x), layout), x)
