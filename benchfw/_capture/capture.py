"""An open case's rows: its distinct ops, each with a benchmark file, and what lies between them."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from benchfw._binding.open_case import OpenCase
from benchfw._capture import passes
from benchfw._capture.recording import Distinct, Recording
from benchfw._capture.timeline import BETWEEN, OPTIMIZER, REST_OF_BACKWARD, Timeline, backward_of
from benchfw._core.errors import Unsupported
from benchfw._protocol import Capture, CapturedOp, Outline, Owner
from benchfw._results.model import OTHER_CODE
from benchfw._results.records import Phase
from benchfw._verify.check import NO_BACKWARD

#: Their modules can be imported before workers are forked.
_LIBRARIES = ("transformers.", "keras.", "tf_keras.")
_BETWEEN = Distinct(
    OTHER_CODE,
    "",
    "it is spent between the ops: in Python, views and freeing memory, or in code that the "
    "framework does not see, such as an extension, TorchScript or NumPy",
)
_REST_OF_BACKWARD = Distinct(
    OTHER_CODE,
    "",
    "it is spent on the gradients of views, in custom autograd functions and in autograd itself",
)


@dataclass(frozen=True)
class _Row:
    key: str
    op: Distinct
    phase: Phase | None
    owners: Sequence[Owner]
    calls: int = 1
    modules: Sequence[str] = ()


def capture(opened: OpenCase, with_ops: bool) -> Capture:
    prepared, mode = opened.prepared, opened.job.case.mode
    if prepared.program.backward and not prepared.has_gradients:
        raise Unsupported(NO_BACKWARD)
    _, clock, name = passes.tools_for(prepared)
    recorder = import_module(f"{__package__}.{name}")
    modules = {type(layer).__module__ for _, layer in recorder.layers_of(prepared)}
    imports = tuple(sorted(name for name in modules if name.startswith(_LIBRARIES)))
    if not with_ops:
        return Capture((), imports)
    timeline = Timeline(clock)
    recording: Recording = recorder.record(prepared, timeline, passes.next_pass(prepared))
    if not recording.calls:
        return Capture((), imports)
    rows: dict[str, _Row] = {}
    for row in _rows(recording, mode):
        digest = hashlib.sha256(f"{mode}{row.key}".encode()).hexdigest()
        kind = f"{row.op.kind}_backward" if row.phase is Phase.BACKWARD else row.op.kind
        names = (f"{kind}_{digest[:digits]}" for digits in range(4, 64))
        rows[next(name for name in names if name not in rows)] = row
    owners = {owner: name for name, row in rows.items() for owner in row.owners}
    outline = Outline(recording.watcher.names(), owners)
    seconds = {name: part.seconds for name, part in passes.time_parts(prepared, outline).items()}
    seconds = seconds or passes.by_row(timeline.seconds(), outline)
    total = sum(seconds.values())
    ops = (_captured(name, row, seconds[name] / total, mode) for name, row in rows.items())
    return Capture(tuple(ops), imports, outline)


def _rows(recording: Recording, mode: str) -> list[_Row]:
    """In mode `both`, an op's row has its backward pass too. A training step has two rows."""
    seen = set(recording.watcher.timeline.owners)
    trains = mode == "fwd" and not seen.isdisjoint([REST_OF_BACKWARD, OPTIMIZER])
    indices = defaultdict(list)
    for index, (key, _) in recording.calls.items():
        indices[key].append(index)

    def row(key: str, phase: Phase | None, calls: Sequence[int], owners: Sequence[int]) -> _Row:
        modules = dict.fromkeys(filter(None, (recording.calls[index][1] for index in calls)))
        return _Row(key, recording.ops[key], phase, owners, len(calls), tuple(modules))

    rows = [_Row("", _BETWEEN, None, [BETWEEN], modules=recording.between)]
    for key, calls in indices.items():
        needed = [index for index in calls if backward_of(index) in seen]
        backward = list(map(backward_of, needed))
        if not trains:
            rows.append(row(key, None, calls, [*calls, *backward]))
            continue
        rows.append(row(key, Phase.FORWARD, calls, calls))
        if needed:
            rows.append(row(key, Phase.BACKWARD, needed, backward))
    if trains and REST_OF_BACKWARD in seen:
        owned = {owner for each in rows for owner in each.owners}
        rest = [owner for owner in seen - owned if isinstance(owner, int) and owner < 0]
        rows.append(_Row("", _REST_OF_BACKWARD, Phase.BACKWARD, [REST_OF_BACKWARD, *rest]))
    if recording.optimizer:
        rows.append(_Row(OPTIMIZER, recording.optimizer, Phase.OPTIMIZER, [OPTIMIZER]))
    return rows


def _captured(name: str, row: _Row, share: float, mode: str) -> CapturedOp:
    op, mode = row.op, "bwd" if row.phase is Phase.BACKWARD else mode
    return CapturedOp(
        name=name,
        mode=mode,
        phase=row.phase,
        arguments=op.arguments,
        calls=row.calls,
        modules=tuple(row.modules),
        share=share,
        obstacle=op.obstacle,
        code=op.code(name, mode) if op.code else "",
        parameters=op.parameters,
        portable=op.portable,
        weight_bytes=op.weight_bytes,
    )
