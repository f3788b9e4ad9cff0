"""`--best` as a table: for each setting, the best value, those as good, and the ratio."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchfw._reports import captions, numbers
from benchfw._reports.axes import axes_of, describe, phrase, shown_axes, split_axes
from benchfw._reports.escape import plain
from benchfw._reports.text import views
from benchfw._reports.text.columns import Columns
from benchfw._reports.text.grid import Column, Grid, fitted
from benchfw._reports.text.labels import label_columns
from benchfw._reports.text.remarks import outcome, remarks
from benchfw._results.records import Record, Status

_MOST_LISTED = 6


def _value(record: Record) -> str:
    axes = axes_of(record.case)
    return ",".join(axes[name] for name in record.tuned if name in axes)


def _listed(values: Sequence[str]) -> str:
    return " ".join(values[:_MOST_LISTED]) + " ..." * (len(values) > _MOST_LISTED)


def _contests(records: Sequence[Record]) -> list[list[Record]]:
    found: dict[object, list[Record]] = {}
    for record in records:
        if record.best is not None:
            found.setdefault(record.case.apart_from(record.tuned), []).append(record)
    return list(found.values())


def parts(
    records: Sequence[Record], least_effect: float, markdown: bool
) -> list[Grid | Sequence[str]]:
    """`records` are one machine's."""
    names, contests = records[0].tuned, _contests(records)
    shared, _ = split_axes(shown_axes(records))
    above = [
        *captions.shared_line(records, {k: v for k, v in shared.items() if k not in names}),
        *captions.machine_lines(records),
        *captions.revision_lines(records),
    ]
    won = [(best, each) for each in contests for best in each if best.best]
    if not won:
        return [above, ["No value gave a result to choose."], list(_failures(records, shared))]
    winners, keys = [best for best, _ in won], {record.case.key: record for record in records}
    labels = [column for column in label_columns(winners)[1] if column.header not in names]
    good = [[_value(r) for r in each if r.is_as_good(least_effect)] for _, each in won]
    bases = [keys.get(best.comparison.baseline) if best.comparison else None for best in winners]
    flags, explanations = remarks(winners)
    values = [
        Column(plain(f"best {','.join(names)}"), [plain(_value(best)) for best in winners], True),
        Column("as good", [plain(_listed(each)) or "none" for each in good]),
    ]
    against = Column(
        "against", [plain(_baseline(*pair)) for pair in zip(winners, bases, strict=True)]
    )
    columns = Columns(winners)
    figures = [*values, *columns.times("time"), against, *columns.check()]
    grids = [fitted([Grid(labels, figures, trailer=flags)], markdown)]
    if markdown:
        grids = [Grid(labels, [*figures, flags])]
    if any(record.kernel for record in (*winners, *filter(None, bases))):
        alone = Columns([best.as_kernel() for best in winners]).times("kernel\ntime")
        grids.append(Grid(labels, [values[0], *alone], title=views.kernel_alone(winners)))
    legend = [
        "The times and ratios were measured after the race, in fresh processes.",
        f"as good: within {numbers.percent(least_effect)} of the best in the race. "
        "--output=csv has every value.",
    ]
    below = [
        *legend,
        *captions.assumed_lines(winners),
        *captions.check_lines(winners),
        *explanations,
    ]
    return [above, *grids, below, list(_failures(records, shared))]


def _baseline(best: Record, baseline: Record | None) -> str:
    if baseline is None or baseline is best:
        return ""
    own, theirs = axes_of(best.case), axes_of(baseline.case)
    ignored = () if baseline.best is not None else best.tuned
    return describe({k: v for k, v in theirs.items() if own.get(k) != v and k not in ignored})


def _failures(records: Sequence[Record], shared: dict[str, str]) -> Iterator[str]:
    failed = [replace(r, threads=None) for r in records if r.status is not Status.OK]
    for record in failed:
        axes = axes_of(record.case)
        own = (phrase(k, v) for k, v in axes.items() if k not in shared and k != "threads")
        yield f"{', '.join(own) or record.case.benchmark}: {outcome(record)}"
