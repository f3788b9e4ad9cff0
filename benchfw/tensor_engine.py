"""The part of tensorexpr's `tensor_engine` module that benchmark files use."""

from collections.abc import Callable
from typing import Any

from benchfw._core.ops import Ops as _Ops

__all__ = ["is_supported"]


def is_supported(op: Callable[..., Any]) -> bool:
    """In `Benchmark.is_supported`: whether the engine has this op, given as `self.some_op`."""
    function = getattr(op, "__func__", op)
    return function is not vars(_Ops).get(getattr(function, "__name__", ""))
