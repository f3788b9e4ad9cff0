"""PyTorch's pointwise functions."""

import torch
import torch.nn.functional as F

from benchfw._core.ops import SharedOps
from benchfw._core.specs import Tensor


class Pointwise(SharedOps):
    def exp(self, x: Tensor) -> Tensor:
        return torch.exp(x)

    def log(self, x: Tensor) -> Tensor:
        return torch.log(x)

    def expm1(self, x: Tensor) -> Tensor:
        return torch.expm1(x)

    def log1p(self, x: Tensor) -> Tensor:
        return torch.log1p(x)

    def sqrt(self, x: Tensor) -> Tensor:
        return torch.sqrt(x)

    def rsqrt(self, x: Tensor) -> Tensor:
        return torch.rsqrt(x)

    def erf(self, x: Tensor) -> Tensor:
        return torch.erf(x)

    def sin(self, x: Tensor) -> Tensor:
        return torch.sin(x)

    def cos(self, x: Tensor) -> Tensor:
        return torch.cos(x)

    def tanh(self, x: Tensor) -> Tensor:
        return torch.tanh(x)

    def sigmoid(self, x: Tensor) -> Tensor:
        return torch.sigmoid(x)

    def relu(self, x: Tensor, inplace: bool = False) -> Tensor:
        return torch.relu_(x) if inplace else torch.relu(x)

    def leaky_relu(self, x: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
        return F.leaky_relu(x, negative_slope, inplace)

    def elu(self, x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
        return F.elu(x, alpha, inplace)

    def silu(self, x: Tensor, inplace: bool = False) -> Tensor:
        return F.silu(x, inplace)

    def softplus(self, x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
        return F.softplus(x) if beta == 1 and threshold == 20 else F.softplus(x, beta, threshold)

    def gelu(self, x: Tensor, approximate: str = "none") -> Tensor:
        return F.gelu(x) if approximate == "none" else F.gelu(x, approximate=approximate)

    def rand_like(self, x: Tensor) -> Tensor:
        return torch.rand_like(x)

    def dropout(
        self, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        return F.dropout(x, p, training, inplace)
