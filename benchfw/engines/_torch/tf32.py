"""Whether float32 products on a GPU may round their operands to TF32."""

import functools
import inspect
import os
from contextlib import suppress
from typing import Any

import torch

_TRITON = "TRITON_F32_DEFAULT"
#: Triton reads it in either case, but keys its cache by the spelling. So kernels that were
#: compiled through `_TritonDot` are never taken for those of a plain "ieee".
_TRITON_OFF = "IEEE"


class _TritonDot:
    """Has `tl.dot` heed a kernel's own `allow_tf32`, which Triton's variable would override."""

    #: Whether a kernel that was compiled since `allow` has asked for TF32 itself.
    asked_for_tf32 = False

    @classmethod
    @functools.cache
    def install(cls) -> None:
        import triton.language as tl

        dot, signature = tl.dot, inspect.signature(tl.dot)

        @functools.wraps(dot)
        def own_choice_first(*arguments: Any, **keywords: Any) -> Any:
            given = signature.bind(*arguments, **keywords).arguments
            allowed, precision = (
                getattr(given.get(name), "value", given.get(name))  # Either may be a constexpr.
                for name in ("allow_tf32", "input_precision")
            )
            is_overridden = allowed is not None and os.environ.get(_TRITON) == _TRITON_OFF
            if (allowed and is_overridden) or precision == "tf32":
                cls.asked_for_tf32 |= given["input"].dtype.is_fp32()
            if not is_overridden:
                return dot(*arguments, **keywords)
            del os.environ[_TRITON]
            try:
                return dot(*arguments, **keywords)
            finally:
                os.environ[_TRITON] = _TRITON_OFF

        tl.dot = own_choice_first


def allow(on: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = on
    torch.backends.cudnn.allow_tf32 = on
    _TritonDot.asked_for_tf32 = False
    if not on:
        os.environ.setdefault(_TRITON, _TRITON_OFF)
        with suppress(ImportError):
            _TritonDot.install()
    elif os.environ.get(_TRITON) == _TRITON_OFF:  # Without it, Triton uses TF32.
        del os.environ[_TRITON]


def is_allowed() -> bool:
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    if os.environ.get(_TRITON) == "tf32" or _TritonDot.asked_for_tf32:
        return True
    # From 2.9 on there are two sets of switches. Reading the older fails once the newer is used.
    if hasattr(torch.backends, "fp32_precision"):
        return "tf32" in [each.fp32_precision for each in (matmul, cudnn.conv, cudnn.rnn)]
    return bool(matmul.allow_tf32 or cudnn.allow_tf32)
