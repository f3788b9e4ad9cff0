"""Ops that slide a window over an image, a sequence or a volume."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from benchfw._core.ops import resampling
from benchfw._core.ops.arguments import Extents, conv_margins, each, transposed_margins
from benchfw._core.ops.declaring import IMAGE, case
from benchfw._core.ops.numerics import affine, like, padded, wide
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np

_NHWC, _SEQUENCE, _SMALL = (2, 9, 11, 4), (2, 4, 11), (1, 2, 4, 6)


def _taps(
    x: Tensor, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], Tensor]]:
    """For each place in a window, the view of `x` [N, C, ...] that passes under it."""
    room = [n - d * (k - 1) for n, k, d in zip(x.shape[2:], kernel, dilation, strict=True)]
    if min(room) < 1:
        raise ValueError(f"a {'x'.join(map(str, kernel))} window does not fit in {list(x.shape)}")
    for place in itertools.product(*map(range, kernel)):
        sides = zip(place, dilation, room, stride, strict=True)
        yield place, x[..., *(slice(i * d, i * d + n, s) for i, d, n, s in sides)]


def _as_nchw(x: Tensor, layout: str) -> Tensor:
    return np.moveaxis(x, -1, 1) if layout == "NHWC" else x


def _as_layout(x: Tensor, layout: str) -> Tensor:
    return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if layout == "NHWC" else x


def _convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Extents,
    padding: Extents | str,
    dilation: Extents,
    groups: int,
) -> Tensor:
    out, per_group, *kernel = weight.shape
    strides, dilations = each(stride, len(kernel)), each(dilation, len(kernel))
    image = padded(wide(x), conv_margins(padding, kernel, dilations))
    kernels = wide(weight).reshape(groups, out // groups, per_group, *kernel)
    y: Tensor = 0
    for place, tap in _taps(image, kernel, strides, dilations):
        pixels = tap.reshape(len(x), groups, per_group, -1)
        y += np.ascontiguousarray(kernels[..., *place]) @ pixels
    y = y.reshape(len(x), out, *tap.shape[2:])
    return like(affine(y, None, bias, len(kernel)), x)


def _convolve_transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Extents,
    padding: Extents,
    output_padding: Extents,
    groups: int,
    dilation: Extents,
) -> Tensor:
    _, per_group, *kernel = weight.shape
    strides, dilations = each(stride, len(kernel)), each(dilation, len(kernel))
    kernels = wide(weight).reshape(groups, -1, per_group, *kernel).swapaxes(1, 2)
    pixels = wide(x).reshape(len(x), groups, kernels.shape[2], -1)
    reach = [d * (k - 1) for k, d in zip(kernel, dilations, strict=True)]
    extents = [(n - 1) * s + 1 + r for n, s, r in zip(x.shape[2:], strides, reach, strict=True)]
    y = np.zeros([len(x), groups * per_group, *extents], pixels.dtype)
    for place, tap in _taps(y, kernel, strides, dilations):
        tap += (np.ascontiguousarray(kernels[..., *place]) @ pixels).reshape(tap.shape)
    full = zip(transposed_margins(padding, output_padding, kernel, dilations), reach, strict=True)
    y = np.ascontiguousarray(padded(y, [(before - r, after - r) for (before, after), r in full]))
    return like(affine(y, None, bias, len(kernel)), x)


def _pool(
    x: Tensor, size: Extents, stride: Extents, padding: Extents, combine: Callable[..., Tensor]
) -> Tensor:
    margins = [(n, n) for n in each(padding, 2)]
    x = padded(x, margins, -math.inf if combine is np.maximum else 0)
    first, *rest = (tap for _, tap in _taps(x, each(size, 2), each(stride, 2), (1, 1)))
    y = first.copy(order="K")
    for tap in rest:
        combine(y, tap, out=y)
    return y


def _resampled(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    image = wide(x)
    return like(like(rows, image) @ (image @ like(columns, image).T), x)


class Images:
    @case(_SEQUENCE, (6, 2, 3), (6,), call=lambda o, *xs: o.conv1d(*xs, 2, 1, 2, 2))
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
        """A cross-correlation of `x` [N, C, length], with `weight` [out, in / groups, width]."""
        return _convolve(x, weight, bias, stride, padding, dilation, groups)

    @case(IMAGE, (6, 4, 3, 2), (6,), call=lambda o, x, w, b: o.conv2d(x, w, b, 2, 1))
    @case(_NHWC, (8, 1, 3, 3), call=lambda o, x, w: o.conv2d(x, w, groups=4, layout="NHWC"))
    @case(
        _SMALL,
        (3, 2, 2, 3),
        call=lambda o, *xs: o.conv2d(*xs, None, (1, 2), (0, 1), dilation=(2, 1)),
    )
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
        """A 2-D cross-correlation, with `weight` [out, in / groups, height, width].

        `stride`, `padding` and `dilation` are numbers or pairs; `padding` may be "same" or "valid".
        It also takes PyTorch's order, `(x, weight, bias, stride, padding, dilation, groups)`.
        """
        y = _convolve(_as_nchw(x, layout), weight, bias, stride, padding, dilation, groups)
        return _as_layout(y, layout)

    @case(
        (1, 4, 4, 4, 5),
        (2, 2, 2, 1, 2),
        (2,),
        call=lambda o, *xs: o.conv3d(*xs, (1, 2, 1), (1, 0, 0), (1, 1, 2), 2),
    )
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
        """A cross-correlation of `x` [N, C, D, H, W], with `weight` [out, in / groups, d, h, w]."""
        return _convolve(x, weight, bias, stride, padding, dilation, groups)

    @case(_SEQUENCE, (4, 3, 3), call=lambda o, x, w: o.conv_transpose1d(x, w, None, 2, 1, 1, 2, 2))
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
        """The transpose of `conv1d`, with `weight` [in, out / groups, width]."""
        return _convolve_transposed(
            x, weight, bias, stride, padding, output_padding, groups, dilation
        )

    @case(
        _SMALL, (2, 3, 3, 2), (3,), call=lambda o, *xs: o.conv_transpose2d(*xs, 2, (1, 0), (1, 0))
    )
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
        """The transpose of `conv2d`, with `weight` [in, out / groups, height, width]."""
        y = _convolve_transposed(
            _as_nchw(x, layout), weight, bias, stride, padding, output_padding, groups, dilation
        )
        return _as_layout(y, layout)

    @case(IMAGE, call=lambda o, x: o.max_pool2d(x, 3, 2))
    @case(_SMALL, call=lambda o, x: o.max_pool2d(x, (2, 3), (2, 1), padding=1))
    def max_pool2d(
        self,
        x: Tensor,
        kernel_size: Extents,
        stride: Extents = 1,
        layout: str = "NCHW",
        padding: Extents = 0,
    ) -> Tensor:
        """The largest value in each window. The padding is never the largest.

        It also takes PyTorch's order, `(x, kernel_size, stride, padding)`, and `stride=None`.
        """
        y = _pool(_as_nchw(x, layout), kernel_size, stride, padding, np.maximum)
        return _as_layout(y, layout)

    @case(_NHWC, call=lambda o, x: o.avg_pool2d(x, 2, 1, "NHWC"))
    @case(_SMALL, call=lambda o, x: o.avg_pool2d(x, (3, 2), 2, padding=(1, 0)))
    def avg_pool2d(
        self,
        x: Tensor,
        kernel_size: Extents,
        stride: Extents = 1,
        layout: str = "NCHW",
        padding: Extents = 0,
    ) -> Tensor:
        """The mean of each window. The padding is zeros, which count.

        It also takes PyTorch's order, `(x, kernel_size, stride, padding)`, and `stride=None`.
        """
        y = _pool(wide(_as_nchw(x, layout)), kernel_size, stride, padding, np.add)
        return _as_layout(like(y / math.prod(each(kernel_size, 2)), x), layout)

    @case(_SMALL, call=lambda o, x: [o.adaptive_avg_pool2d(x, size) for size in (2, (3, 4))])
    def adaptive_avg_pool2d(
        self, x: Tensor, output_size: int | Sequence[int | None], layout: str = "NCHW"
    ) -> Tensor:
        """The means of windows that make an image of `output_size`; None keeps an extent."""
        image = _as_nchw(x, layout)
        extents = resampling.pooled_extents(image.shape[2:], output_size)
        weights = map(resampling.averaging_weights, image.shape[2:], extents)
        return _as_layout(_resampled(image, *weights), layout)

    @case(_SMALL, call=lambda o, x: o.interpolate(x, (7, 12)))
    @case(_SMALL, call=lambda o, x: o.interpolate(x, scale_factor=2, mode="bilinear"))
    @case(_SMALL, call=lambda o, x: o.interpolate(x, (5, 3), None, "bilinear", True, "NHWC"))
    def interpolate(
        self,
        x: Tensor,
        size: Extents | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        layout: str = "NCHW",
    ) -> Tensor:
        """Images resized to `size` or by `scale_factor`. `mode` is "nearest" or "bilinear"."""
        y = _as_nchw(x, layout)
        dims = resampling.resizes(y.shape[2:], size, scale_factor, mode, align_corners)
        if mode == "nearest":
            rows, columns = map(resampling.nearest_pixels, dims)
            return _as_layout(y.take(columns, 3).take(rows, 2), layout)
        weights = (resampling.linear_weights(dim, align_corners) for dim in dims)
        return _as_layout(_resampled(y, *weights), layout)
