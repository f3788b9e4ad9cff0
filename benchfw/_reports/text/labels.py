"""The columns that say which case a row is."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from benchfw._reports.axes import parameters_of, phrase, shown_axes, split_axes
from benchfw._reports.escape import plain, width
from benchfw._reports.text.grid import Column
from benchfw._results.records import Record


def label_columns(
    records: Sequence[Record], last: Collection[str] = ()
) -> tuple[dict[str, str], list[Column]]:
    """What all records share, and a column for each axis that varies; `last` come at the end."""
    rows = shown_axes(records)
    shared, varying = split_axes(rows)
    own = [[n for n in parameters_of(r.case) if n not in shared and n not in last] for r in records]
    parameters = {name for names in own for name in names}

    def column(name: str) -> Column:
        cells = [plain(row.get(name, "")) for row in rows]
        return Column(plain(name), cells, right=all(c.isdigit() for c in cells if c))

    if all(len(names) in (0, len(parameters)) for names in own):
        config = [column(name) for name in varying if name in parameters]
    else:
        # A column per parameter would be mostly empty.
        cells = [
            plain(" ".join(phrase(name, row[name]) for name in names))
            for row, names in zip(rows, own, strict=True)
        ]
        config = [Column("config", cells)]
    # With mixed families, one's parameter can be another's option.
    rest = [
        name
        for name in varying
        if name not in last
        and (
            name not in parameters
            or any(name in row and name not in names for row, names in zip(rows, own, strict=True))
        )
    ]
    first = [column(name) for name in rest if name == "benchmark"]
    others = [column(name) for name in rest if name != "benchmark"]
    return shared, [*first, *config, *others, *(column(name) for name in varying if name in last)]


def abbreviated(labels: Sequence[Column], longest: int) -> tuple[list[Column], dict[str, str]]:
    """`labels` with the values of over-long columns as `(A)`, `(B)`; and what those stand for."""
    names: dict[str, str] = {}
    columns = []
    for column in labels:
        if max(map(width, set(column.cells))) > longest:
            for cell in filter(None, column.cells):
                names.setdefault(cell, f"({_letters(len(names))})")
            column = replace(column, cells=[names.get(cell, "") for cell in column.cells])
        columns.append(column)
    return columns, names


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
