"""Columns of text, laid out within 100 characters or as Markdown."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby, pairwise

from tabulate import tabulate

from benchfw._reports import escape
from benchfw._reports.axes import phrase
from benchfw._reports.numbers import UNKNOWN

WIDTH = 100
_GAP = 2
_INDENT = "  "
_DEEP = _INDENT * 3


@dataclass(frozen=True)
class Column:
    #: Two lines at most.
    header: str
    #: Already free of control codes.
    cells: Sequence[str]
    right: bool = False

    @property
    def width(self) -> int:
        return max(map(escape.width, {*self.header.split("\n"), *self.cells}))


@dataclass(frozen=True)
class Grid:
    #: What tells rows apart. Each is named after its axis.
    labels: Sequence[Column]
    figures: Sequence[Column]
    #: The comparison that each row is in, if any; its rows stand together.
    groups: Sequence[int] = ()
    #: Labels that stand on a line of their own, above the rows that share them.
    headings: Sequence[Column] = ()
    #: A last column that takes no width: a cell that does not fit goes on a line of its own.
    trailer: Column | None = None
    title: str = ""
    #: For each row, a line to stand below it.
    details: Sequence[str] = ()

    @property
    def columns(self) -> list[Column]:
        """Without those that are empty, or unknown throughout."""
        figures = (column for column in self.figures if {*column.cells} - {"", UNKNOWN})
        return [*(column for column in self.labels if any(column.cells)), *figures]

    @property
    def width(self) -> int:
        widths = sum(column.width + _GAP for column in self.columns) - _GAP
        return widths + (len(_INDENT) if self.headings else 0)

    def hoisting(self, labels: Sequence[Column]) -> "Grid":
        """This grid with `labels` as headings."""
        hoisted = {id(column) for column in labels}
        return replace(
            self,
            labels=[column for column in self.labels if id(column) not in hoisted],
            headings=[*(c for c in self.labels if id(c) in hoisted), *self.headings],
        )

    def only(self, rows: Sequence[bool]) -> "Grid":
        """The labels, figures and groups of those rows."""
        labels, figures = (
            [replace(column, cells=list(compress(column.cells, rows))) for column in columns]
            for columns in (self.labels, self.figures)
        )
        groups = list(compress(self.groups, rows))
        return Grid(labels, figures, groups, title=self.title)

    def narrowings(self) -> Iterator["Grid"]:
        """This grid with ever more labels as headings, first the wide ones that seldom change."""
        order = sorted(
            self.labels, key=lambda c: sum(a != b for a, b in pairwise(c.cells)) / (c.width + _GAP)
        )
        for count in range(1, len(order) + 1):
            yield self.hoisting(order[:count])

    def spans_groups(self, column: Column) -> bool:
        """Whether a label is the same throughout each comparison."""
        rows = zip(self.groups, column.cells, strict=False)
        return bool(self.groups) and all(a == b or a[0] != b[0] for a, b in pairwise(rows))

    def _rows(self) -> list[list[str]]:
        """The cells, with a comparison's own labels in its first row only."""
        once = {id(column) for column in self.labels if self.spans_groups(column)}
        first = [True, *(a != b for a, b in pairwise(self.groups))]
        cells = [
            [cell if starts else "" for cell, starts in zip(column.cells, first, strict=True)]
            if id(column) in once
            else column.cells
            for column in self.columns
        ]
        return [list(row) for row in zip(*cells, strict=True)]

    def _alignment(self) -> list[str]:
        return ["right" if column.right else "left" for column in self.columns]

    def text(self) -> list[str]:
        columns = self.columns
        headers = [["", *column.header.split("\n")][-2:] for column in columns]
        head = [list(row) for row in zip(*headers, strict=True) if any(row)]
        head.append(["-" * column.width for column in columns])
        # As rows, since tabulate would make every column two characters wider than its header.
        table = tabulate(
            head + self._rows(), tablefmt="plain", colalign=self._alignment(), disable_numparse=True
        )
        indent = _INDENT if self.headings else ""
        rows = [(indent + line).rstrip() for line in table.split("\n")]
        trailed = self._trailed(rows, len(head))
        lines, body = [line for row in trailed[: len(head)] for line in row], trailed[len(head) :]
        for row, detail in zip(body, self.details, strict=False):
            row[1:1] = textwrap.wrap(detail, WIDTH, initial_indent=_DEEP, subsequent_indent=_DEEP)
        for (_, heading), indexes in groupby(range(len(body)), self._block):
            if len(lines) > len(head):
                lines.append("")
            lines += wrap(heading) + [line for index in indexes for line in body[index]]
        return wrap(self.title) + [part for line in lines for part in _cut(line)]

    def _trailed(self, rows: Sequence[str], head: int) -> list[list[str]]:
        """The lines of each row, the first `head` of which are the header."""
        start, trailer = self.width + _GAP, self.trailer or Column("", [""] * (len(rows) - head))
        inline = [cell for cell in trailer.cells if cell and start + escape.width(cell) <= WIDTH]
        header = trailer.header if inline and start + len(trailer.header) <= WIDTH else ""
        rule = "-" * max(map(escape.width, [header, *inline])) if header else ""
        lines = []
        for row, cell in zip(rows, [*[""] * (head - 2), header, rule, *trailer.cells], strict=True):
            if start + escape.width(cell) <= WIDTH or not cell:
                lines.append([(row + " " * (start - escape.width(row)) + cell).rstrip()])
            elif escape.width(row + cell) < WIDTH // 2:  # A row without figures.
                lines.append([f"{row}  {cell}"])
            else:
                lines.append([row, f"{_DEEP}{trailer.header}: {cell}"])
        return lines

    def _block(self, row: int) -> tuple[int, str]:
        cells = [(column.header, column.cells[row]) for column in self.headings]
        heading = ", ".join(
            cell if name in ("config", "") else phrase(name, cell) for name, cell in cells if cell
        )
        return self.groups[row] if self.groups else 0, heading

    def markdown(self) -> list[str]:
        title = [escape.markdown(self.title), ""] if self.title else []
        return title + tabulate(
            [[escape.markdown(cell) for cell in row] for row in self._rows()],
            [escape.markdown(column.header) for column in self.columns],
            tablefmt="pipe",
            colalign=self._alignment(),
            disable_numparse=True,
        ).split("\n")


@dataclass(frozen=True)
class Code:
    """Python, which is never wrapped."""

    lines: Sequence[str]

    def _plain(self) -> list[str]:
        return [" " * (len(x) - len(x.lstrip(" "))) + escape.plain(x) for x in self.lines]

    def text(self) -> list[str]:
        return [_INDENT * 2 + line for line in self._plain()]

    def markdown(self) -> list[str]:
        runs = (len(run) for line in self.lines for run in re.findall("`+", line))
        fence = "`" * (max([2, *runs]) + 1)
        return [f"{fence}python", *self._plain(), fence]


def wrap(text: str, indent: str = "") -> list[str]:
    text = escape.plain(text)
    if escape.width(indent + text) <= WIDTH:
        return [indent + text] if text else []
    limit = WIDTH if escape.width(text) == len(text) else WIDTH // 2
    return textwrap.wrap(
        text, limit, initial_indent=indent, subsequent_indent=_INDENT * 2, break_on_hyphens=False
    )


def _cut(line: str) -> list[str]:
    """The last resort, for a row that no layout could narrow enough."""
    return [line] if escape.width(line) <= WIDTH else wrap(line)


def fitted(grids: Sequence[Grid], markdown: bool) -> Grid:
    """The first that is narrow enough; failing that, the last with labels as headings."""
    grids = [*grids, *grids[-1].narrowings()]
    return next((grid for grid in grids if markdown or grid.width <= WIDTH), grids[-1])
