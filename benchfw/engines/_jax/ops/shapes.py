"""JAX's ops that convert, rearrange or pick elements."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import (
    Dims,
    along,
    axes,
    class_count,
    corner,
    pad_margins,
    slice_bounds,
)
from benchfw._core.specs import Tensor
from benchfw.engines._jax.tensors import converted, wide


def _added_at(x: Tensor, places: tuple[Any, ...], values: Tensor) -> Tensor:
    return wide(x).at[places].add(wide(values), mode="promise_in_bounds").astype(x.dtype)


class Shapes(SharedOps):
    def cast(self, x: Tensor, dtype: object) -> Tensor:
        return converted(x, dtype)

    def copy(self, x: Tensor) -> Tensor:
        return jnp.copy(x)

    def cat(
        self, xs: Sequence[Tensor] = (), dim: int = 0, tensors: Sequence[Tensor] = ()
    ) -> Tensor:
        return jnp.concatenate(tensors or xs, dim)

    def stack(self, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
        return jnp.stack(tensors, dim)

    def split(self, x: Tensor, parts: int, dim: int = 0) -> Sequence[Tensor]:
        return jnp.split(x, parts, dim)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape(shape)

    def permute(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        return jnp.transpose(x, dims)

    def transpose(self, x: Tensor, dim0: int, dim1: int) -> Tensor:
        return jnp.swapaxes(x, dim0, dim1)

    def contiguous(self, x: Tensor) -> Tensor:
        return x

    def flip(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        return jnp.flip(x, dims)

    def roll(self, x: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
        return jnp.roll(x, axes(shifts), axes(dims))

    def pad(
        self, x: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
    ) -> Tensor:
        margins = pad_margins(pad, x.ndim, mode)
        if mode == "constant":
            return lax.pad(x, jnp.asarray(value or 0, x.dtype), [(*pair, 0) for pair in margins])
        return jnp.pad(x, margins, {"replicate": "edge", "circular": "wrap"}.get(mode, mode))

    def tril(self, x: Tensor, diagonal: int = 0) -> Tensor:
        return jnp.tril(x, diagonal)

    def triu(self, x: Tensor, diagonal: int = 0) -> Tensor:
        return jnp.triu(x, diagonal)

    def gather(self, x: Tensor, index: Tensor, dim: Tensor = None) -> Tensor:
        if dim is None:
            return jnp.take_along_axis(x, index[:, None], 1, mode="promise_in_bounds")[:, 0]
        if isinstance(index, int):
            dim, index = index, dim
        return jnp.take_along_axis(x[corner(index.shape, dim)], index, dim, "promise_in_bounds")

    def embedding(self, index: Tensor, table: Tensor) -> Tensor:
        return table[index]

    def index_select(self, x: Tensor, dim: int, index: Tensor) -> Tensor:
        return x[along(dim, x.ndim, index)]

    def index_add(
        self, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
    ) -> Tensor:
        return _added_at(x, along(dim, x.ndim, index), wide(source) * alpha)

    def scatter_add(self, x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
        places = list(jnp.indices(index.shape, sparse=True))
        places[dim] = index
        return _added_at(x, tuple(places), src[corner(index.shape)])

    def slice_scatter(
        self,
        x: Tensor,
        src: Tensor,
        dim: int = 0,
        start: int | None = None,
        end: int | None = None,
        step: int = 1,
    ) -> Tensor:
        if step != 1:
            return x.at[along(dim, x.ndim, slice(start, end, step))].set(src)
        first, _ = slice_bounds(x.shape, src.shape, dim, start, end)
        return lax.dynamic_update_slice_in_dim(x, src, first, dim)

    def one_hot(self, x: Tensor, num_classes: int) -> Tensor:
        return jax.nn.one_hot(x, class_count(num_classes), dtype=int)
