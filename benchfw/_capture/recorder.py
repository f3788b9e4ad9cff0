"""Watches one pass of a model: its distinct ops, where they are called, and the time of each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from time import perf_counter
from types import FunctionType
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch.nn.modules import module as modules
from torch.overrides import TorchFunctionMode

from benchfw._capture.calls import Call, is_plain, path_of, tensors_in
from benchfw._capture.replay import Replay, Witness
from benchfw._core.specs import Tensor

#: These move no data, although they are no views.
_FREE = {"empty", "empty_like", "empty_strided", "new_empty", "requires_grad", "resize", "detach"}
_FREE |= {"as_strided", "squeeze", "t", "transpose", "unsqueeze"}
#: Time between two ops is more than Python's own from here on.
_GAP_SECONDS = 1e-4
_OUTSIDE = "it is spent outside PyTorch's ops, as in an extension, TorchScript, NumPy or Python"
OTHER_CODE = "other_code"


class Recorder(TorchFunctionMode):
    """One pass. Cases are known by a key, under which `replays` gains those that it lacks."""

    def __init__(
        self,
        replays: dict[str, Replay],
        names: Mapping[int, str],
        dtype: str,
        wait: Callable[[Any], None],
    ) -> None:
        """`names` has each module's, by its identity. `wait` waits for the device."""
        super().__init__()
        self._replays, self._names, self._dtype, self._wait = replays, names, dtype, wait
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.calls: Counter[str] = Counter()
        self.modules: defaultdict[str, dict[str, None]] = defaultdict(dict)
        #: Between ops, in views and in short stretches of Python.
        self.idle = 0.0
        self._stack: list[torch.nn.Module] = []
        self._nodes: set[Any] = set()
        self._since = self._node_start = perf_counter()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """For the forward pass. The backward pass that follows is timed without this."""
        with ExitStack() as stack:
            stack.enter_context(modules.register_module_forward_pre_hook(self._enter))
            stack.enter_context(modules.register_module_forward_hook(self._leave, always_call=True))
            stack.enter_context(_opened("multi_head_attention_forward"))
            stack.enter_context(self)
            self._since = perf_counter()
            yield
            self._lap()

    def _enter(self, module: torch.nn.Module, _: object) -> None:
        self._lap()
        self._stack.append(module)

    def _leave(self, module: torch.nn.Module, _: object, result: object) -> None:
        self._lap()
        with torch._C.DisableTorchFunction():
            self._time_backward(tensors_in(result), self._other_code)
        self._stack.pop()
        self._since = perf_counter()

    def _lap(self) -> None:
        self._wait(None)
        gap = perf_counter() - self._since
        if gap > _GAP_SECONDS:
            self.seconds[self._other_code()] += gap
        else:
            self.idle += gap
        self._since = perf_counter()

    def _other_code(self) -> str:
        kind = type(self._stack[-1]).__name__ if self._stack else ""
        self._replays.setdefault(kind, Replay(OTHER_CODE, kind, obstacle=_OUTSIDE))
        self._note_module(kind)
        self.calls[kind] = max(len(self.modules[kind]), 1)
        return kind

    def _note_module(self, key: str) -> None:
        for module in self._stack[-1:]:
            self.modules[key][self._names.get(id(module)) or type(module).__name__] = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._lap()
        call = Call(func, args, kwargs or {}, self._dtype)
        self._time_backward(call.tensors, self._other_code)
        witness = None if call.key in self._replays else Witness(call)
        self._wait(None)
        start = perf_counter()
        result = func(*args, **(kwargs or {}))
        self._wait(None)
        seconds = perf_counter() - start
        outputs = tensors_in(result) or call.tensors[: call.in_place]
        if (key := self._key(call, outputs)) is None:
            self.idle += seconds
            self._nodes.update(y.grad_fn for y in outputs)
        else:
            if witness and key not in self._replays:
                self._replays[key] = witness.replay(result)
            self.seconds[key] += seconds
            self.calls[key] += 1
            self._note_module(key)
            self._time_backward(outputs, lambda: key)
        self._since = perf_counter()
        return result

    def _key(self, call: Call, outputs: list[Tensor]) -> str | None:
        """None for a call that does no work. A view's gradient does, if it pads or sums."""
        if not outputs or call.name in _FREE:
            return None
        if call.in_place or not all(map(is_plain, [*outputs, *call.tensors])):
            return call.key
        held = {x.untyped_storage().data_ptr() for x in call.tensors}
        if any(y.untyped_storage().data_ptr() not in held for y in outputs):
            return call.key
        resizes = outputs[0].numel() != call.tensors[0].numel()
        if resizes and outputs[0].grad_fn and path_of(call.function):
            # Each step of a loop over a tensor takes another slice, at the same cost.
            return repr([call.name, call.operands, [tuple(y.shape) for y in outputs]])
        return None

    def _time_backward(self, tensors: list[Tensor], key: Callable[[], str]) -> None:
        """Have the nodes of autograd's graph that are new behind these tensors count for `key`."""
        waiting = [x.grad_fn for x in tensors]
        while waiting:
            node = waiting.pop()
            if node is not None and node not in self._nodes and not hasattr(node, "variable"):
                self._nodes.add(node)
                node.register_prehook(self._start_node)
                node.register_hook(partial(self._end_node, key()))
                waiting += [earlier for earlier, _ in node.next_functions]

    def _start_node(self, _: object) -> None:
        self._wait(None)
        self._node_start = perf_counter()

    def _end_node(self, key: str, *_: object) -> None:
        self._wait(None)
        self.seconds[key] += perf_counter() - self._node_start

    def release(self) -> None:
        """Let go of autograd's graph, whose hooks refer back to this."""
        self._nodes.clear()


def _opened(name: str) -> Any:
    """While this is entered, a mode sees the ops inside that function of `F`, and not it."""
    function = getattr(F, name)
    scope = function.__globals__ | {"has_torch_function": lambda _: False}
    twin = FunctionType(function.__code__, scope, name, function.__defaults__)
    return patch.object(F, name, twin)
