"""Ops that convert, rearrange or pick elements."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from benchfw._core.ops.arguments import Dims, along, axes, class_count, corner, pad_margins
from benchfw._core.ops.declaring import IMAGE, MATRIX, Indices, case
from benchfw._core.ops.numerics import like, numpy_dtype, padded, wide
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np

_BLOCK = (2, 5, 6)


def _added_at(x: Tensor, places: tuple[Tensor, ...], values: Tensor) -> Tensor:
    y = wide(x).copy()
    np.add.at(y, places, wide(values))
    return like(y, x)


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
    def cat(
        self, xs: Sequence[Tensor] = (), dim: int = 0, tensors: Sequence[Tensor] = ()
    ) -> Tensor:
        """`xs`, or `tensors`, joined along `dim`."""
        return np.concatenate(tensors or xs, dim)

    @case(MATRIX, MATRIX, call=lambda o, x, y: o.stack([x, y], 1))
    def stack(self, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
        """The tensors joined along a new dimension `dim`."""
        return np.stack(tensors, dim)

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

    @case(_BLOCK, call=lambda o, x: o.transpose(x, 0, -1) * 2)
    def transpose(self, x: Tensor, dim0: int, dim1: int) -> Tensor:
        """Two dimensions swapped; a view where the framework has views."""
        return x.swapaxes(dim0, dim1)

    # Its case is permute's.
    def contiguous(self, x: Tensor) -> Tensor:
        """`x` in row-major order: this is what makes a view move its bytes."""
        return np.ascontiguousarray(x)

    @case(_BLOCK, call=lambda o, x: o.flip(x, (0, -1)))
    def flip(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        """A copy with the order along each of `dims` reversed."""
        return np.flip(x, dims if isinstance(dims, int) else tuple(dims)).copy()

    @case(_BLOCK, call=lambda o, x: (o.roll(x, (2, -1), (1, 2)), o.roll(x, 7)))
    def roll(self, x: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
        """`x` rotated by `shifts` places along `dims`, or as if it were flat."""
        return np.roll(x, shifts, axes(dims))

    @case(_BLOCK, call=lambda o, x: o.pad(x, (2, -1, 0, 3), value=1.5))
    @case(
        _BLOCK,
        call=lambda o, x: [o.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular")],
    )
    def pad(
        self, x: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
    ) -> Tensor:
        """`x` with margins: `pad` is (before, after) for the last dimension, then the one before.

        `mode` is "constant", where a negative margin crops, "reflect", "replicate" or "circular".
        """
        margins = pad_margins(pad, x.ndim, mode)
        if mode == "constant":
            return np.ascontiguousarray(padded(x, margins, value or 0))
        if mode == "reflect":
            return np.pad(x, margins, "reflect")
        return np.pad(x, margins, "edge" if mode == "replicate" else "wrap")

    @case(_BLOCK, call=lambda o, x: (o.tril(x), o.tril(x, -2)))
    def tril(self, x: Tensor, diagonal: int = 0) -> Tensor:
        """Each matrix with zeros above a diagonal; a positive one lies above the main one."""
        return np.tril(x, diagonal)

    @case(_BLOCK, call=lambda o, x: (o.triu(x, -1), o.triu(x, 1)))
    def triu(self, x: Tensor, diagonal: int = 0) -> Tensor:
        """Each matrix with zeros below a diagonal; a positive one lies above the main one."""
        return np.triu(x, diagonal)

    # Its case without `dim` is conformance_integers.
    @case(_BLOCK, Indices((2, 7, 4), below=5), call=lambda o, x, index: o.gather(x, 1, index))
    def gather(self, x: Tensor, index: Tensor, dim: Tensor = None) -> Tensor:
        """For each row of `x` [N, C], the element that `index` [N] names.

        As `gather(x, dim, index)` it is PyTorch's: `index` has `x`'s rank and the result's shape,
        and names places along `dim`.
        """
        if dim is None:
            return x[np.arange(len(x)), index]
        if isinstance(index, int):
            dim, index = index, dim
        return np.take_along_axis(x[corner(index.shape, dim)], index, dim)

    # Its case is conformance_integers.
    def embedding(self, index: Tensor, table: Tensor) -> Tensor:
        """The rows of `table` that `index` names. It also takes the table as `weight`."""
        return np.take(table, index, 0)

    @case(_BLOCK, Indices((7,), below=5), call=lambda o, x, index: o.index_select(x, 1, index))
    def index_select(self, x: Tensor, dim: int, index: Tensor) -> Tensor:
        """The slices along `dim` that the vector `index` names."""
        return np.take(x, index, dim)

    @case(
        _BLOCK,
        Indices((7,), below=5),
        (2, 7, 6),
        call=lambda o, x, index, source: o.index_add(x, 1, index, source, alpha=0.5),
    )
    def index_add(
        self, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
    ) -> Tensor:
        """A copy of `x`, with `alpha` times slice `i` of `source` added to its slice `index[i]`."""
        return _added_at(x, along(dim, x.ndim, index), source if alpha == 1 else source * alpha)

    @case(
        _BLOCK,
        Indices((2, 7, 4), below=5),
        (2, 7, 6),
        call=lambda o, x, index, src: o.scatter_add(x, 1, index, src),
    )
    def scatter_add(self, x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
        """A copy of `x`, with `src` added at the places that `gather(x, dim, index)` reads."""
        places = list(np.indices(index.shape, sparse=True))
        places[dim] = index
        return _added_at(x, tuple(places), src[corner(index.shape)])

    @case(_BLOCK, (2, 2, 6), call=lambda o, x, src: o.slice_scatter(x, src, 1, 2, 4))
    @case(_BLOCK, (2, 5, 3), call=lambda o, x, src: o.slice_scatter(x, src, -1, 1, step=2))
    def slice_scatter(
        self,
        x: Tensor,
        src: Tensor,
        dim: int = 0,
        start: int | None = None,
        end: int | None = None,
        step: int = 1,
    ) -> Tensor:
        """A copy of `x` that has `src` as its slice `start:end:step` along `dim`."""
        y = x.copy()
        y[along(dim, x.ndim, slice(start, end, step))] = src
        return y

    @case(Indices((2, 5), below=6), call=lambda o, index: o.one_hot(index, 7))
    def one_hot(self, x: Tensor, num_classes: int) -> Tensor:
        """Integers [..., num_classes] that are 1 at the places that `x` names, and else 0."""
        return (x[..., None] == np.arange(class_count(num_classes))).astype(np.int64)
