"""Engines, or whatever else was compared, side by side."""

from collections.abc import Callable, Hashable, Iterator, Sequence

from benchfw._reports.axes import phrase, split_axes
from benchfw._reports.captions import LOSSY
from benchfw._reports.charts import scales
from benchfw._reports.charts.model import Axis, Mark, Row, RowChart
from benchfw._reports.charts.scene import (
    Item,
    Scene,
    dotted,
    grouped,
    numbered,
    others,
    ratio_text,
    words,
)
from benchfw._reports.comparisons import compared_axis, is_baseline, ratio_of
from benchfw._reports.escape import plain
from benchfw._reports.numbers import duration, significant
from benchfw._results.flags import CHANGE_NOT_TIMED, FLAGS
from benchfw._results.records import Check, Estimate, Record

#: The most bars in one chart.
MOST_MARKS = 36
#: A win that has one of these caveats may come from work that was not done.
DOUBTFUL = ("above-ceiling", "constant-output", "view", "unchecked", "inexact", CHANGE_NOT_TIMED)
#: Times further apart than this get a logarithmic axis.
_WIDEST_BARS = 40
_MOST_IN_TITLE = 3
_MEANINGS = FLAGS | {"unchecked": "no reference confirmed the result, so it may be wrong"}
_MEANINGS["lossy"] = LOSSY

_Line = list[Item]


def side_by_side(scene: Scene) -> list[tuple[RowChart, ...]]:
    """A page of cases at a time, each in the views that suit it, the best first."""
    lines = [
        line[start : start + MOST_MARKS]
        for line in compared_lines(scene.plain_items)
        for start in range(0, len(line), MOST_MARKS)
    ]
    small = len(scene.items) <= MOST_MARKS
    pages = [
        page
        for family in grouped(lines, lambda line: (line[0].place, small or line[0].family))
        for page in _pages(family)
        if any(item.record.time for line in page for item in line)
    ]
    titles = numbered([_title(scene, page) for page in pages], "{name}, {number} of {count}")
    return [_Page(scene, page, title).views() for page, title in zip(pages, titles, strict=True)]


def axis_of(item: Item) -> str:
    return plain(compared_axis(item.record) or "engine")


def compared_lines(items: Sequence[Item]) -> list[_Line]:
    """The run's comparisons, baseline first; a case that is in none is set beside its engines."""

    def key(item: Item) -> Hashable:
        comparison = item.record.comparison
        return (item.place, comparison.baseline) if comparison else others(item, "engine")

    return [sorted(line, key=lambda i: not is_baseline(i.record)) for line in grouped(items, key)]


def _pages(lines: Sequence[_Line]) -> Iterator[list[_Line]]:
    """A benchmark is split only if it fills more than a page."""
    page: list[_Line] = []
    used = 0
    for benchmark in grouped(lines, lambda line: line[0].record.case.benchmark):
        for position, line in enumerate(benchmark):
            wanted = len(line) if position else sum(map(len, benchmark))
            if page and used + wanted > MOST_MARKS:
                yield page
                page, used = [], 0
            page.append(line)
            used += len(line)
    yield page


def _title(scene: Scene, page: Sequence[_Line]) -> str:
    items = [item for line in page for item in line]
    families = list({item.family: None for item in items})
    names = list({item.axes["benchmark"]: None for item in items})
    if len(families) > 1:
        title = _span(families)
    elif families == ["expr"] and len(names) > 1:
        title = "expressions"
    elif names == families:
        title = names[0]
    else:
        title = f"{families[0]}: {_span(names)}"
    return scene.placed(title, items[0])


def _span(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= _MOST_IN_TITLE else f"{names[0]} to {names[-1]}"


class _Page:
    def __init__(self, scene: Scene, lines: Sequence[_Line], title: str) -> None:
        self.scene, self.lines, self.title = scene, lines, title
        self.items = [item for line in lines for item in line]
        self.timed = [item.record for item in self.items if item.record.time]
        self.shared, _ = split_axes([item.axes for item in self.items])
        self.flags = list({flag: None for record in self.timed for flag in caveats(record)})

    def views(self) -> tuple[RowChart, ...]:
        time = self._time()
        rates = [record.sol for record in self.timed if record.sol]
        if not rates:
            return (time,)
        bandwidth = self._bandwidth()
        visible = max(rates) > bandwidth.x.high / 10
        return (bandwidth, time) if visible and about_bandwidth(self.lines) else (time, bandwidth)

    def _time(self) -> RowChart:
        ends = [end for r in self.timed if r.time for end in (r.time.low, r.time.high)]
        scale = scales.linear if max(ends) < _WIDEST_BARS * min(ends) else scales.logarithmic

        def mark(item: Item, name: str, style: int) -> Mark:
            time = item.record.time and item.record.time.measured
            return Mark(name, style, self._text(item.record), time, case=item.index)

        return self._chart("Time", scale("time per call (less is better)", ends, scales.time), mark)

    def _bandwidth(self) -> RowChart:
        def mark(item: Item, name: str, style: int) -> Mark:
            record = item.record
            if not (rate := bandwidth(record)):
                return Mark(name, style, self._text(record, "no bandwidth"), case=item.index)
            text = self._text(record, f"{significant(rate.value)} GB/s")
            return Mark(name, style, text, rate, record.algorithmic, record.ceiling, item.index)

        ends = [
            end
            for record in self.timed
            if (rate := bandwidth(record))
            for end in (rate.high, record.algorithmic or 0, record.ceiling or 0)
        ]
        return self._chart("Bandwidth", scales.linear("GB/s (more is better)", ends), mark)

    def _text(self, record: Record, rate: str = "") -> str:
        if not record.time:
            return str(record.status)
        ratio = ratio_of(record)
        versus = ratio_text(ratio, record.comparison.verdict) if ratio and record.comparison else ""
        numbers = sorted(self.flags.index(flag) + 1 for flag in caveats(record))
        marks = f" [{','.join(map(str, numbers))}]" if numbers else ""
        versus = "baseline" if is_baseline(record) else versus
        return dotted(duration(record.time.value), rate, versus) + marks

    def _chart(self, view: str, axis: Axis, mark: Callable[[Item, str, int], Mark]) -> RowChart:
        def own(item: Item, *without: str) -> str:
            return words(item.axes, {*self.shared, *without})

        def styled(item: Item, name: str | None = None) -> Mark:
            compared = axis_of(item)
            value = item.axes.get(compared, "default")
            return mark(item, name or phrase(compared, value), self.scene.style(compared, value))

        if all(len(line) == 1 for line in self.lines):
            rows = [Row("", tuple(styled(item, own(item)) for item in self.items))]
        else:
            rows = [
                Row(own(line[0], axis_of(line[0])), tuple(map(styled, line))) for line in self.lines
            ]
        notes = [
            plain(f"[{number}] {flag}: {meaning(flag)}")
            for number, flag in enumerate(self.flags, 1)
        ]
        if any(map(ratio_of, self.timed)):
            notes.insert(0, f"{scales.TIMES} is the time over the baseline's time.")
        subtitle = self.scene.subtitle(self.items, self.title)
        return RowChart(self.title, subtitle, view, axis, tuple(rows), notes=tuple(notes))


def about_bandwidth(lines: Sequence[_Line]) -> bool:
    """Whether memory bounds every case, and more GB/s within a comparison means less time."""
    timed = [[item.record for item in line if item.record.time] for line in lines]
    return all(
        len({record.workload.sol for record in records}) <= 1
        and all(r.sol and (not r.limit or r.limit[0] == "memory") for r in records)
        for records in timed
    )


def bandwidth(record: Record) -> Estimate | None:
    """SOL GB/s. The longest time is the lowest rate."""
    rate, time = record.sol, record.time and record.time.measured
    if not (rate and time):
        return None
    # The quotient first, or rounding could put an end on the wrong side of the rate.
    return Estimate(rate, rate * (time.value / time.high), rate * (time.value / time.low))


def caveats(record: Record) -> list[str]:
    """The flags, and `lossy` or `unchecked` as if it were one."""
    if record.time and record.case.is_lossy:
        return [*record.flags, "lossy"]
    if record.time and record.check is Check.UNCHECKED:
        return [*record.flags, "unchecked"]
    return list(record.flags)


def meaning(flag: str) -> str:
    return _MEANINGS.get(flag, "a flag that this version of benchfw does not know")
