"""The portable ops in PyTorch."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from benchfw._core.dtypes import dtype_name
from benchfw._core.ops import Dims, SharedOps
from benchfw._core.specs import Tensor


def torch_dtype(dtype: object) -> torch.dtype:
    found: torch.dtype = (
        dtype if isinstance(dtype, torch.dtype) else getattr(torch, dtype_name(dtype))
    )
    return found


# PyTorch's NHWC is an NCHW view in channels-last memory, which its kernels recognise. Neither of
# these two moves any bytes.
def _as_nchw(x: Tensor, layout: str) -> Tensor:
    return x.movedim(-1, 1) if layout == "NHWC" else x


def _as_layout(x: Tensor, layout: str) -> Tensor:
    return x.movedim(1, -1) if layout == "NHWC" else x


class TorchOps(SharedOps):
    _title = "PyTorch"

    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.maximum(x, y)

    def minimum(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.minimum(x, y)

    def where(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return torch.where(condition, x, y)

    def clamp(self, x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
        return torch.clamp(x, min, max)

    def abs(self, x: Tensor) -> Tensor:
        return torch.abs(x)

    def exp(self, x: Tensor) -> Tensor:
        return torch.exp(x)

    def log(self, x: Tensor) -> Tensor:
        return torch.log(x)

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

    def relu(self, x: Tensor) -> Tensor:
        return torch.relu(x)

    def silu(self, x: Tensor) -> Tensor:
        return F.silu(x)

    def softplus(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def gelu(self, x: Tensor) -> Tensor:
        return F.gelu(x)

    def rand_like(self, x: Tensor) -> Tensor:
        return torch.rand_like(x)

    def cast(self, x: Tensor, dtype: object) -> Tensor:
        return x.to(torch_dtype(dtype))

    def copy(self, x: Tensor) -> Tensor:
        return x.clone()

    def sum(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return x.sum(dims, keepdim)

    def mean(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return x.mean(dims, keepdim)

    def amax(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return x.amax(() if dims is None else dims, keepdim)

    def argmax(self, x: Tensor, dim: int | None = None) -> Tensor:
        return x.argmax(dim)

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        return torch.softmax(x, dim, None if dtype is None else torch_dtype(dtype))

    def cat(self, xs: Sequence[Tensor], dim: int = 0) -> Tensor:
        return torch.cat(tuple(xs), dim)

    def split(self, x: Tensor, parts: int, dim: int = 0) -> Sequence[Tensor]:
        return torch.chunk(x, parts, dim)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape(shape)

    def permute(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        return x.permute(dims)

    def contiguous(self, x: Tensor) -> Tensor:
        return x.contiguous()

    def gather(self, x: Tensor, index: Tensor) -> Tensor:
        return x.gather(1, index[:, None]).squeeze(1)

    def embedding(self, index: Tensor, table: Tensor) -> Tensor:
        return F.embedding(index, table)

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.matmul(x, y)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        return F.linear(x, weight, bias)

    def conv2d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: int = 1,
        padding: int = 0,
        groups: int = 1,
        layout: str = "NCHW",
    ) -> Tensor:
        return _as_layout(
            F.conv2d(_as_nchw(x, layout), weight, bias, stride, padding, 1, groups), layout
        )

    def max_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        return _as_layout(F.max_pool2d(_as_nchw(x, layout), kernel_size, stride), layout)

    def avg_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        return _as_layout(F.avg_pool2d(_as_nchw(x, layout), kernel_size, stride), layout)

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
        y = F.batch_norm(_as_nchw(x, layout), mean, var, weight, bias, training, eps=eps)
        return _as_layout(y, layout)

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

    def scaled_dot_product_attention(
        self, query: Tensor, key: Tensor, value: Tensor, causal: bool = False
    ) -> Tensor:
        return F.scaled_dot_product_attention(query, key, value, is_causal=causal)

    def cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(logits, target)
