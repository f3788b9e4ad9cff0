"""Ops that convert, rearrange or pick elements."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from benchfw._core.ops.declaring import IMAGE, MATRIX, case
from benchfw._core.ops.numerics import numpy_dtype
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np


class Shapes:
    @case(MATRIX, call=lambda o, x: o.cast(x, "float32") * 2)
    def cast(self, x: Tensor, dtype: object) -> Tensor:
        """`x` in another dtype. The float64 reference ignores casts between floats."""
        return x.astype(numpy_dtype(dtype), copy=False)

    @case(MATRIX)
    def copy(self, x: Tensor) -> Tensor:
        """`x` in new memory."""
        return x.copy(order="K")

    @case(MATRIX, (12, 3), call=lambda o, x, y: o.cat([x, y], 1))
    def cat(self, xs: Sequence[Tensor], dim: int = 0) -> Tensor:
        """The tensors joined along `dim`."""
        return np.concatenate(xs, dim)

    @case(MATRIX, call=lambda o, x: o.cat(o.split(x, 4, 1)[::-1], 0) * 2)
    def split(self, x: Tensor, parts: int, dim: int = 0) -> Sequence[Tensor]:
        """`x` cut into `parts` equal pieces along `dim`."""
        return np.split(x, parts, dim)

    @case(MATRIX, call=lambda o, x: o.reshape(x, [-1, 6]) * 2)
    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """The same elements in another shape; a view where the framework has views."""
        return x.reshape(shape)

    @case(IMAGE, call=lambda o, x: o.contiguous(o.permute(x, (2, 0, 3, 1))))
    def permute(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        """The dimensions reordered; a view where the framework has views."""
        return x.transpose(dims)

    # Its case is permute's.
    def contiguous(self, x: Tensor) -> Tensor:
        """`x` in row-major order: this is what makes a view move its bytes."""
        return np.ascontiguousarray(x)

    # Its case is conformance_integers.
    def gather(self, x: Tensor, index: Tensor) -> Tensor:
        """For each row of `x` [N, C], the element that `index` [N] names."""
        return x[np.arange(len(x)), index]

    # Its case is conformance_integers.
    def embedding(self, index: Tensor, table: Tensor) -> Tensor:
        """The rows of `table` that `index` names."""
        return np.take(table, index, 0)
