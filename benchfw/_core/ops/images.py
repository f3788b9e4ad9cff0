"""Ops that slide a window over an image."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from benchfw._core.ops.declaring import IMAGE, case
from benchfw._core.ops.numerics import affine, like, wide
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np

_NHWC = (2, 9, 11, 4)


def _taps(x: Tensor, height: int, width: int, stride: int) -> Iterator[tuple[int, int, Tensor]]:
    """For each place in a window, the view of NCHW `x` that passes under it."""
    rows, columns = x.shape[2] - height + 1, x.shape[3] - width + 1
    if rows < 1 or columns < 1:
        raise ValueError(f"a {height}x{width} window does not fit in {list(x.shape)}")
    for i in range(height):
        for j in range(width):
            yield i, j, x[:, :, i : i + rows : stride, j : j + columns : stride]


def _as_nchw(x: Tensor, layout: str) -> Tensor:
    return np.moveaxis(x, -1, 1) if layout == "NHWC" else x


def _as_layout(x: Tensor, layout: str) -> Tensor:
    return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if layout == "NHWC" else x


def _pool(x: Tensor, size: int, stride: int, layout: str, combine: Callable[..., Tensor]) -> Tensor:
    first, *rest = (tap for _, _, tap in _taps(_as_nchw(x, layout), size, size, stride))
    y = first.copy(order="K")
    for tap in rest:
        combine(y, tap, out=y)
    return _as_layout(y, layout)


class Images:
    @case(IMAGE, (6, 4, 3, 2), (6,), call=lambda o, x, w, b: o.conv2d(x, w, b, 2, 1))
    @case(_NHWC, (8, 1, 3, 3), call=lambda o, x, w: o.conv2d(x, w, groups=4, layout="NHWC"))
    def conv2d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: int = 1,
        padding: int = 0,
        groups: int = 1,
        layout: str = "NCHW",
    ) -> Tensor:
        """A 2-D cross-correlation, with `weight` [out, in / groups, height, width]."""
        image = wide(_as_nchw(x, layout))
        if padding:
            image = np.pad(image, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
        out, per_group, height, width = weight.shape
        kernels = wide(weight).reshape(groups, out // groups, per_group, height, width)
        y: Tensor = 0
        for i, j, tap in _taps(image, height, width, stride):
            pixels = tap.reshape(len(x), groups, per_group, -1)
            y += np.ascontiguousarray(kernels[..., i, j]) @ pixels
        y = y.reshape(len(x), out, *tap.shape[2:])
        return _as_layout(like(affine(y, None, bias, 2), x), layout)

    @case(IMAGE, call=lambda o, x: o.max_pool2d(x, 3, 2))
    def max_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        """The largest value in each square window, unpadded."""
        return _pool(x, kernel_size, stride, layout, np.maximum)

    @case(_NHWC, call=lambda o, x: o.avg_pool2d(x, 2, 1, "NHWC"))
    def avg_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        """The mean of each square window, unpadded."""
        return like(_pool(wide(x), kernel_size, stride, layout, np.add) / kernel_size**2, x)
