"""Runs a benchmark's PyTorch code as a reference, and watches what it does."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from benchfw._core.dtypes import widened
from benchfw._core.specs import Tensor
from benchfw.engines._framework import Array, Bound, Call, Survey, flatten

_DETACHING = (torch.detach, torch.Tensor.detach, torch.Tensor.detach_, torch.Tensor.data.__get__)


def dtype_of(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def is_wrapper(value: object) -> bool:
    """Whether it is a tensor that stands for others, as a quantised weight of torchao's does."""
    return isinstance(value, torch.Tensor) and hasattr(value, "__tensor_flatten__")


def op_by_op() -> AbstractContextManager[object]:
    """A context in which code that calls torch.compile itself runs eagerly."""
    compiles = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if compiles else nullcontext()


@contextmanager
def as_reference(
    bound: Bound, dtype: str | None, weights: Sequence[Array], seed: int
) -> Iterator[None]:
    given = {id(w): torch.from_numpy(x) for w, x in zip(bound.held_weights, weights, strict=True)}
    modules = [layer for layer in bound.layers if isinstance(layer, torch.nn.Module)]
    held = {id(x): x for module in modules for x in (*module.parameters(), *module.buffers())}
    torch.manual_seed(seed)
    with ExitStack() as stack:
        stack.enter_context(op_by_op())
        for identity, tensor in held.items():
            if is_wrapper(tensor):
                continue
            stack.callback(setattr, tensor, "data", tensor.data)
            kind = getattr(torch, widened(dtype_of(tensor), dtype)) if dtype else tensor.dtype
            tensor.data = given.get(identity, tensor.data).to(tensor.device, kind, copy=True)
        yield


@contextmanager
def restoring(values: Sequence[Any], most: int) -> Iterator[None]:
    """Restore the tensors among `values` afterwards, if they have at most `most` elements.

    That is done in place, since views and native code may point into them.
    """
    plain = (x for x in values if type(x) is torch.Tensor and x.layout is torch.strided)
    small = (x for x in plain if x.numel() <= most and not x.is_inference())
    before = [(x, x._version, x.detach().clone()) for x in small if 0 not in x.stride()]
    try:
        yield
    finally:
        for tensor, version, copy in before:
            if tensor._version != version and tensor.shape == copy.shape:
                tensor.data.copy_(copy)


class _Watcher(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.dtypes: set[str] = set()
        self.stops_gradients = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Gradients are off inside a custom Function, where detaching means nothing.
        if torch.is_grad_enabled():
            detaches = func in _DETACHING and args[0].requires_grad
            self.stops_gradients |= detaches or (func is torch._C._set_grad_enabled and not args[0])
        result = func(*args, **(kwargs or {}))
        self.dtypes |= {dtype_of(y) for y in flatten(result) if isinstance(y, torch.Tensor)}
        return result


def survey(forward: Call) -> Survey:
    with _Watcher() as watcher:
        forward()
    return Survey(frozenset(watcher.dtypes), watcher.stops_gradients)
