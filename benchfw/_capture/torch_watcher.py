"""Marks a PyTorch pass: each call, each node of the backward pass, and an optimiser's step."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from types import FunctionType
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch.autograd import _get_sequence_nr
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.overrides import TorchFunctionMode

from benchfw._capture.calls import tensors_in
from benchfw._capture.timeline import (
    BETWEEN,
    OPTIMIZER,
    REST_OF_BACKWARD,
    WATCHER,
    Clock,
    Timeline,
    Watcher,
    backward_of,
)
from benchfw._protocol import Owner
from benchfw.engines._framework import Call, Framework
from benchfw.engines._torch.checking import op_by_op

_BACKWARD = {torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad}


def clock(framework: Framework) -> Clock:
    """On a GPU it reads events in the stream, so nothing waits for the device during the pass."""
    return Clock(_event, _seconds_between) if framework.on_gpu else Clock()


def _event() -> Any:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


def _seconds_between(events: Sequence[Any]) -> list[float]:
    torch.cuda.synchronize()
    return [earlier.elapsed_time(later) / 1e3 for earlier, later in pairwise(events)]


class TorchWatcher(Watcher, TorchFunctionMode):
    def __init__(self, timeline: Timeline) -> None:
        super().__init__(timeline)
        self._begin = timeline.begin
        #: Owns the time outside calls.
        self._outside: Owner = BETWEEN
        self._is_stepping = False
        #: Autograd numbers its nodes as it makes them. Here is its count around each call.
        self._node_counts: list[int] = []

    def run(self, call: Call) -> None:
        with op_by_op(), self._hooks(), self:
            self._begin(BETWEEN)
            call()
            self._begin(WATCHER)

    @contextmanager
    def _hooks(self) -> Iterator[None]:
        with (
            register_optimizer_step_pre_hook(self._before_step),
            register_optimizer_step_post_hook(self._after_step),
            _opened("multi_head_attention_forward"),
        ):
            yield

    def _before_step(self, optimizer: Any, *_: object) -> None:
        self._is_stepping, self._outside = True, OPTIMIZER
        self._begin(OPTIMIZER)

    def _after_step(self, *_: object) -> None:
        self._is_stepping, self._outside = False, BETWEEN
        self._begin(BETWEEN)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A step's closure, which runs the model, has gradients on, and the optimiser has them off.
        if self._is_stepping and not torch.is_grad_enabled():
            return func(*args, **(kwargs or {}))
        if func in _BACKWARD:
            return self._backward(func, args, kwargs or {})
        return self._call(func, args, kwargs or {})

    def _call(self, func: Any, args: Any, kwargs: Any) -> Any:
        index = len(self.called)
        self.called.append(func)
        self._node_counts.append(_get_sequence_nr())
        self._begin(index)
        try:
            return func(*args, **kwargs)
        finally:
            self._begin(self._outside)
            self._node_counts.append(_get_sequence_nr())

    def _backward(self, func: Any, args: Any, kwargs: Any) -> Any:
        """A node's stretch lasts until the next one starts, so it includes summing its results."""
        self._begin(WATCHER)
        with ExitStack() as hooks:
            for node in _nodes_behind(tensors_in(args[:1] or kwargs)):
                index, is_inside = divmod(bisect_right(self._node_counts, node._sequence_nr()), 2)
                owner = backward_of(index) if is_inside else REST_OF_BACKWARD
                hooks.enter_context(node.register_prehook(partial(self._before_node, owner)))
            self._begin(REST_OF_BACKWARD)
            result = func(*args, **kwargs)
            self._begin(WATCHER)
        self._begin(self._outside)
        return result

    def _before_node(self, owner: Owner, _: object) -> None:
        self._begin(owner)


def _nodes_behind(tensors: Sequence[torch.Tensor]) -> set[Any]:
    """The backward pass's nodes, except those that add into `.grad`.

    Each of those runs right after the node that feeds it, and so counts with that.
    """
    found, waiting = set(), [x.grad_fn for x in tensors]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in found and not hasattr(node, "variable"):
            found.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return found


def _opened(name: str) -> Any:
    """While this is entered, a mode sees the ops inside that function of `F`, and not it."""
    function = getattr(F, name)
    scope = function.__globals__ | {"has_torch_function": lambda _: False}
    transparent = FunctionType(function.__code__, scope, name, function.__defaults__)
    return patch.object(F, name, transparent)
