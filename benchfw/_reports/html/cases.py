"""The page's table, and what opens on a click on one of its rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from benchfw._core.case import WORKING_TREE, spell
from benchfw._reports import numbers
from benchfw._reports.captions import short_commit
from benchfw._reports.charts import breakdown, races, scales
from benchfw._reports.charts.history import History, latest
from benchfw._reports.charts.scene import Item, Scene, dotted, ratio_text, words
from benchfw._reports.charts.sides import caveats, meaning
from benchfw._reports.comparisons import is_baseline, ratio_of
from benchfw._reports.escape import plain
from benchfw._reports.html.revisions import revision_text
from benchfw._results.figures import FIGURES, Unit
from benchfw._results.records import Estimate, Record, Verdict

#: What a cell reads, and the number that it sorts by.
_Cell = tuple[str, float | None]
_BLANK: _Cell = ("", None)
#: In these, 0 is worth showing.
_WITH_ZERO = (Unit.COUNT, Unit.SHARE, Unit.DECIBELS, Unit.COSINE)
_ONLY_RACED = (
    "The best value was timed again after the race, and this one not with it. "
    "Compare the two by their ratio in the race, not by their times."
)


@dataclass(frozen=True)
class _Column:
    name: str
    cell: Callable[[Item], _Cell]
    numeric: bool = True


def table(
    scene: Scene, history: History, figures: Mapping[str, Mapping[int, int]]
) -> dict[str, Any]:
    """`figures` has, by section, the place of each item's figure among those of that section."""
    shares = breakdown.shares(scene)
    columns = _columns(scene, history, shares)
    filled = [(column, list(map(column.cell, scene.items))) for column in columns]
    filled = [(column, cells) for column, cells in filled if any(text for text, _ in cells)]
    rows = [
        {
            "title": scene.title(item),
            "cells": [cells[item.index][0] for _, cells in filled],
            "keys": [cells[item.index][1] for _, cells in filled],
            "tags": list(_tags(scene, history, item)),
            "searched": plain(dotted(item.record.arguments, item.record.reason)),
            "facts": [(k, plain(v)) for k, v in _facts(scene, history, shares, item) if v],
            "figures": [(name, at[item.index]) for name, at in figures.items() if item.index in at],
            **_samples(item.record),
        }
        for item in scene.items
    ]
    return {"columns": [{"name": c.name, "numeric": c.numeric} for c, _ in filled], "rows": rows}


def _columns(scene: Scene, history: History, shares: Mapping[str, float]) -> list[_Column]:
    def text(name: str, cell: Callable[[Item], str]) -> _Column:
        return _Column(name, lambda item: (cell(item), None), numeric=False)

    def figure(
        name: str,
        value: Callable[[Record], float | None],
        show: Callable[[float], str] = numbers.significant,
    ) -> _Column:
        return _Column(name, lambda item: (show(v), v) if (v := value(_listed(item))) else _BLANK)

    def case(item: Item) -> str:
        return scene.title(item, ["engine"]) or "(unnamed)"

    def time(item: Item) -> _Cell:
        if not item.record.time:
            return item.record.status, None
        us = _listed(item).us
        return (numbers.duration(us), us) if us else _BLANK

    def margin(item: Item) -> _Cell:
        time = _listed(item).time
        return (numbers.margin(time), time.high / time.value) if time else _BLANK

    def versus(item: Item) -> _Cell:
        record = item.record
        if is_baseline(record) and record.time:
            return "baseline", 1.0
        ratio, comparison = ratio_of(record), record.comparison
        return (
            (ratio_text(ratio, comparison.verdict), ratio.value) if ratio and comparison else _BLANK
        )

    def snr(item: Item) -> _Cell:
        value = item.record.snr_db
        return _BLANK if value is None else (numbers.decibels(value), value)

    def change(item: Item) -> _Cell:
        result = latest(history, item)
        return (
            (ratio_text(result.ratio, result.verdict), result.ratio.value)
            if result.ratio
            else _BLANK
        )

    def commit(item: Item) -> str:
        short = plain(short_commit(item.record.commit or ""))
        if item.record.case.revision == WORKING_TREE:
            return f"working tree at {short}" if short else "working tree"
        return short

    def since(item: Item) -> str:
        found = latest(history, item).regression
        return scene.names[found.began] if found else ""

    # Each dtype has its own unit of error.
    mixes_dtypes = "dtype" in scene.varying and any(snr(item)[0] for item in scene.items)
    return [
        text("case", case),
        text("engine", lambda item: item.axes["engine"] if "engine" in scene.varying else ""),
        _Column("in the race", lambda item: races.result(scene, item)),
        _Column("time", time),
        _Column("±", margin),
        figure("of the model", lambda r: shares.get(r.case.key), numbers.percent),
        figure(
            "kernel alone", lambda r: r.kernel.time.value if r.kernel else None, numbers.duration
        ),
        _Column("time over baseline", versus),
        text("commit", commit),
        figure(
            "error", lambda r: r.error if r.comparison and not mixes_dtypes else None, numbers.error
        ),
        _Column("SNR", snr),
        _Column("time over last run", change),
        text("slower since", since),
        figure("SOL GB/s", lambda r: r.sol),
        figure("alg. GB/s", lambda r: r.algorithmic),
        figure("GFLOP/s", lambda r: r.gflops),
        figure("of limit", lambda r: r.limit[1] if r.limit else None, numbers.percent),
        text("flags", lambda item: plain(", ".join(caveats(item.record)))),
    ]


def _listed(item: Item) -> Record:
    """Its record, less the times that cannot be compared with the others in their columns."""
    return replace(item.record, time=None, others={}) if item.only_raced else item.record


def _tags(scene: Scene, history: History, item: Item) -> Iterator[str]:
    """What a filter of the form NAME=VALUE finds the case by."""
    record = item.record
    axes = {**item.axes, "benchmark": plain(record.case.benchmark)}
    yield from (f"{name}={value}" for name, value in axes.items())
    yield from (f"layer={plain(module)}" for module in record.modules)
    if placing := races.placing(scene, item):
        yield f"race={placing.replace(' ', '-')}"
    yield from (f"family={item.family}", f"status={record.status}")
    yield from (f"flag={flag}" for flag in caveats(record))
    if record.status.failed:
        yield "status=failed"
    if record.time and record.comparison and record.comparison.verdict:
        yield f"verdict={record.comparison.verdict}"
    if verdict := latest(history, item).verdict:
        yield f"change={verdict}"
    if latest(history, item).regression:
        yield "change=regressed"


def _with_interval(time: Estimate) -> str:
    value, low, high = map(numbers.duration, (time.value, time.low, time.high))
    if time.assumed:
        return f"{value} (too few processes for an interval)"
    return f"{value} (95% interval {low} to {high})"


def _check(record: Record) -> str:
    text = str(record.check)
    if record.checked_against:
        text += f" against {record.checked_against}"
    if record.checked_config and record.calls:
        text += ", at a smaller size"
    elif record.checked_config:
        text += f", at config {','.join(map(spell, record.checked_config))}"
    return text


def _facts(
    scene: Scene, history: History, shares: Mapping[str, float], item: Item
) -> Iterator[tuple[str, str]]:
    record, time = item.record, item.record.time
    yield "case", words(item.axes)
    yield from (("arguments", record.arguments or ""), ("layers", ", ".join(record.modules)))
    yield "revision", revision_text(record)
    if len(scene.runs) > 1:
        yield "run", scene.names[item.place[0]]
    if not time:
        yield record.status, record.reason or "no reason was given"
    else:
        yield "in the race", races.result(scene, item)[0]
        yield "time", _with_interval(time)
        if item.only_raced:
            yield "caution", _ONLY_RACED
        comparison, result = record.comparison, latest(history, item)
        if comparison and (ratio := comparison.ratio):
            yield "over baseline", f"{ratio_text(ratio, comparison.verdict)}, {numbers.span(ratio)}"
        if kernel := record.kernel:
            yield "kernel alone", _with_interval(kernel.time)
            if (alone := record.as_kernel().comparison) and (ratio := alone.ratio):
                text = ratio_text(ratio, alone.verdict)
                yield "kernel over baseline", f"{text}, {numbers.span(ratio)}"
        if result.before and (ratio := result.ratio):
            yield "over last run", f"{ratio_text(ratio, result.verdict)}, {numbers.span(ratio)}"
        if (found := result.regression) and found.began != result.run:
            text = ratio_text(found.ratio, Verdict.SLOWER if found.sure else Verdict.UNCLEAR)
            yield f"over {scene.names[found.good.run]}", f"{text}, {numbers.span(found.ratio)}"
        rates = {"SOL": record.sol, "algorithmic": record.algorithmic, "ceiling": record.ceiling}
        if record.sol:
            yield "GB/s", ", ".join(f"{k} {numbers.significant(v)}" for k, v in rates.items() if v)
        if record.limit and (share := record.share):
            text = f"{numbers.percent(share.value)} of the {record.limit[0]} ceiling"
            yield "limit", f"{text}, {numbers.points(share)}"
        yield "check", _check(record)
        if comparison and comparison.break_even_calls:
            yield "pays off after", numbers.counted(comparison.break_even_calls, "call")
        if not record.replicates:
            yield "samples", "none: --save keeps them, --output=json does not"
    over_best = None if item.raced else record.over_best  # A race's is given above.
    amounts = replace(record, model_share=shares.get(record.case.key), over_best=over_best)
    for name, figure in FIGURES.items():
        if (amount := getattr(amounts, name)) or (amount == 0 and figure.unit in _WITH_ZERO):
            yield figure.label, numbers.in_unit(amount, figure.unit)
    yield from ((plain(flag), meaning(flag)) for flag in record.flags)
    yield from (("note", note) for note in record.notes)


def _samples(record: Record) -> dict[str, Any]:
    if not (record.time and record.replicates):
        return {}
    samples = [[float(f"{us:.4g}") for us in r.samples_us] for r in record.replicates]
    time = record.time.measured
    ends = [time.low, time.high, *(us for blocks in samples for us in blocks)]
    scale = scales.logarithmic("time per call", ends, scales.time)
    return {"samples": samples, "time": time, "scale": scale}
