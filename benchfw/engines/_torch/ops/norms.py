"""PyTorch's normalisations."""

from collections.abc import Sequence

import torch.nn.functional as F

from benchfw._core.ops import SharedOps
from benchfw._core.specs import Tensor
from benchfw.engines._torch.tensors import as_layout, as_nchw


class Norms(SharedOps):
    def batch_norm(
        self,
        x: Tensor,
        mean: Tensor,
        var: Tensor,
        training: bool = False,
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
        layout: str = "NCHW",
    ) -> Tensor:
        if training:  # Given running statistics, PyTorch would update them.
            mean = var = None
        y = F.batch_norm(as_nchw(x, layout), mean, var, weight, bias, training, eps=eps)
        return as_layout(y, layout)

    def instance_norm(
        self, x: Tensor, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        return F.instance_norm(x, weight=weight, bias=bias, eps=eps)

    def layer_norm(
        self,
        x: Tensor,
        shape: Sequence[int],
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
    ) -> Tensor:
        return F.layer_norm(x, tuple(shape), weight, bias, eps)

    def group_norm(
        self, x: Tensor, groups: int, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        return F.group_norm(x, groups, weight, bias, eps)

    def rms_norm(self, x: Tensor, weight: Tensor = None, eps: float = 1e-5) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], weight, eps)
