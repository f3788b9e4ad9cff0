"""Times a model's ops where they run, inside its real pass."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import fmean, median
from time import perf_counter

from benchfw._binding.prepared import PreparedCase
from benchfw._binding.program import seed_generators
from benchfw._capture.timeline import BETWEEN, WATCHER, Clock, Timeline, Watcher
from benchfw._protocol import Outline, Owner, PartTime
from benchfw.engines._framework import Call, ready

#: A process watches passes for this long, and no more than that many.
_SECONDS, _MOST_PASSES = 0.4, 15
#: What watching adds between two calls is 2 µs in a loop, and up to this where caches are cold.
_MOST_SECONDS_PER_CALL = 15e-6
#: Below this share of a pass, what watching adds is not worth another pass to measure.
_NEGLIGIBLE = 0.01


def tools_for(prepared: PreparedCase) -> tuple[Callable[[Timeline], Watcher], Clock, str]:
    """What watches this kind of model, its clock, and the module that records its ops."""
    framework = prepared.framework
    if prepared.program.onnx_file:
        from benchfw._capture.node_recorder import NodeWatcher

        return partial(NodeWatcher, prepared), Clock(), "node_recorder"
    if framework.engine.framework == "tensorflow":
        from benchfw._capture import keras_watcher

        return keras_watcher.KerasWatcher, keras_watcher.clock(framework), "keras_recorder"
    from benchfw._capture import torch_watcher

    return torch_watcher.TorchWatcher, torch_watcher.clock(framework), "torch_recorder"


def next_pass(prepared: PreparedCase) -> Call:
    """The timed call, with what comes before it done."""
    seed_generators(prepared.program.seed)  # Its calls may follow from what it draws.
    return ready(prepared.calls[0])


def by_row(amounts: Mapping[Owner, float], outline: Outline) -> dict[str, float]:
    """What has no row of its own, such as a view, counts as time between ops."""
    sums = dict.fromkeys(outline.rows.values(), 0.0)
    for owner, amount in amounts.items():
        sums[outline.rows.get(owner) or outline.rows[BETWEEN]] += amount
    return sums


@contextmanager
def _without_gc() -> Iterator[None]:
    """As in timed blocks. A watcher's own objects would set off collections inside the pass."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_gc()
def time_parts(
    prepared: PreparedCase, outline: Outline, counts_faults: bool = False
) -> dict[str, PartTime]:
    """Each row's time in a typical pass. Nothing if no pass makes the outline's calls.

    Watching costs time between the calls. Passes that are not watched show how much to take off.
    """
    kind, clock, _ = tools_for(prepared)
    most_cost, start = len(outline.names) * _MOST_SECONDS_PER_CALL, perf_counter()
    seconds, faults, costs = [], [], []
    for _ in range(_MOST_PASSES):
        watcher = kind(Timeline(clock, counts_faults))
        watcher.run(next_pass(prepared))
        if watcher.names() == outline.names:
            seconds.append(by_row(watcher.timeline.seconds(), outline))
            faults.append(by_row(watcher.timeline.faults(), outline))
            total = sum(seconds[-1].values())
            if most_cost > _NEGLIGIBLE * total:
                costs.append(total - _unwatched_seconds(prepared, clock))
        if perf_counter() - start > _SECONDS:
            break
    if not seconds:
        return {}
    typical = {row: median(each) for row, each in _columns(seconds).items()}
    between = outline.rows[BETWEEN]
    typical[between] -= min(max(median(costs or [0]), 0), most_cost, typical[between])
    counts = _columns(faults)
    return {row: PartTime(own, fmean(counts[row])) for row, own in typical.items()}


def _unwatched_seconds(prepared: PreparedCase, clock: Clock) -> float:
    timeline, call = Timeline(clock), next_pass(prepared)
    timeline.begin(BETWEEN)
    call()
    timeline.begin(WATCHER)
    return timeline.seconds()[BETWEEN]


def _columns(passes: Sequence[Mapping[str, float]]) -> dict[str, list[float]]:
    columns = defaultdict(list)
    for each in passes:
        for row, amount in each.items():
            columns[row].append(amount)
    return columns
