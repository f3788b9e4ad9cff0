"""An open case's distinct ops, each as a benchmark file with its share of the pass."""

import hashlib
from collections.abc import Iterator
from time import perf_counter

import torch

from benchfw._binding.open_case import OpenCase
from benchfw._binding.prepared import PreparedCase
from benchfw._capture import op_files
from benchfw._capture.recorder import OTHER_CODE, Recorder
from benchfw._capture.replay import Replay
from benchfw._core.errors import Unsupported
from benchfw._protocol import Capture, CapturedOp
from benchfw._verify.check import NO_BACKWARD
from benchfw.engines._torch.checking import op_by_op
from benchfw.engines._torch.framework import torch_gradients

#: An op's time is its least in that many passes, or in two once they have taken these seconds.
_PASSES, _SECONDS = 5, 2.0
#: Less time outside the ops than this share, in one kind of module, is Python's usual cost.
_LEAST_OTHER_CODE = 0.02
#: Their modules can be imported before workers are forked.
_LIBRARIES = ("transformers.",)


def _modules(prepared: PreparedCase) -> Iterator[tuple[str, torch.nn.Module]]:
    layers = [layer for layer in prepared.bound.layers if isinstance(layer, torch.nn.Module)]
    for layer in reversed(layers):
        yield from layer.named_modules(prefix=type(layer).__name__ * (len(layers) > 1))


def _passes(prepared: PreparedCase, replays: dict[str, Replay]) -> Iterator[Recorder]:
    bound, feed, program = prepared.bound, prepared.feeds[0], prepared.program
    names = {id(module): name for name, module in _modules(prepared)}
    sources = [*(feed.inputs[index] for index in bound.wanted), *bound.weights]
    start = perf_counter()
    for count in range(_PASSES):
        if count >= 2 and perf_counter() - start > _SECONDS:
            return
        torch.manual_seed(program.seed)  # Shapes may follow from what it draws.
        recorder = Recorder(replays, names, program.case.dtype, prepared.framework.wait)
        forward = bound.eager(feed.inputs)
        with op_by_op(), recorder.watching():
            results = [forward()]
        if bound.backward:
            torch_gradients(results.pop, sources, feed.cotangents)
        results.clear()
        recorder.release()
        yield recorder


def capture(opened: OpenCase) -> Capture:
    prepared, case = opened.prepared, opened.job.case
    if prepared.program.backward and not prepared.has_gradients:
        raise Unsupported(NO_BACKWARD)
    replays: dict[str, Replay] = {}
    first, *later = _passes(prepared, replays)

    def least(key: str) -> float:
        same = (p for p in later if p.calls[key] == first.calls[key] or is_other(key))
        return min(each.seconds[key] for each in [first, *same])

    def is_other(key: str) -> bool:
        return replays[key].name == OTHER_CODE

    seconds = {key: least(key) for key in list(first.calls)}
    total = sum(seconds.values()) + min(each.idle for each in later)
    ops: dict[str, CapturedOp] = {}
    for key, own in seconds.items():
        replay = replays[key]
        if is_other(key) and own < _LEAST_OTHER_CODE * total:
            continue
        digest = hashlib.sha256(f"{case.mode}{key}".encode()).hexdigest()
        names = (f"{replay.name}_{digest[:digits]}" for digits in range(4, 64))
        name = next(name for name in names if name not in ops)
        ops[name] = CapturedOp(
            name,
            replay.arguments,
            first.calls[key],
            tuple(first.modules[key]),
            own / total,
            replay.obstacle,
            "" if replay.obstacle else op_files.text(name, replay, case.dtype, case.mode),
            {letter: n for n, letter in op_files.parameters_of(replay).items()},
            replay.portable,
        )
    imports = {type(module).__module__ for _, module in _modules(prepared)}
    return Capture(
        tuple(ops.values()), tuple(sorted(m for m in imports if m.startswith(_LIBRARIES)))
    )
