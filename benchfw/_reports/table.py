"""A run as a table, for a terminal or in Markdown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from benchfw._reports import captions, numbers
from benchfw._reports.axes import by_host
from benchfw._reports.comparisons import (
    compared_axis,
    fastest,
    geometric_means,
    groups,
    is_baseline,
    ratio_of,
)
from benchfw._reports.grid import WIDTH, Column, Grid, page
from benchfw._reports.labels import abbreviated, label_columns
from benchfw._reports.remarks import remarks
from benchfw._results.records import Check, Record, Run, Status

#: A first call matters when it is this many times a later one, and long enough to be felt.
_SLOW_START = 10
_FELT_US = 100_000
#: Peak memory matters from here on.
_MUCH_MEMORY = 2**30
#: A wider interval is so lopsided that, written as ±, it would seem to contradict its verdict.
_SYMMETRIC = 1.25


@dataclass(frozen=True)
class _Layout:
    grid: Grid
    #: The lines that explain the flags column.
    remarks: Sequence[str]
    #: Whether first calls are in the grid; if not, they get one of their own.
    has_start_up: bool = False
    #: Short names for labels that were too long.
    names: Mapping[str, str] = field(default_factory=dict)


def table(run: Run, markdown: bool = False) -> str:
    hosts = by_host(run.records)
    about = captions.about_run(run)
    if not hosts:
        return page([about or ["No cases."]], markdown)
    parts: list[Grid | Sequence[str]] = []
    for records in hosts:
        section = _Section(records, run.info.least_effect)
        parts += section.parts([] if parts else about, markdown, name_host=len(hosts) > 1)
    return page(parts, markdown)


class _Section:
    """The records of one machine."""

    def __init__(self, records: Sequence[Record], least_effect: float) -> None:
        grouped = groups(records)
        self.records = [_without_speed(record) for group in grouped for record in group]
        self.compared = {axis for r in records if (axis := compared_axis(r))}
        self.groups = [i for i, group in enumerate(grouped) for _ in group if self.compared]
        self.leaders = {id(r) for group in grouped for r in fastest(group, least_effect)}
        self.shared, self.labels = label_columns(self.records, last=self.compared)
        if all(record.case.family == "expr" for record in records):
            self.labels = [
                replace(c, header="expr") if c.header == "benchmark" else c for c in self.labels
            ]

    def parts(
        self, about: Sequence[str], markdown: bool, name_host: bool
    ) -> list[Grid | Sequence[str]]:
        layout = self._fitting(markdown)
        above = [
            *about,
            *captions.shared_line(self.records, self.shared),
            *captions.machine_lines(self.records, name_host),
            *captions.ceiling_lines(self.records),
        ]
        names = [f"{short} {name}" for name, short in layout.names.items()]
        means = [captions.means_line(m, layout.names) for m in geometric_means(self.records)]
        below = [*self._legend(), *captions.check_lines(self.records), *layout.remarks]
        start_up = [] if layout.has_start_up else self._start_up_grid(layout.grid, markdown)
        return [above, names, layout.grid, *start_up, means + below]

    def _fitting(self, markdown: bool) -> _Layout:
        for layout in self._layouts():
            # Markdown has no width, but its reader's screen has; it only sheds the extras.
            if layout.grid.width <= WIDTH or (markdown and not layout.has_start_up):
                break
        return layout

    def _layouts(self) -> Iterator[_Layout]:
        """Ways to show the rows, from the most explicit to the narrowest."""
        time, rates, start_up = self._time(), self._rates(), self._start_up()
        ratios = {brief: self._ratio(brief) for brief in (False, True)}
        flags = {brief: remarks(self.records, brief) for brief in (False, True)}
        check = self._column("check", _check, right=False)

        def layout(brief: int, extras: Sequence[Column] | None = None) -> _Layout:
            column, lines = flags[brief > 1]
            figures = [*time, *ratios[brief > 0], *rates, *(extras or ()), check, column]
            return _Layout(Grid(self.labels, figures, self.groups), lines, extras is not None)

        memory = self._memory()
        roomy = [layout(0, start_up + memory), layout(0, start_up)]
        plain = [layout(brief) for brief in range(3)]
        yield from roomy
        yield plain[0]
        if not self.compared:
            yield plain[2]
            for each in (plain[0], plain[2]):
                yield from (replace(each, grid=grid) for grid in list(each.grid.narrowings())[:-1])
            yield replace(plain[0], grid=plain[0].grid.hoisting(self.labels))
            yield replace(plain[2], grid=plain[2].grid.hoisting(self.labels))
            return
        outer = [column for column in self.labels if plain[0].grid.spans_groups(column)]
        stacked = [replace(each, grid=each.grid.hoisting(outer)) for each in roomy + plain]
        for flat, tall in zip(roomy + plain, stacked, strict=True):
            yield from (flat, tall)
        if rates[1].cells == rates[2].cells:  # Names are worth more than one figure twice.
            figures = [column for column in stacked[-1].grid.figures if column is not rates[2]]
            yield replace(stacked[-1], grid=replace(stacked[-1].grid, figures=figures))
        for longest in (24, 12, 3):
            labels, names = abbreviated(stacked[0].grid.labels, longest)
            for each in stacked if names else ():
                yield replace(each, grid=replace(each.grid, labels=labels), names=names)
        yield replace(plain[2], grid=plain[2].grid.hoisting(self.labels))

    def _column(self, header: str, cell: Callable[[Record], object], right: bool = True) -> Column:
        return Column(header, [str(cell(record) or "") for record in self.records], right)

    def _time(self) -> list[Column]:
        show = numbers.durations(r.time.value for r in self.records if r.time)
        return [
            self._column("time", lambda r: show(r.time.value) if r.time else r.status),
            self._column("±", lambda r: r.time and numbers.margin(r.time)),
        ]

    def _ratio(self, brief: bool) -> list[Column]:
        def ratio(record: Record) -> str:
            estimate = ratio_of(record)
            return f"{numbers.factor(estimate.value)}x" if estimate else ""

        def interval(record: Record) -> str:
            if not (estimate := ratio_of(record)):
                return ""
            narrow = brief and estimate.high < _SYMMETRIC * estimate.value
            return numbers.margin(estimate) if narrow else numbers.span(estimate)

        def verdict(record: Record) -> str:
            if not (record.comparison and record.time):
                return ""
            word = str(record.comparison.verdict or "")
            if is_baseline(record):
                word = "base" if brief else "baseline"
            return f"{word} *".strip() if id(record) in self.leaders else word

        intervals = self._column("interval", interval)
        if all(cell.startswith("±") for cell in intervals.cells if cell):
            intervals = replace(intervals, header="±")
        return [
            self._column("ratio", ratio),
            intervals,
            self._column("verdict", verdict, right=False),
        ]

    def _rates(self) -> list[Column]:
        def rate(header: str, value: Callable[[Record], float | None]) -> Column:
            return self._column(header, lambda r: (v := value(r)) and numbers.significant(v))

        def share(record: Record) -> str:
            if record.limit is None:
                return ""
            return numbers.percent(record.limit[1]) + ("F" if _compute_bound(record) else "")

        return [
            rate("calls/s", lambda r: 1e6 / r.us if r.us and r.workload.sol is None else None),
            rate("SOL\nGB/s", lambda r: r.sol),
            rate("alg.\nGB/s", lambda r: r.algorithmic),
            rate("GFLOP/s", lambda r: r.gflops),
            self._column("of\nlimit", share),
        ]

    def _start_up(self) -> list[Column]:
        """Cells for the rows whose first call, or compiling, is worth knowing about."""

        def first_call(record: Record) -> str:
            first, us = record.first_call_us, record.us
            if first and us and (first > max(_SLOW_START * us, _FELT_US) or _break_even(record)):
                return numbers.duration(first)
            return ""

        def recompiles(record: Record) -> str:
            return "" if record.recompiles is None else f"{record.recompiles:,}"

        return [
            self._column("first\ncall", first_call),
            self._column("pays off\nafter", _break_even),
            self._column("re-\ncompiles", recompiles),
        ]

    def _memory(self) -> list[Column]:
        if all((record.peak_memory_bytes or 0) < _MUCH_MEMORY for record in self.records):
            return []
        return [
            self._column(
                "peak\nmemory", lambda r: (b := r.peak_memory_bytes) and numbers.byte_size(b)
            )
        ]

    def _start_up_grid(self, main: Grid, markdown: bool) -> list[Grid]:
        """Compiling, for the rows that did any, where the main grid has no room for it."""
        columns = self._start_up()
        rows = [i for i in range(len(self.records)) if any(c.cells[i] for c in columns)]
        if not rows:
            return []

        def picked(columns: Sequence[Column]) -> list[Column]:
            return [replace(column, cells=[column.cells[i] for i in rows]) for column in columns]

        grid = Grid(picked([*main.headings, *main.labels]), picked(columns))
        fitting = (g for g in (grid, *grid.narrowings()) if markdown or g.width <= WIDTH)
        return [next(fitting, grid)]

    def _legend(self) -> list[str]:
        lines = []
        if self.leaders:
            lines.append("* the fastest, or too close to it to tell.")
        keys = {record.case.key for record in self.records}
        if any(r.comparison and r.comparison.baseline not in keys for r in self.records):
            lines.append("Some rows were compared with a baseline that is not among these results.")
        if any(map(_compute_bound, self.records)):
            lines.append("F: a share of the FLOP rate; the other shares are of the bandwidth.")
        if any(map(_break_even, self.records)):
            lines.append("pays off after: when the time saved has made up for the slow first call.")
        return lines


def _without_speed(record: Record) -> Record:
    return record if record.status is Status.OK else replace(record, time=None)


def _check(record: Record) -> Check | None:
    return record.check if record.time or record.check is Check.FAILED else None


def _compute_bound(record: Record) -> bool:
    return record.limit is not None and record.limit[0] == "compute"


def _break_even(record: Record) -> str:
    calls = record.comparison.break_even_calls if record.comparison and record.time else None
    if not calls:
        return ""
    return numbers.counted(int(float(f"{calls:.3g}")), "call")
