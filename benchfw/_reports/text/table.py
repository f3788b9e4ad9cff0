"""A run as a table, for a terminal or in Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, groupby

from benchfw._reports import captions
from benchfw._reports.axes import by_host, describe, phrase, shown_axes, split_axes
from benchfw._reports.comparisons import (
    compared_axis,
    compared_value,
    geometric_means,
    groups,
    has_kernels,
)
from benchfw._reports.escape import plain
from benchfw._reports.ranking import Ranking
from benchfw._reports.text import best, checks, fastest, model, views, why
from benchfw._reports.text.answers import disagreement
from benchfw._reports.text.columns import Columns, break_even, is_compute_bound
from benchfw._reports.text.grid import Grid, Part, fitted, page
from benchfw._reports.text.labels import label_columns
from benchfw._reports.text.layout import Layout, fitting, kernel_layouts, plain_layouts
from benchfw._reports.text.remarks import remarks
from benchfw._reports.why import POINTER, far_from_limit
from benchfw._results.model import WHOLE, breakdowns
from benchfw._results.records import Record, Run, Status


def table(run: Run, markdown: bool = False) -> str:
    about, least_effect = captions.about_run(run), run.info.least_effect
    if not run.records:
        return page([about or ["No cases."]], markdown)
    if not all(record.timed for record in run.records):
        return checks.table(run, markdown)
    parts: list[Part] = []
    findings = why.parts(run)
    for records in by_host(record for record in run.records if record.is_candidate):
        parts += [*fastest.parts(records, markdown), [] if parts else about]
    run = replace(run, records=tuple(r for r in run.records if not r.is_candidate))
    models = breakdowns(run.records)
    # A language model's prefills and steps are one table, at whatever lengths.
    steps = [record for record in run.records if record.phase and record.case.benchmark == WHOLE]
    if steps:
        title = [*about, f"{model.name_of(steps[0])}, generating text"]
        parts += _Section(steps, least_effect, markdown).parts(title, name_host=False)
        parts.append(list(model.against_reading(steps)))
    for (_, family), alike in groupby(models, lambda m: (m.whole.case.mode, m.whole.case.family)):
        revisions = list(alike)
        wholes = [record for each in revisions for record in each.wholes]
        if not wholes[0].phase:
            trains = any(op.own.phase for op in revisions[0].ops)
            what = "a training step" if trains else "the whole pass"
            title = [*([] if parts else about), f"{family}, {what}"]
            parts += _Section(wholes, least_effect, markdown).parts(title, name_host=False)
        parts += model.of_revisions(revisions, least_effect, markdown)
    shown = {id(record) for each in models for record in each.records} | set(map(id, steps))
    hosts = by_host(record for record in run.records if id(record) not in shown)
    for records in hosts:
        if others := [record for record in records if not record.tuned]:
            section = _Section(others, least_effect, markdown)
            title = [*([] if parts else about), *model.titles(others)]
            parts += section.parts(title, name_host=len(hosts) > 1)
        if tuned := [record for record in records if record.tuned]:
            parts += [[] if parts else about, *best.parts(tuned, least_effect, markdown)]
    return page([*parts, *findings], markdown)


class _Section:
    """The records of one machine."""

    def __init__(self, records: Sequence[Record], least_effect: float, markdown: bool) -> None:
        self._least_effect, self._markdown = least_effect, markdown
        self.grouped = groups(map(_without_speed, records))
        self.records = [record for group in self.grouped for record in group]
        compared = {axis for r in records if (axis := compared_axis(r))}
        self.shared, labels = label_columns(self.records, last=compared)
        if all(record.case.family == "expr" for record in records):
            labels = [replace(c, header="expr") if c.header == "benchmark" else c for c in labels]
        numbers = [i for i, group in enumerate(self.grouped) for _ in group if compared]
        self._frame = Grid(labels, (), numbers)
        #: For each row, whether the kernel's grid has it too.
        self._twice = [twice for g in self.grouped for twice in [has_kernels(g)] * len(g)]
        self.kernels = [record.as_kernel() for record in compress(self.records, self._twice)]

    def parts(self, about: Sequence[str], name_host: bool) -> list[Grid | Sequence[str]]:
        frame = replace(self._frame, title=views.in_a_loop(self.kernels) if self.kernels else "")
        main = fitting(plain_layouts(self.records, frame), self._markdown)
        grids = [*main.grids, *self._kernel_grids(main), *self._start_up_grid(main)]
        above = [
            *about,
            *captions.shared_line(self.records, self.shared),
            *captions.machine_lines(self.records, name_host),
            *captions.revision_lines(self.records),
            *captions.ceiling_lines(self.records),
        ]
        names = [f"{short} {name}" for name, short in main.names.items()]
        below = [*self._legend(grids), *captions.check_lines(self.records)]
        below += remarks(self.records)[1]
        if far_from_limit(self.records):
            below.append(POINTER)
        means = [
            captions.means_line(each, main.names, subject)
            for subject, records in (("Time", self.records), ("Kernel time", self.kernels))
            for each in geometric_means(records)
        ]
        return [above, names, *grids, below, [*means, *self._answers(main.names)]]

    def _kernel_grids(self, main: Layout) -> Sequence[Grid]:
        if not self.kernels:
            return []
        # Short names must mean the same in every grid.
        short = {column.header: column for column in main.grids[0].labels}
        labels = [short.get(column.header, column) for column in self._frame.labels]
        frame = replace(self._frame, labels=labels, title=views.kernel_alone(self.kernels))
        layouts = kernel_layouts(self.kernels, frame.only(self._twice))
        return fitting((each for each in layouts if not each.names), self._markdown).grids

    def _start_up_grid(self, main: Layout) -> list[Grid]:
        """Compiling, for the rows that did any, where the main grid has no room for it."""
        columns, first = Columns(self.records).start_up(), main.grids[0]
        rows = [any(cells) for cells in zip(*(column.cells for column in columns), strict=True)]
        if main.has_start_up or not any(rows):
            return []
        labels = [column for column in (*first.headings, *first.labels) if column.header]
        return [fitted([Grid(labels, columns).only(rows)], self._markdown)]

    def _legend(self, grids: Sequence[Grid]) -> list[str]:
        lines = []
        keys = {record.case.key for record in self.records}
        if any(r.comparison and r.comparison.baseline not in keys for r in self.records):
            lines.append("Some rows were compared with a baseline that is not among these results.")
        if any(column.header == "alg.\nGB/s" for grid in grids for column in grid.columns):
            lines.append("alg.: algorithmic, by the bytes that the usual algorithm moves.")
        if any(column.header == "error" for grid in grids for column in grid.columns):
            lines.append(captions.ERROR)
        lines += captions.loss_lines(self.records)
        if any(map(is_compute_bound, self.records)):
            lines.append("F: a share of the FLOP rate; the other shares are of the bandwidth.")
        if any(map(break_even, self.records)):
            lines.append("pays off after: when the time saved has made up for the slow first call.")
        return [*lines, *captions.assumed_lines(self.records)]

    def _answers(self, names: Mapping[str, str]) -> Iterator[str]:
        def name(record: Record) -> str:
            value = plain(compared_value(record))
            return phrase(compared_axis(record) or "", names.get(value, value))

        count = sum(len(group) - 1 for group in self.grouped)
        for group in self.grouped:
            if sum(record.time is not None for record in group) < 2:
                continue
            common, _ = split_axes(shown_axes(group))
            own = {k: v for k, v in common.items() if k == "benchmark" or k not in self.shared}
            subject = describe(own)
            kernels = [record.as_kernel() for record in group] if has_kernels(group) else []
            shared_among = count * (2 if kernels else 1)
            loop = Ranking(group, self._least_effect, shared_among)
            if sum(record.time is not None for record in kernels) < 2:
                yield _about(subject, "") + loop.words(name)
                continue
            alone = Ranking(kernels, self._least_effect, shared_among)
            yield _about(subject, "in a loop") + loop.words(name)
            yield _about(subject, "kernel alone") + alone.words(name)
            if sentence := disagreement(loop, alone, name):
                yield _about(subject, "") + sentence


def _about(*subjects: str) -> str:
    return ", ".join(filter(None, subjects)) + ": " * any(subjects)


def _without_speed(record: Record) -> Record:
    return record if record.status is Status.OK else replace(record, time=None)
