"""PyTorch's ops that convert, rearrange or pick elements."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import Dims, class_count, corner
from benchfw._core.specs import Tensor
from benchfw.engines._torch.tensors import torch_dtype


class Shapes(SharedOps):
    def cast(self, x: Tensor, dtype: object) -> Tensor:
        return x.to(torch_dtype(dtype))

    def copy(self, x: Tensor) -> Tensor:
        return x.clone()

    def cat(
        self, xs: Sequence[Tensor] = (), dim: int = 0, tensors: Sequence[Tensor] = ()
    ) -> Tensor:
        return torch.cat(tuple(tensors or xs), dim)

    def stack(self, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
        return torch.stack(tuple(tensors), dim)

    def split(self, x: Tensor, parts: int, dim: int = 0) -> Sequence[Tensor]:
        return torch.chunk(x, parts, dim)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape(shape)

    def permute(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        return x.permute(dims)

    def transpose(self, x: Tensor, dim0: int, dim1: int) -> Tensor:
        return x.transpose(dim0, dim1)

    def contiguous(self, x: Tensor) -> Tensor:
        return x.contiguous()

    def flip(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        return x.flip(dims)

    def roll(self, x: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
        return x.roll(shifts, () if dims is None else dims)

    def pad(
        self, x: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
    ) -> Tensor:
        return F.pad(x, pad, mode, value)

    def tril(self, x: Tensor, diagonal: int = 0) -> Tensor:
        return x.tril(diagonal)

    def triu(self, x: Tensor, diagonal: int = 0) -> Tensor:
        return x.triu(diagonal)

    def gather(self, x: Tensor, index: Tensor, dim: Tensor = None) -> Tensor:
        if dim is None:
            return x.gather(1, index[:, None]).squeeze(1)
        return x.gather(index, dim) if isinstance(index, int) else x.gather(dim, index)

    def embedding(self, index: Tensor, table: Tensor) -> Tensor:
        return F.embedding(index, table)

    def index_select(self, x: Tensor, dim: int, index: Tensor) -> Tensor:
        return x.index_select(dim, index)

    def index_add(
        self, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
    ) -> Tensor:
        return x.index_add(dim, index, source, alpha=alpha)

    def scatter_add(self, x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
        if src.shape != index.shape:  # The kernel takes a larger source, and its gradient does not.
            src = src[corner(index.shape)]
        return x.scatter_add(dim, index, src)

    def slice_scatter(
        self,
        x: Tensor,
        src: Tensor,
        dim: int = 0,
        start: int | None = None,
        end: int | None = None,
        step: int = 1,
    ) -> Tensor:
        return x.slice_scatter(src, dim, start, end, step)

    def one_hot(self, x: Tensor, num_classes: int) -> Tensor:
        return F.one_hot(x.long(), class_count(num_classes))
