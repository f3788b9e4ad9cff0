"""What a reader must know before relying on any of a run's answers."""

from collections.abc import Iterator, Sequence

from benchfw._core.case import is_implied
from benchfw._reports import captions
from benchfw._reports.axes import describe, parameters_of, shared_and_varying
from benchfw._reports.comparisons import groups, is_baseline, ratio_of
from benchfw._reports.escape import plain
from benchfw._reports.numbers import percent
from benchfw._results.agreement import disagrees
from benchfw._results.flags import is_warning, meaning_of
from benchfw._results.model import WHOLE
from benchfw._results.records import Record, Run


def warnings(run: Run) -> list[str]:
    rows = [record for record in run.records if not record.minor]
    # Those that lost a race early are no part of an answer.
    timed = [r for r in rows if r.time and (r.best is not False or r.best_exact or is_baseline(r))]
    said = captions.incomplete(run)
    if failed := [record for record in rows if record.status.failed]:
        statuses = ", ".join(dict.fromkeys(record.status for record in failed))
        said.append(f"{_which(failed, rows)} failed ({statuses}).")
    # Of a model's op, only a ratio is shown with an interval.
    assumed = captions.assumed_lines(r for r in timed if not r.calls or ratio_of(r))
    counted = [*timed, *failed]
    said += [*_flags(timed, counted), *_disagreement(timed, counted), *assumed]
    return [plain(each) for each in said]


def _flags(timed: Sequence[Record], records: Sequence[Record]) -> Iterator[str]:
    for flag in dict.fromkeys(flag for r in timed for flag in r.flags if is_warning(flag)):
        flagged = [record for record in timed if flag in record.flags]
        verb = "is" if len(flagged) in (1, len(records)) else "are"
        shares = [r.page_fault_share or 0 for r in flagged] if flag == "page-faults" else []
        extent = ""
        if any(shares):
            extent = f", at {'up to ' if len(shares) > 1 else ''}{percent(max(shares))}"
        yield f"{_which(flagged, records)} {verb} flagged {flag}{extent}: {meaning_of(flag)}."


def _disagreement(timed: Sequence[Record], records: Sequence[Record]) -> Iterator[str]:
    compared = (group for group in groups(timed) if is_baseline(group[0]))
    if rows := [row for baseline, *sides in compared for row in sides if disagrees(row, baseline)]:
        yield (
            f"In {_which(rows, records)}, the time over the baseline's is not the ratio, as "
            "happens when the machine's speed changes during a run. The ratio is of calls that "
            "took turns; if the two are far apart, run again."
        )


def _which(some: Sequence[Record], records: Sequence[Record]) -> str:
    """How many they are, and what they have in common that others lack."""
    if len(some) == len(records):
        return "Every row" if len(records) > 1 else "The row"
    (shared, _), (_, varying) = shared_and_varying(some), shared_and_varying(records)
    # A model's rows go by their names alone.
    first = some[0]
    sizes = parameters_of(first.case) if first.calls or first.case.benchmark == WHOLE else []
    own = {k: v for k, v in shared.items() if k in varying and k not in sizes}
    common = describe({k: v for k, v in own.items() if not is_implied(k, v)})
    count = f"{len(some):,} of {len(records):,} rows"
    return f"{count} ({common})" if common else count
