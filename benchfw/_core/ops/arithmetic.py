"""Arithmetic, selection and rounding, element by element."""

from typing import TYPE_CHECKING

from benchfw._core.ops.declaring import MATRIX, Indices, case, shared
from benchfw._core.ops.numerics import like, wide
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np


class Arithmetic:
    @shared
    @case(MATRIX, MATRIX[1:])
    def add(self, x: Tensor, y: Tensor, alpha: float = 1) -> Tensor:
        """`x + alpha * y`, with broadcasting."""
        return x + y if alpha == 1 else x + alpha * y

    @shared
    @case(MATRIX, MATRIX)
    def sub(self, x: Tensor, y: Tensor, alpha: float = 1) -> Tensor:
        """`x - alpha * y`, with broadcasting."""
        return x - y if alpha == 1 else x - alpha * y

    @shared
    @case(MATRIX, MATRIX)
    def mul(self, x: Tensor, y: Tensor) -> Tensor:
        """`x * y`, with broadcasting."""
        return x * y

    @shared
    @case(MATRIX, MATRIX, call=lambda o, x, y: o.div(x, y + 6))
    def div(self, x: Tensor, y: Tensor) -> Tensor:
        """`x / y`, with broadcasting."""
        return x / y

    @shared
    @case(MATRIX, MATRIX, call=lambda o, x, y: o.pow(x * x + 1, y * 0.25))
    def pow(self, x: Tensor, y: Tensor) -> Tensor:
        """`x ** y`, with broadcasting."""
        return x**y

    @case(MATRIX, MATRIX)
    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        """The larger of two tensors, element by element."""
        return np.maximum(x, y)

    @case(MATRIX, MATRIX)
    def minimum(self, x: Tensor, y: Tensor) -> Tensor:
        """The smaller of two tensors, element by element."""
        return np.minimum(x, y)

    @case(MATRIX, MATRIX, call=lambda o, x, y: o.where(x > 0, x * y, 0.0))
    def where(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """`x` where `condition` holds, else `y`. One of the two may be a number."""
        return np.where(condition, x, y)

    @case(MATRIX, Indices(MATRIX[1:], below=2), call=lambda o, x, i: o.masked_fill(x, i > 0, -3.0))
    def masked_fill(self, x: Tensor, mask: Tensor, value: float) -> Tensor:
        """`value` where `mask` holds, else `x`."""
        return np.where(mask, x.dtype.type(value), x)

    @case(MATRIX, call=lambda o, x: o.clamp(x, -0.5, 1.0))
    def clamp(self, x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
        """`x` limited to `[min, max]`. Where the bounds are crossed, it is `max`."""
        return np.clip(x, min, max)

    @case(MATRIX)
    def abs(self, x: Tensor) -> Tensor:
        """The absolute value."""
        return np.abs(x)

    @case(MATRIX, call=lambda o, x: (o.round(x) * x, o.round(x * 16, decimals=-1)))
    def round(self, x: Tensor, *, decimals: int = 0) -> Tensor:
        """The nearest number with so many decimals; a half goes to the even one."""
        return like(np.round(wide(x), decimals), x) if decimals else np.round(x)

    @case(MATRIX, call=lambda o, x: o.floor(x) * x)
    def floor(self, x: Tensor) -> Tensor:
        """Round down."""
        return np.floor(x)

    @case(MATRIX, call=lambda o, x: o.ceil(x) * x)
    def ceil(self, x: Tensor) -> Tensor:
        """Round up."""
        return np.ceil(x)

    @case(MATRIX, call=lambda o, x: o.trunc(x) * x)
    def trunc(self, x: Tensor) -> Tensor:
        """Round towards zero."""
        return np.trunc(x)
