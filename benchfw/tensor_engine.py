"""What a benchmark can ask about its engine. The module has its name from tensorexpr."""

from collections.abc import Callable
from typing import Any

from benchfw._core.errors import UsageError as _UsageError
from benchfw._core.ops import Ops as _Ops

__all__ = ["is_supported", "require_fused"]


def is_supported(op: Callable[..., Any]) -> bool:
    """In `Benchmark.is_supported`: whether the engine has this op, given as `self.some_op`."""
    function = getattr(op, "__func__", op)
    return function is not vars(_Ops).get(getattr(function, "__name__", ""))


def require_fused(op: Callable[..., Any]) -> None:
    """In `Benchmark.is_supported`: skip the case unless the framework has one kernel for this op.

    It is given as `self.some_op`. The row's reason names the op and the framework.
    """
    owner = getattr(op, "__self__", None)
    if not isinstance(owner, _Ops):
        raise _UsageError(f"require_fused takes an op such as self.gelu, not {op!r}")
    owner._require_fused(op.__name__)
