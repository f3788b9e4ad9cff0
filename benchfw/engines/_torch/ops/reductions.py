"""PyTorch's reductions, scans, sorts and losses."""

import torch
import torch.nn.functional as F

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import IGNORED_LABEL, Dims, Sorted, axes, correction_of
from benchfw._core.specs import Tensor
from benchfw.engines._torch.tensors import torch_dtype


def _optional(dtype: object) -> torch.dtype | None:
    return None if dtype is None else torch_dtype(dtype)


class Reductions(SharedOps):
    def sum(
        self,
        x: Tensor,
        dims: Dims = None,
        keepdim: bool = False,
        dim: Dims = None,
        dtype: object = None,
    ) -> Tensor:
        dims = dims if dim is None else dim
        if dtype is None:
            return x.sum(dims, keepdim)
        return x.sum(dims, keepdim, dtype=torch_dtype(dtype))

    def mean(
        self,
        x: Tensor,
        dims: Dims = None,
        keepdim: bool = False,
        dim: Dims = None,
        dtype: object = None,
    ) -> Tensor:
        dims = dims if dim is None else dim
        if dtype is None:
            # The ONNX exporter cannot translate `dim=None`.
            return x.mean() if dims is None and not keepdim else x.mean(dims, keepdim)
        return x.mean(dims, keepdim, dtype=torch_dtype(dtype))

    def amax(self, x: Tensor, dims: Dims = None, keepdim: bool = False, dim: Dims = None) -> Tensor:
        dims = dims if dim is None else dim
        return x.amax(() if dims is None else dims, keepdim)

    def amin(self, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return x.amin(() if dim is None else dim, keepdim)

    def prod(
        self, x: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: object = None
    ) -> Tensor:
        if dim is not None:
            return x.prod(dim, keepdim, dtype=_optional(dtype))
        y = x.prod(dtype=_optional(dtype))
        return y.reshape([1] * x.ndim) if keepdim else y

    def var(
        self,
        x: Tensor,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        # Over (), PyTorch's gradient has the wrong count.
        return torch.var(
            x, axes(dim), correction=correction_of(unbiased, correction), keepdim=keepdim
        )

    def logsumexp(self, x: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
        return torch.logsumexp(x, tuple(range(x.ndim)) if dim is None else dim, keepdim)

    def argmax(self, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return x.argmax(dim, True) if keepdim else x.argmax(dim)

    def argmin(self, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return x.argmin(dim, keepdim)

    def cumsum(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        return x.cumsum(dim, dtype=_optional(dtype))

    def cumprod(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        return x.cumprod(dim, dtype=_optional(dtype))

    def sort(
        self, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
    ) -> Sorted:
        return torch.sort(x, dim=dim, descending=descending, stable=stable)

    def argsort(
        self, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
    ) -> Tensor:
        return torch.argsort(x, dim=dim, descending=descending, stable=stable)

    def topk(
        self, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
    ) -> Sorted:
        return torch.topk(x, k, dim, largest, sorted)

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        return torch.softmax(x, dim, None if dtype is None else torch_dtype(dtype))

    def log_softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        return torch.log_softmax(x, dim, _optional(dtype))

    def cross_entropy(
        self,
        logits: Tensor,
        target: Tensor,
        weight: Tensor = None,
        *,
        ignore_index: int | None = None,
        reduction: str = "mean",
    ) -> Tensor:
        ignored = IGNORED_LABEL if ignore_index is None else ignore_index
        return F.cross_entropy(logits, target, weight, None, ignored, None, reduction)

    def nll_loss(
        self,
        x: Tensor,
        target: Tensor,
        weight: Tensor = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
    ) -> Tensor:
        return F.nll_loss(x, target, weight, ignore_index=ignore_index, reduction=reduction)

    def mse_loss(self, x: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
        return F.mse_loss(x, target, reduction=reduction)
