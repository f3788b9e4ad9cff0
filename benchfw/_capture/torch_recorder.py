"""Records one PyTorch pass: its distinct ops, where they are called, and how to run each alone."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.nn.modules import module as modules

from benchfw._binding.prepared import PreparedCase
from benchfw._capture import op_files
from benchfw._capture.calls import Call, is_plain, path_of, tensors_in
from benchfw._capture.recording import Distinct, Recording
from benchfw._capture.replay import Replay, StateBeforeCall
from benchfw._capture.timeline import BETWEEN, WATCHER, Timeline
from benchfw._capture.torch_watcher import TorchWatcher
from benchfw._core.specs import Tensor
from benchfw._protocol import Owner
from benchfw._sources import frameworks
from benchfw.engines import _framework

#: These move no data, although they are no views.
_FREE = {"empty", "empty_like", "empty_strided", "new_empty", "requires_grad", "resize", "detach"}
_FREE |= {"as_strided", "squeeze", "t", "transpose", "unsqueeze", "get"}
_IN_STEP_ONLY = "it is timed inside the step; benchfw.run(optimizer.step) times it alone"


def layers_of(prepared: PreparedCase) -> Iterator[tuple[str, torch.nn.Module]]:
    """Every module of the model, with its name."""
    benchmark = prepared.program.benchmark
    held = prepared.bound.layers or frameworks.reached(benchmark.forward, benchmark)
    layers = [layer for layer in held if isinstance(layer, torch.nn.Module)]
    for layer in reversed(layers):
        yield from layer.named_modules(prefix=type(layer).__name__ if len(layers) > 1 else "")


def record(prepared: PreparedCase, timeline: Timeline, call: _framework.Call) -> Recording:
    names = {id(module): name for name, module in layers_of(prepared)}
    recorder = _Recorder(timeline, names, prepared.program.case.dtype)
    recorder.run(call)
    return recorder.recording()


class _Recorder(TorchWatcher):
    def __init__(self, timeline: Timeline, names: Mapping[int, str], dtype: str) -> None:
        """`names` has each module's name, by the module's id."""
        super().__init__(timeline)
        self._names, self._dtype = names, dtype
        self._ops: dict[str, Distinct] = {}
        self._calls: dict[int, tuple[str, str | None]] = {}
        self._optimizer: Distinct | None = None
        self._stack: list[torch.nn.Module] = []
        #: Time outside calls is owned by the class of the running module. For each such owner, the
        #: names of its modules.
        self._modules: dict[Owner, dict[str, None]] = {}

    def recording(self) -> Recording:
        seconds = self.timeline.seconds()
        outside = Counter({owner: seconds.get(owner, 0) for owner in [BETWEEN, *self._modules]})
        ((owner, most),) = outside.most_common(1)
        between = self._modules.get(owner, ()) if most > outside.total() / 2 else ()
        return Recording(self, self._ops, self._calls, tuple(between), self._optimizer)

    @contextmanager
    def _hooks(self) -> Iterator[None]:
        with (
            super()._hooks(),
            modules.register_module_forward_pre_hook(self._enter),
            modules.register_module_forward_hook(self._leave, always_call=True),
        ):
            yield

    def _enter(self, module: torch.nn.Module, _: object) -> None:
        self._stack.append(module)
        self._turn_to_module()

    def _leave(self, *_: object) -> None:
        self._stack.pop()
        self._turn_to_module()

    def _turn_to_module(self) -> None:
        self._outside = BETWEEN
        if name := self._module_name():
            self._outside = f"in {type(self._stack[-1]).__name__}"
            self._modules.setdefault(self._outside, {})[name] = None
        self._begin(self._outside)

    def _module_name(self) -> str | None:
        """The name of the innermost running module, preferring those that are part of the model."""
        known = [module for module in self._stack if id(module) in self._names] or self._stack
        if not known:
            return None
        return self._names.get(id(known[-1])) or type(known[-1]).__name__

    def _before_step(self, optimizer: Any, *_: object) -> None:
        with torch._C.DisableTorchFunction():
            sizes = [p.numel() for group in optimizer.param_groups for p in group["params"]]
        arguments = f"parameters={sum(sizes):,}, tensors={len(sizes):,}"
        self._optimizer = Distinct(type(optimizer).__name__.lower(), arguments, _IN_STEP_ONLY)
        super()._before_step(optimizer)

    def _call(self, func: Any, args: Any, kwargs: Any) -> Any:
        self._begin(WATCHER)
        index, call = len(self.called), Call(func, args, kwargs, self._dtype)
        before = None if call.key in self._ops else StateBeforeCall(call)
        result = super()._call(func, args, kwargs)
        self._begin(WATCHER)
        changed = call.tensors[:1] if call.in_place else []
        if key := _key(call, tensors_in(result) or changed):
            if before and key not in self._ops:
                self._ops[key] = self._distinct(before.replay(result), call.tensors)
            self._calls[index] = key, self._module_name()
        self._begin(self._outside)
        return result

    def _distinct(self, replay: Replay, tensors: Sequence[Tensor]) -> Distinct:
        weights = (x for x in tensors if is_plain(x) and _is_weight(x))
        return Distinct(
            replay.name,
            replay.arguments,
            replay.obstacle,
            None if replay.obstacle else partial(op_files.text, replay, self._dtype),
            {letter: n for n, letter in op_files.parameters_of(replay).items()},
            replay.portable,
            sum(x.nbytes for x in weights),
        )


def _is_weight(x: Tensor) -> bool:
    return isinstance(x if x._base is None else x._base, torch.nn.Parameter)


def _key(call: Call, outputs: list[Tensor]) -> str | None:
    """The key of the call's op, or None if it does no work.

    A view does work only through its gradient, if that pads or sums.
    """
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
