"""PyTorch's normalisations."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import machine_epsilon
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
        if layout == "NCHW":
            return F.batch_norm(x, mean, var, weight, bias, training, eps=eps)
        y = F.batch_norm(as_nchw(x, layout), mean, var, weight, bias, training, eps=eps)
        return as_layout(y, layout)

    def instance_norm(
        self, x: Tensor, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        return F.instance_norm(x, None, None, weight, bias, eps=eps)

    def layer_norm(
        self,
        x: Tensor,
        shape: Sequence[int] = (),
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
        normalized_shape: Sequence[int] = (),
    ) -> Tensor:
        return F.layer_norm(x, tuple(shape or normalized_shape), weight, bias, eps)

    def group_norm(
        self,
        x: Tensor,
        groups: int = 0,
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
        num_groups: int = 0,
    ) -> Tensor:
        return F.group_norm(x, groups or num_groups, weight, bias, eps)

    def rms_norm(
        self,
        x: Tensor,
        weight: Tensor = None,
        eps: float | None = 1e-5,
        normalized_shape: Sequence[int] | None = None,
    ) -> Tensor:
        eps = machine_epsilon(x.dtype is torch.float64) if eps is None else eps
        shape = (x.shape[-1],) if normalized_shape is None else normalized_shape
        return F.rms_norm(x, shape, weight, eps)
