"""The table of `benchfw check`."""

from collections import Counter

from benchfw._reports import captions
from benchfw._reports.answers.question import Answer, Question, listed
from benchfw._reports.numbers import counted
from benchfw._reports.text.columns import Columns
from benchfw._reports.text.document import Part, document
from benchfw._reports.text.grid import Column, Grid, fitted
from benchfw._reports.text.labels import label_columns
from benchfw._reports.text.remarks import remarks
from benchfw._results.records import Run, Status


def table(run: Run, markdown: bool) -> str:
    records = run.records
    shared, labels = label_columns(records)
    columns, (flags, sentences) = Columns(records), remarks(records, has_warnings=False)
    (checks,) = columns.check()
    cells = [
        check if record.status is Status.OK else record.status
        for record, check in zip(records, checks.cells, strict=True)
    ]
    grid = Grid(
        labels, [Column("check", cells), *columns.errors(always=True), *columns.loss(), flags]
    )
    above = [*captions.about_run(run), *captions.shared_line(records, shared)]
    above += [*captions.machine_lines(records), *captions.revision_lines(records)]
    parts: list[Part] = [
        above,
        fitted([grid], markdown),
        [*captions.check_lines(records), *sentences],
    ]
    counts = [f"{count:,} {outcome}" for outcome, count in Counter(cells).most_common()]
    answer = Answer(f"Of {counted(len(records), 'case')}", listed(counts))
    return document(parts, markdown, [Question("Checks", [answer])], captions.incomplete(run))
