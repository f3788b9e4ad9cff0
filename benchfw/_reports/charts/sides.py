"""Engines, or whatever else was compared, side by side."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence

from benchfw._reports.axes import split_axes
from benchfw._reports.captions import LOSSY, revision_lines
from benchfw._reports.charts import scales
from benchfw._reports.charts.model import Axis, Mark, Row, RowChart
from benchfw._reports.charts.scene import (
    Item,
    Scene,
    dotted,
    numbered,
    others,
    ratio_text,
    words,
)
from benchfw._reports.comparisons import compared_axis, grouped, is_baseline, ratio_of
from benchfw._reports.escape import plain
from benchfw._reports.numbers import duration, percent, significant
from benchfw._results.flags import CHANGE_NOT_TIMED, FLAGS, WORK_IN_DOUBT
from benchfw._results.kinds import kernel_kind
from benchfw._results.records import Check, Estimate, Record

#: The most cases in one chart.
MOST_MARKS = 36
#: A win that has one of these caveats may come from work that was not done.
DOUBTFUL = (*WORK_IN_DOUBT, "unchecked", "inexact", CHANGE_NOT_TIMED)
#: Times further apart than this get a logarithmic axis.
_WIDEST_BARS = 40
_MOST_IN_TITLE = 3
_MEANINGS = FLAGS | {"unchecked": "no reference confirmed the result, so it may be wrong"}
_MEANINGS["lossy"] = LOSSY

_Line = list[Item]


def side_by_side(scene: Scene) -> list[tuple[RowChart, ...]]:
    """A page of cases at a time, each in the views that suit it, the best first."""
    items = [item for item in scene.plain_items if not (item.only_raced or item.record.minor)]
    lines = [part for line in compared_lines(items) for part in split_line(line, MOST_MARKS)]
    small = len(items) <= MOST_MARKS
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
        if comparison := item.record.comparison:
            return item.place, comparison.baseline
        return others(item, "engine"), item.only_raced

    return [sorted(line, key=lambda i: not is_baseline(i.record)) for line in grouped(items, key)]


def split_line(line: _Line, most: int) -> list[_Line]:
    """Parts of at most `most` cases. Each starts with the baseline, which its ratios refer to."""
    if len(line) <= most:
        return [line]
    baseline = [item for item in line if is_baseline(item.record)]
    rest, size = line[len(baseline) :], most - len(baseline)
    return [baseline + rest[start : start + size] for start in range(0, len(rest), size)]


def side_axes(line: Sequence[Item]) -> list[str]:
    """The axis that is compared, and any other on which the sides differ, as winners can."""
    _, varying = split_axes([item.axes for item in line])
    return [axis_of(line[0]), *varying]


def side_name(item: Item, axes: Collection[str]) -> str:
    """`axes` are the `side_axes` of its comparison."""
    own = {name: value for name, value in item.axes.items() if name in axes}
    own.setdefault(axis_of(item), "default")
    return words(own)


def kernel_words(record: Record) -> str:
    return f"without {kernel_kind(record.case).leaves_out}"


def has_kernel_rate(record: Record) -> bool:
    """Whether the kernel has a bandwidth of its own. On a GPU, the case's is the kernel's."""
    return bool(record.kernel) and record.as_kernel().sol != record.sol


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
    elif names == families or any(item.is_op for item in items):
        title = families[0]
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
        def marks(item: Item, name: str, style: int) -> Iterator[Mark]:
            record = item.record
            time = record.time and record.time.measured
            yield Mark(name, style, self._text(record), time, case=item.index)
            if time and record.kernel:
                name, time = f"{name} {kernel_words(record)}", record.kernel.time.measured
                yield Mark(name, style, duration(time.value), time, case=item.index, kernel=True)

        rows = self._rows(marks)
        times = (mark.value for row in rows for mark in row.marks if mark.value)
        ends = [end for time in times for end in (time.low, time.high)]
        scale = scales.linear if max(ends) < _WIDEST_BARS * min(ends) else scales.logarithmic
        return self._chart("Time", scale("time per call (less is better)", ends, scales.time), rows)

    def _bandwidth(self) -> RowChart:
        def marks(item: Item, name: str, style: int) -> Iterator[Mark]:
            record = item.record
            if not (rate := bandwidth(record)):
                yield Mark(name, style, self._text(record, "no bandwidth"), case=item.index)
                return
            text = self._text(record, f"{significant(rate.value)} GB/s")
            yield Mark(name, style, text, rate, record.algorithmic, record.ceiling, item.index)
            kernel = record.as_kernel()
            if has_kernel_rate(record) and (rate := bandwidth(kernel)):
                name = f"{name} {kernel_words(record)}"
                text = dotted(duration(kernel.us or 0), f"{significant(rate.value)} GB/s")
                outline, ceiling = kernel.algorithmic, kernel.ceiling
                yield Mark(name, style, text, rate, outline, ceiling, item.index, kernel=True)

        rows = self._rows(marks)
        # A very wide interval runs off the edge, since making room for it would shrink every bar.
        ends = [
            max(min(mark.value.high, 2 * mark.value.value), mark.outline or 0, mark.ceiling or 0)
            for row in rows
            for mark in row.marks
            if mark.value
        ]
        return self._chart("Bandwidth", scales.linear("GB/s (more is better)", ends), rows)

    def _text(self, record: Record, rate: str = "") -> str:
        if not record.time:
            return str(record.status)
        parts = [duration(record.time.value), rate]
        if is_baseline(record):
            parts.append("baseline")
        elif record.comparison and (ratio := ratio_of(record)):
            parts.append(ratio_text(ratio, record.comparison.verdict))
        if "page-faults" in record.flags and record.page_fault_share:
            parts.append(f"{percent(record.page_fault_share)} page faults")
        if numbers := sorted(self.flags.index(flag) + 1 for flag in caveats(record)):
            return f"{dotted(*parts)} [{','.join(map(str, numbers))}]"
        return dotted(*parts)

    def _rows(self, marks: Callable[[Item, str, int], Iterator[Mark]]) -> list[Row]:
        """A row is labelled with what its cases share, and each bar with the rest."""

        def label(item: Item, without: Collection[str] = ()) -> str:
            return words(self.scene.own_axes(item), {*self.shared, *without})

        def styled(item: Item, name: str) -> Iterator[Mark]:
            compared = axis_of(item)
            return marks(item, name, self.scene.style(compared, item.axes.get(compared, "default")))

        if all(len(line) == 1 for line in self.lines):
            named = (
                (item, label(item) or side_name(item, side_axes([item]))) for item in self.items
            )
            return [Row("", tuple(mark for item, name in named for mark in styled(item, name)))]
        rows = []
        for line in self.lines:
            axes = side_axes(line)
            bars = (mark for item in line for mark in styled(item, side_name(item, axes)))
            rows.append(Row(label(line[0], axes), tuple(bars)))
        return rows

    def _chart(self, view: str, axis: Axis, rows: Sequence[Row]) -> RowChart:
        notes = [
            plain(f"[{number}] {flag}: {meaning(flag)}")
            for number, flag in enumerate(self.flags, 1)
        ]
        if any(map(ratio_of, self.timed)):
            notes.insert(0, f"{scales.TIMES} is the time over the baseline's time.")
        notes += revision_lines([item.record for item in self.items])
        if any(item.raced for item in self.items):
            notes.append("These times were measured after the race, in fresh processes.")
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
