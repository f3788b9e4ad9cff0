"""JAX's convolutions, pooling and resizing."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchfw._core.ops import SharedOps, resampling
from benchfw._core.ops.arguments import (
    Extents,
    along,
    conv_margins,
    each,
    is_short_filter,
    shifted_slices,
    transposed_margins,
)
from benchfw._core.ops.weights import kernel_of, tap_of
from benchfw._core.specs import Tensor
from benchfw.engines._jax.tensors import affine, wide


def _convolve(x: Tensor, weight: Tensor, bias: Tensor, layout: str, **window: Any) -> Tensor:
    """Any layout but NHWC has its channels first, in any number of dimensions."""
    last, kernel, space = layout == "NHWC", kernel_of(weight), "DHW"[5 - x.ndim :]
    image = layout if last else f"NC{space}"
    numbers = image, f"OI{space}" if kernel is None else f"{space}IO", image
    filters = weight if kernel is None else kernel
    y = lax.conv_general_dilated(x, filters, dimension_numbers=numbers, **window)
    return affine(wide(y), None, bias, 0 if last else x.ndim - 2).astype(x.dtype)


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Extents,
    padding: Extents | str,
    dilation: Extents,
    groups: int,
    layout: str = "NCHW",
) -> Tensor:
    kernel = weight.shape[2:]
    dilations = each(dilation, len(kernel))
    return _convolve(
        x,
        weight,
        bias,
        layout,
        window_strides=each(stride, len(kernel)),
        padding=conv_margins(padding, kernel, dilations),
        rhs_dilation=dilations,
        feature_group_count=groups,
    )


def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Extents,
    padding: Extents,
    output_padding: Extents,
    groups: int,
    dilation: Extents,
    layout: str = "NCHW",
) -> Tensor:
    # This is the call that lax.conv_transpose makes, which itself has no groups.
    _, per_group, *kernel = weight.shape
    swapped = weight.reshape(groups, -1, per_group, *kernel).swapaxes(1, 2)
    flipped = jnp.flip(swapped.reshape(groups * per_group, -1, *kernel), range(2, weight.ndim))
    dilations = each(dilation, len(kernel))
    return _convolve(
        x,
        flipped,
        bias,
        layout,
        window_strides=[1] * len(kernel),
        padding=transposed_margins(padding, output_padding, kernel, dilations),
        lhs_dilation=each(stride, len(kernel)),
        rhs_dilation=dilations,
        feature_group_count=groups,
    )


def _by_axis(pair: Any, layout: str, others: int) -> list[int]:
    height, width = each(pair, 2)
    return [{"H": height, "W": width}.get(axis, others) for axis in layout]


def _pool(
    x: Tensor,
    start: float,
    combine: Any,
    size: Extents,
    stride: Extents,
    padding: Extents,
    layout: str,
) -> Tensor:
    window, strides = _by_axis(size, layout, 1), _by_axis(stride, layout, 1)
    margins = [(n, n) for n in _by_axis(padding, layout, 0)]
    return lax.reduce_window(x, start, combine, window, strides, margins)


def _extents(x: Tensor, layout: str) -> tuple[int, ...]:
    return x.shape[1:-1] if layout == "NHWC" else x.shape[2:]


def _resampled(x: Tensor, layout: str, rows: Any, columns: Any) -> Tensor:
    image = wide(x)
    equation = f"{layout},hH,wW->{layout.replace('HW', 'hw')}"
    y = jnp.einsum(equation, image, rows.astype(image.dtype), columns.astype(image.dtype))
    return y.astype(x.dtype)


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
        if not is_short_filter(x.shape, weight.shape, groups):
            return _conv(x, weight, bias, stride, padding, dilation, groups)
        margins = conv_margins(padding, weight.shape[2:], each(dilation, 1))
        y = jnp.pad(wide(x), [(0, 0), (0, 0), *margins])
        parts = shifted_slices(y.shape[2], weight.shape[2], stride, dilation)
        y = sum(y[:, :, part] * wide(tap_of(weight, i)) for i, part in enumerate(parts))
        return affine(y, None, bias, 1).astype(x.dtype)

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
        return _conv(x, weight, bias, stride, padding, dilation, groups, layout)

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
        return _conv(x, weight, bias, stride, padding, dilation, groups)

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
        return _conv_transpose(x, weight, bias, stride, padding, output_padding, groups, dilation)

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
        return _conv_transpose(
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
        return _pool(x, -math.inf, lax.max, kernel_size, stride, padding, layout)

    def avg_pool2d(
        self,
        x: Tensor,
        kernel_size: Extents,
        stride: Extents = 1,
        layout: str = "NCHW",
        padding: Extents = 0,
    ) -> Tensor:
        total = _pool(wide(x), 0.0, lax.add, kernel_size, stride, padding, layout)
        return (total / math.prod(each(kernel_size, 2))).astype(x.dtype)

    def adaptive_avg_pool2d(
        self, x: Tensor, output_size: int | Sequence[int | None], layout: str = "NCHW"
    ) -> Tensor:
        before = _extents(x, layout)
        after = resampling.pooled_extents(before, output_size)
        if (tiles := resampling.tiled_shape(x.shape, after, layout)) is None:
            return _resampled(x, layout, *map(resampling.averaging_weights, before, after))
        first = layout.index("H")
        return x.reshape(tiles).mean((first + 1, first + 3))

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
        first = layout.index("H")
        if mode == "nearest":  # jax.image.resize picks other pixels, by their centres.
            for axis, dim in enumerate(dims, first):
                if dim.after % dim.before == 0 and resampling.is_proportional([dim]):
                    x = jnp.repeat(x, dim.after // dim.before, axis)
                else:
                    x = x[along(axis, 4, resampling.nearest_pixels(dim))]
            return x
        if align_corners or not resampling.is_proportional(dims):
            return _resampled(
                x, layout, *(resampling.linear_weights(d, align_corners) for d in dims)
            )
        shape = [*x.shape[:first], *(dim.after for dim in dims), *x.shape[first + 2 :]]
        return jax.image.resize(wide(x), shape, "bilinear", antialias=False).astype(x.dtype)
