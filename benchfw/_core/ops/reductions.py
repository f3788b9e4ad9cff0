"""Ops that reduce over dimensions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from benchfw._core.ops.declaring import IMAGE, MATRIX, Indices, case
from benchfw._core.ops.numerics import like, numpy_dtype, softmax_along, wide
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np

Dims = int | Sequence[int] | None


def _axes(dims: Dims) -> int | tuple[int, ...] | None:
    return dims if dims is None or isinstance(dims, int) else tuple(dims)


class Reductions:
    @case(IMAGE, call=lambda o, x: o.sum(x, (0, 2)))
    def sum(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        """The sum over `dims`, or over everything."""
        if x.dtype == np.float16:
            return like(x.sum(_axes(dims), np.float32, keepdims=keepdim), x)
        return x.sum(_axes(dims), keepdims=keepdim)

    @case(MATRIX, call=lambda o, x: o.mean(x * x))
    def mean(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        """The mean over `dims`, or over everything."""
        return x.mean(_axes(dims), keepdims=keepdim)

    @case(MATRIX, call=lambda o, x: o.amax(x, 1, keepdim=True))
    def amax(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        """The largest value over `dims`, or over everything."""
        return x.max(_axes(dims), keepdims=keepdim)

    # Its case is conformance_outputs.
    def argmax(self, x: Tensor, dim: int | None = None) -> Tensor:
        """The index of the first largest value along `dim`, or in the flattened tensor."""
        return x.argmax(dim)

    @case(MATRIX, call=lambda o, x: o.softmax(x, 0))
    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        """The softmax along `dim`, after a cast to `dtype` if one is given."""
        return softmax_along(x if dtype is None else x.astype(numpy_dtype(dtype), copy=False), dim)

    @case(MATRIX, Indices(MATRIX[:1], below=MATRIX[1]))
    def cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        """The mean negative log-likelihood of classes `target` [N] under `logits` [N, C]."""
        shifted = wide(logits) - logits.max(1, keepdims=True)
        losses = np.log(np.exp(shifted).sum(1)) - shifted[np.arange(len(logits)), target]
        return like(losses.mean(), logits)
