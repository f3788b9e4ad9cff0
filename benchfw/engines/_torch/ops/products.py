"""PyTorch's matrix products, attention and Fourier transforms."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F

from benchfw._core.ops import SharedOps
from benchfw._core.specs import Tensor


def _transform(
    op: Callable[..., Tensor], x: Tensor, n: int | None, dim: int, norm: str | None
) -> Tensor:
    # PyTorch transforms half precision only on a GPU, at some lengths, and into complex32.
    x = x.float() if x.dtype in (torch.float16, torch.bfloat16) else x
    if dim in (-1, x.ndim - 1):
        return op(x, n, dim, norm)
    # Along another dimension, 2.11 compiles for strides that MKL does not return. These are views.
    return op(x.movedim(dim, -1), n, -1, norm).movedim(-1, dim)


class Products(SharedOps):
    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.matmul(x, y)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        return F.linear(x, weight, bias)

    def addmm(
        self, x: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
    ) -> Tensor:
        return torch.addmm(x, mat1, mat2, beta=beta, alpha=alpha)

    def einsum(self, equation: str, *operands: Tensor) -> Tensor:
        return torch.einsum(equation, *operands)

    def scaled_dot_product_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        causal: bool = False,
        attn_mask: Tensor = None,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        if causal and attn_mask is not None:  # Only some of PyTorch's kernels take both.
            later = query.new_ones([query.shape[-2], key.shape[-2]], dtype=torch.bool).triu(1)
            hidden = False if attn_mask.dtype == torch.bool else -math.inf
            attn_mask, causal = torch.where(later, hidden, attn_mask), False
        if scale is None and not enable_gqa:  # Parsing each keyword takes time.
            return F.scaled_dot_product_attention(query, key, value, attn_mask, is_causal=causal)
        return F.scaled_dot_product_attention(
            query, key, value, attn_mask, is_causal=causal, scale=scale, enable_gqa=enable_gqa
        )

    def fft(
        self, x: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Tensor:
        return _transform(torch.fft.fft, x, n, dim, norm)

    def rfft(
        self, x: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Tensor:
        return _transform(torch.fft.rfft, x, n, dim, norm)
