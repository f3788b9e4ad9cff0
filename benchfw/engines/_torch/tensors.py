"""What several groups of PyTorch's ops do with dtypes and layouts."""

from typing import Any

import torch

from benchfw._core.dtypes import dtype_name
from benchfw._core.specs import Tensor


def torch_dtype(dtype: object) -> torch.dtype:
    found: torch.dtype = (
        dtype if isinstance(dtype, torch.dtype) else getattr(torch, dtype_name(dtype))
    )
    return found


def bytes_of(x: Tensor) -> Any:
    """A NumPy array over the memory of a contiguous tensor on the CPU, whatever its dtype."""
    return x.detach().as_strided([x.numel()], [1]).view(torch.uint8).numpy()


# PyTorch's NHWC is an NCHW view in channels-last memory, which its kernels recognise. Neither of
# these two moves any bytes.
def as_nchw(x: Tensor, layout: str) -> Tensor:
    return x.movedim(-1, 1) if layout == "NHWC" else x


def as_layout(x: Tensor, layout: str) -> Tensor:
    return x.movedim(1, -1) if layout == "NHWC" else x
