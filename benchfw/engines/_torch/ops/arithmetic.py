"""PyTorch's arithmetic."""

import torch

from benchfw._core.ops import SharedOps
from benchfw._core.specs import Tensor


class Arithmetic(SharedOps):
    def add(self, x: Tensor, y: Tensor, alpha: float = 1) -> Tensor:
        return x + y if alpha == 1 else torch.add(x, y, alpha=alpha)

    def sub(self, x: Tensor, y: Tensor, alpha: float = 1) -> Tensor:
        return x - y if alpha == 1 else torch.sub(x, y, alpha=alpha)

    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.maximum(x, y)

    def minimum(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.minimum(x, y)

    def where(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return torch.where(condition, x, y)

    def masked_fill(self, x: Tensor, mask: Tensor, value: float) -> Tensor:
        return x.masked_fill(mask, value)

    def clamp(self, x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
        return torch.clamp(x, min, max)

    def abs(self, x: Tensor) -> Tensor:
        if x.is_complex() and x.requires_grad and torch.jit.is_tracing():
            # TorchScript's own gradient of abs raises on complex numbers.
            return torch.linalg.vector_norm(torch.view_as_real(x), dim=-1)
        return torch.abs(x)

    def round(self, x: Tensor, *, decimals: int = 0) -> Tensor:
        return torch.round(x, decimals=decimals) if decimals else torch.round(x)

    def floor(self, x: Tensor) -> Tensor:
        return torch.floor(x)

    def ceil(self, x: Tensor) -> Tensor:
        return torch.ceil(x)

    def trunc(self, x: Tensor) -> Tensor:
        return torch.trunc(x)
