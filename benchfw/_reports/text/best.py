"""`--best` as a table: for each setting, the best value, those as good, and the ratio."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchfw._reports import captions, numbers
from benchfw._reports.axes import axes_of, phrase, shown_axes, split_axes
from benchfw._reports.comparisons import baseline_name, races
from benchfw._reports.escape import plain
from benchfw._reports.text import views
from benchfw._reports.text.columns import Columns, joined
from benchfw._reports.text.document import Detail, Part
from benchfw._reports.text.grid import Column, Grid, fitted
from benchfw._reports.text.labels import label_columns
from benchfw._reports.text.remarks import outcome, remarks
from benchfw._results.records import Record, Status

_MOST_LISTED = 6


def _value(record: Record) -> str:
    axes = axes_of(record.case)
    return ",".join(axes[name] for name in record.tuned if name in axes)


def _listed(values: Sequence[str]) -> str:
    return " ".join(values[:_MOST_LISTED]) + (" ..." if len(values) > _MOST_LISTED else "")


def parts(records: Sequence[Record], least_effect: float, markdown: bool) -> list[Part]:
    """`records` are one machine's."""
    names, contests = records[0].tuned, races(records)
    shared, _ = split_axes(shown_axes(records))
    above = [
        *captions.shared_line(records, {k: v for k, v in shared.items() if k not in names}),
        *captions.machine_lines(records),
        *captions.revision_lines(records),
    ]
    won = [(best, each) for each in contests for best in each if best.best]
    if not won:
        return [above, list(_failures(records, shared))]
    winners, keys = [best for best, _ in won], {record.case.key: record for record in records}
    labels = [column for column in label_columns(winners)[1] if column.header not in names]
    good = [[_value(r) for r in each if r.is_as_good(least_effect)] for _, each in won]
    bases = [keys.get(best.comparison.baseline) if best.comparison else None for best in winners]
    flags, explanations = remarks(winners)
    values = [
        Column(plain(f"best {','.join(names)}"), [plain(_value(best)) for best in winners], True),
        Column("as good", [plain(_listed(each)) for each in good]),
    ]
    against = Column("against", [baseline_name(best, records) for best in winners])
    columns = Columns(winners)
    times = joined(columns.times("time")) if markdown else columns.times("time")
    figures = [*values, *times, against, *columns.check()]
    grids: list[Part] = [fitted([Grid(labels, figures, trailer=flags)], markdown)]
    if markdown:
        grids = [Grid(labels, [*figures, flags])]
    if any(record.kernel for record in (*winners, *filter(None, bases))):
        alone = Columns([best.as_kernel() for best in winners]).times("kernel\ntime")
        grids.append(Detail(Grid(labels, [values[0], *alone], title=views.kernel_alone(winners))))
    below = ["The times and ratios were measured after the race, in fresh processes."]
    if any(good):
        below.append(f"as good: within {numbers.percent(least_effect)} of the best in the race.")
    below += ["--output=csv has every value.", *captions.check_lines(winners), *explanations]
    return [above, *grids, below, list(_failures(records, shared))]


def _failures(records: Sequence[Record], shared: dict[str, str]) -> Iterator[str]:
    failed = [replace(r, threads=None) for r in records if r.status is not Status.OK]
    for record in failed:
        axes = axes_of(record.case)
        own = (phrase(k, v) for k, v in axes.items() if k not in shared and k != "threads")
        yield f"{', '.join(own) or record.case.benchmark}: {outcome(record)}"
