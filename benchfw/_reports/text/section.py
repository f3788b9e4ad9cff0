"""The grids of one machine's cases, with what is said above and below them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from benchfw._reports import captions
from benchfw._reports.comparisons import compared_axis, groups, has_kernels, with_speed_if_ok
from benchfw._reports.text import views
from benchfw._reports.text.columns import Columns, joined
from benchfw._reports.text.document import Detail, Part
from benchfw._reports.text.grid import Column, Grid, fitted
from benchfw._reports.text.labels import label_columns
from benchfw._reports.text.layout import Layout, fitting, kernel_layouts, plain_layouts
from benchfw._reports.text.remarks import doubts, remarks
from benchfw._reports.why import POINTER, far_from_limit
from benchfw._results.flags import is_warning
from benchfw._results.records import Record


class Section:
    def __init__(self, records: Sequence[Record], markdown: bool) -> None:
        self._markdown = markdown
        grouped = groups(map(with_speed_if_ok, records))
        self._records = [record for group in grouped for record in group]
        compared = {axis for r in records if (axis := compared_axis(r))}
        self._shared, labels = label_columns(self._records, last=compared)
        if all(record.case.family == "expr" for record in records):
            labels = [replace(c, header="expr") if c.header == "benchmark" else c for c in labels]
        #: For each row, whether the kernel's grid has it too.
        self._twice = [twice for group in grouped for twice in [has_kernels(group)] * len(group)]
        self._kernels = [record.as_kernel() for record in compress(self._records, self._twice)]
        numbers = [i for i, group in enumerate(grouped) for _ in group if compared]
        title = views.in_a_loop(self._kernels) if self._kernels else ""
        self._frame = Grid(labels, (), numbers, title=title)

    def parts(self, title: Sequence[str], name_host: bool = False) -> list[Part]:
        records = self._records
        hardware, *software = captions.machine_lines(records, name_host) or [""]
        caption = [*title, *captions.shared_line(records, self._shared), *filter(None, [hardware])]
        revisions, ceilings = captions.revision_lines(records), captions.ceiling_lines(records)
        trust = [*self._missing_baseline(), *captions.loss_lines(records), *self._check_lines()]
        notes = [*remarks(records)[1], *([POINTER] if far_from_limit(records) else [])]
        if self._markdown:
            folded = [*([hardware] if name_host else []), *software, *ceilings]
            # A note on all rows may be why they are unchecked.
            everywhere = [note for note in notes if all(note in r.notes for r in records)]
            grids, trust = self._markdown_grids(), [*trust, *everywhere]
            notes = [note for note in notes if note not in everywhere]
            return [[*caption, *revisions], Detail(folded), *grids, trust, Detail(notes)]
        main = fitting(plain_layouts(records, self._frame))
        return [
            [*caption, *software, *revisions, *ceilings],
            [f"{short} {name}" for name, short in main.names.items()],
            *main.grids,
            *self._kernel_grids(main),
            *self._start_up_grid(main),
            [*trust, *notes],
        ]

    def _markdown_grids(self) -> list[Part]:
        """Times, rates and doubts are shown. A GPU's own times are too, since those decide."""
        columns, frame = Columns(self._records), self._frame
        figures = [*joined(columns.times("time")), *columns.loss(), *columns.rates_by_host()]
        figures += [*columns.differing_checks(), doubts(self._records)]
        grids: list[Part] = [replace(frame, figures=figures)]
        if self._kernels:
            alone = Columns(self._kernels)
            figures = [*joined(alone.times("kernel time")), *alone.rates()]
            grid = replace(self._kernel_frame(frame.labels), figures=figures)
            grids.append(grid if any(r.device_us for r in self._kernels) else Detail(grid))
        rest = [*columns.errors(), *columns.start_up(), *columns.memory()]
        if len(self._records) > 1:
            shown = [list(filter(is_warning, record.flags)) for record in self._records]
            rest.append(remarks(self._records, shown)[0])
        return [*grids, *map(Detail, _of_rows_that_have(frame.labels, rest))]

    def _kernel_frame(self, labels: Sequence[Column]) -> Grid:
        title = views.kernel_alone(self._kernels)
        return replace(self._frame, labels=labels, title=title).only(self._twice)

    def _kernel_grids(self, main: Layout) -> Sequence[Grid]:
        if not self._kernels:
            return []
        # Short names must mean the same in every grid.
        short = {column.header: column for column in main.grids[0].labels}
        frame = self._kernel_frame([short.get(c.header, c) for c in self._frame.labels])
        return fitting(
            each for each in kernel_layouts(self._kernels, frame) if not each.names
        ).grids

    def _start_up_grid(self, main: Layout) -> list[Grid]:
        """Compiling, for the rows that did any, where the main grid has no room for it."""
        if main.has_start_up:
            return []
        first = main.grids[0]
        labels = [column for column in (*first.headings, *first.labels) if column.header]
        grids = _of_rows_that_have(labels, Columns(self._records).start_up())
        return [fitted([grid], markdown=False) for grid in grids]

    def _missing_baseline(self) -> list[str]:
        keys = {record.case.key for record in self._records}
        if any(r.comparison and r.comparison.baseline not in keys for r in self._records):
            return ["Some rows were compared with a baseline that is not among these results."]
        return []

    def _check_lines(self) -> list[str]:
        lines = captions.check_lines(self._records)
        if Columns(self._records).differing_checks():
            return lines
        return [" ".join(["Every row passed its check.", *lines])]


def _of_rows_that_have(labels: Sequence[Column], figures: Sequence[Column]) -> list[Grid]:
    """A grid of the rows with any of these figures, if there are such rows."""
    rows = [any(cells) for cells in zip(*(column.cells for column in figures), strict=True)]
    return [Grid(labels, figures).only(rows)] if any(rows) else []
