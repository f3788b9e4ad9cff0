"""PyTorch's convolutions, pooling and resizing."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from benchfw._core.ops import SharedOps, resampling
from benchfw._core.ops.arguments import Extents, each
from benchfw._core.specs import Tensor
from benchfw.engines._torch.tensors import as_layout, as_nchw


def _as_eager(extents: Sequence[int], factors: float | Sequence[float]) -> float | Sequence[float]:
    """The factors by which the eager kernel picks pixels. Compiled code takes them literally."""
    if len(extents) != 2 or all(factor == int(factor) for factor in each(factors, 2)):
        return factors
    dims = resampling.resizes(extents, None, factors, "nearest", None)
    pairs = zip(dims, each(factors, 2), strict=True)
    return [1 / dim.step if dim.step in (1, 0.5) else float(factor) for dim, factor in pairs]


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
        return F.conv1d(x, weight, bias, stride, padding, dilation, groups)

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
        if layout == "NCHW":
            return F.conv2d(x, weight, bias, stride, padding, dilation, groups)
        y = F.conv2d(as_nchw(x, layout), weight, bias, stride, padding, dilation, groups)
        return as_layout(y, layout)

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
        return F.conv3d(x, weight, bias, stride, padding, dilation, groups)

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
        return F.conv_transpose1d(
            x, weight, bias, stride, padding, output_padding, groups, dilation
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
        y = F.conv_transpose2d(
            as_nchw(x, layout), weight, bias, stride, padding, output_padding, groups, dilation
        )
        return as_layout(y, layout)

    def max_pool2d(
        self,
        x: Tensor,
        kernel_size: Extents,
        stride: Extents = 1,
        layout: str = "NCHW",
        padding: Extents = 0,
    ) -> Tensor:
        if layout == "NCHW":
            return F.max_pool2d(x, kernel_size, stride, padding)
        return as_layout(F.max_pool2d(as_nchw(x, layout), kernel_size, stride, padding), layout)

    def avg_pool2d(
        self,
        x: Tensor,
        kernel_size: Extents,
        stride: Extents = 1,
        layout: str = "NCHW",
        padding: Extents = 0,
    ) -> Tensor:
        if layout == "NCHW":
            return F.avg_pool2d(x, kernel_size, stride, padding)
        return as_layout(F.avg_pool2d(as_nchw(x, layout), kernel_size, stride, padding), layout)

    def adaptive_avg_pool2d(
        self, x: Tensor, output_size: int | Sequence[int | None], layout: str = "NCHW"
    ) -> Tensor:
        return as_layout(F.adaptive_avg_pool2d(as_nchw(x, layout), output_size), layout)

    def interpolate(
        self,
        x: Tensor,
        size: Extents | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        layout: str = "NCHW",
    ) -> Tensor:
        y = as_nchw(x, layout)
        if scale_factor is not None and mode == "nearest" and torch.compiler.is_compiling():
            scale_factor = _as_eager(y.shape[2:], scale_factor)
        return as_layout(F.interpolate(y, size, scale_factor, mode, align_corners), layout)
