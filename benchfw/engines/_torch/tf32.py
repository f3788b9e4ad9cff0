"""Whether float32 products on a GPU may round their operands to TF32."""

import os

import torch

_TRITON = "TRITON_F32_DEFAULT"


def allow(on: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = on
    torch.backends.cudnn.allow_tf32 = on
    os.environ.setdefault(_TRITON, "tf32" if on else "ieee")  # For `tl.dot`.


def is_allowed() -> bool:
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    if os.environ.get(_TRITON) == "tf32":
        return True
    # From 2.9 on there are two sets of switches. Reading the older fails once the newer is used.
    if hasattr(torch.backends, "fp32_precision"):
        return "tf32" in [each.fp32_precision for each in (matmul, cudnn.conv, cudnn.rnn)]
    return bool(matmul.allow_tf32 or cudnn.allow_tf32)
