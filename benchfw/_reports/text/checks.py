"""The table of `benchfw check`."""

from benchfw._reports import captions
from benchfw._reports.text.columns import Columns
from benchfw._reports.text.grid import Column, Grid, fitted, page
from benchfw._reports.text.labels import label_columns
from benchfw._reports.text.remarks import remarks
from benchfw._results.records import Run, Status


def table(run: Run, markdown: bool) -> str:
    records = run.records
    shared, labels = label_columns(records)
    columns, (flags, sentences) = Columns(records), remarks(records)
    (checks,) = columns.check()
    cells = [
        check if record.status is Status.OK else record.status
        for record, check in zip(records, checks.cells, strict=True)
    ]
    grid = Grid(labels, [Column("check", cells), *columns.accuracy(always=True), flags])
    above = [*captions.about_run(run), *captions.shared_line(records, shared)]
    above += [*captions.machine_lines(records), *captions.revision_lines(records)]
    legend = [captions.ERROR] * any(record.error is not None for record in records)
    below = [*legend, *captions.check_lines(records), *sentences]
    return page([above, fitted([grid], markdown), below], markdown)
