"""TensorFlow's ops that convert, rearrange or pick elements."""

import contextlib
from collections.abc import Sequence

import tensorflow as tf

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import (
    Dims,
    along,
    axes,
    class_count,
    corner,
    each,
    pad_margins,
    slice_bounds,
)
from benchfw._core.specs import Tensor
from benchfw.engines._tensorflow import kernels
from benchfw.engines._tensorflow.kernels import (
    converted,
    in_xla,
    like,
    padded,
    swapped,
    wide,
)

with contextlib.suppress(KeyError):  # A later TensorFlow may bring its own.
    tf.RegisterGradient("DeepCopy")(lambda op, gradient: gradient)


def _continued(x: Tensor, dim: int, before: int, after: int, mode: str) -> Tensor:
    """One dimension padded in a mode that tf.pad lacks."""
    rank, extent = x.shape.rank, x.shape[dim]
    if mode == "circular":
        ends = [x[along(dim, rank, part)] for part in (slice(extent - before, None), slice(after))]
    else:
        edges = (x[along(dim, rank, part)] for part in (slice(1), slice(-1, None)))
        ends = [tf.repeat(edge, n, dim) for edge, n in zip(edges, (before, after), strict=True)]
    return tf.concat([ends[0], x, ends[1]], dim)


def _offsets(x: Tensor) -> Tensor:
    """For each place in a matrix, the diagonal that it lies on."""
    return tf.range(x.shape[-1]) - tf.range(x.shape[-2])[:, None]


def _added_at(x: Tensor, places: Tensor, values: Tensor) -> Tensor:
    """`places` is a vector of indices into the first dimension."""
    return like(tf.tensor_scatter_nd_add(wide(x), places[:, None], wide(values)), x)


class Shapes(SharedOps):
    def cast(self, x: Tensor, dtype: object) -> Tensor:
        return converted(x, dtype)

    def copy(self, x: Tensor) -> Tensor:
        # tf.identity shares the buffer, except under XLA, which has no DeepCopy.
        return tf.identity(x) if in_xla() else tf.raw_ops.DeepCopy(x=x)

    def cat(
        self, xs: Sequence[Tensor] = (), dim: int = 0, tensors: Sequence[Tensor] = ()
    ) -> Tensor:
        return tf.concat(tensors or xs, dim)

    def stack(self, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
        return tf.stack(tensors, dim)

    def split(self, x: Tensor, parts: int, dim: int = 0) -> Sequence[Tensor]:
        return tf.split(x, parts, dim)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return tf.reshape(x, shape)

    def permute(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        return tf.transpose(x, [dim % len(dims) for dim in dims])

    def transpose(self, x: Tensor, dim0: int, dim1: int) -> Tensor:
        return swapped(x, dim0, dim1)

    def contiguous(self, x: Tensor) -> Tensor:
        return x

    def flip(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        return tf.reverse(x, [dims] if isinstance(dims, int) else dims)

    def roll(self, x: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
        if (dims := axes(dims)) is not None:
            count = 1 if isinstance(dims, int) else len(dims)
            return tf.roll(x, each(shifts, count), each(dims, count))
        return tf.reshape(tf.roll(tf.reshape(x, [-1]), each(shifts, 1), [0]), x.shape)

    def pad(
        self, x: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
    ) -> Tensor:
        margins = pad_margins(pad, x.shape.rank, mode)
        if mode == "constant":
            return padded(x, margins, value or 0)
        if mode == "reflect":
            return tf.pad(x, margins, "REFLECT")
        for dim, (before, after) in enumerate(margins):
            if before or after:
                x = _continued(x, dim, before, after, mode)
        return x

    def tril(self, x: Tensor, diagonal: int = 0) -> Tensor:
        if diagonal >= 0:  # A band always holds the main diagonal.
            return tf.linalg.band_part(x, -1, min(diagonal, x.shape[-1]))
        return tf.where(_offsets(x) <= diagonal, x, tf.zeros([], x.dtype))

    def triu(self, x: Tensor, diagonal: int = 0) -> Tensor:
        if diagonal <= 0:
            return tf.linalg.band_part(x, min(-diagonal, x.shape[-2]), -1)
        return tf.where(_offsets(x) >= diagonal, x, tf.zeros([], x.dtype))

    def gather(self, x: Tensor, index: Tensor, dim: Tensor = None) -> Tensor:
        if dim is None:
            return tf.gather(x, index, axis=1, batch_dims=1)
        if isinstance(index, int):
            dim, index = index, dim
        return kernels.gather_along(x, dim, index)

    def embedding(self, index: Tensor, table: Tensor) -> Tensor:
        return tf.gather(table, index)

    def index_select(self, x: Tensor, dim: int, index: Tensor) -> Tensor:
        return tf.gather(x, index, axis=dim % x.shape.rank)

    def index_add(
        self, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
    ) -> Tensor:
        source = source if alpha == 1 else wide(source) * alpha
        return swapped(_added_at(swapped(x, dim, 0), index, swapped(source, dim, 0)), dim, 0)

    def scatter_add(self, x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
        if src.shape != index.shape:
            src = src[corner(index.shape)]
        flat = (tf.reshape(y, [-1]) for y in (x, kernels.flat_places(x, dim, index), src))
        return tf.reshape(_added_at(*flat), x.shape)

    def slice_scatter(
        self,
        x: Tensor,
        src: Tensor,
        dim: int = 0,
        start: int | None = None,
        end: int | None = None,
        step: int = 1,
    ) -> Tensor:
        rank = x.shape.rank
        if step == 1:
            first, last = slice_bounds(x.shape, src.shape, dim, start, end)
            ends = [x[along(dim, rank, part)] for part in (slice(first), slice(last, None))]
            return tf.concat([ends[0], src, ends[1]], dim)
        places = tf.range(*slice(start, end, step).indices(x.shape[dim]))[:, None]
        y = tf.tensor_scatter_nd_update(swapped(x, dim, 0), places, swapped(src, dim, 0))
        return swapped(y, dim, 0)

    def one_hot(self, x: Tensor, num_classes: int) -> Tensor:
        return tf.one_hot(x, class_count(num_classes), dtype=tf.int64)
