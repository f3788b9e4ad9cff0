"""`--fastest` as a table: the winners' figures, and every candidate."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from benchfw._reports import captions, numbers
from benchfw._reports.axes import shown_axes, split_axes
from benchfw._reports.fastest import Outcome, outcomes, relative_time, way
from benchfw._reports.text.columns import Columns, joined
from benchfw._reports.text.document import Detail, Part
from benchfw._reports.text.grid import Column, Grid, fitted
from benchfw._reports.text.remarks import remarks
from benchfw._results.flags import OTHER_PRECISION
from benchfw._results.records import Check, Record

_LEGEND = (
    "The ratio of a candidate that is far behind is from a single process.",
    "memory: the peak of its process, which also holds the model as it stands. set-up: exporting, "
    "quantising and compiling, beside other set-ups.",
)
#: These explain rates, which are not shown, or have a note of their own.
_BESIDE_THE_POINT = ("cache-resident", "overhead", "page-faults", OTHER_PRECISION)


def parts(records: Sequence[Record], markdown: bool) -> list[Part]:
    """`records` are one machine's candidates."""
    found = outcomes(records)
    details = [part for each in found for part in _details(each, markdown, len(found) > 1)]
    afresh = [record for each in found for record in each.afresh]
    shared, _ = split_axes(shown_axes(records))
    settings = {
        k: v
        for k, v in shared.items()
        if k in ("mode", "dtype", "device", "threads", "allocator", "cache")
    }
    legend = [
        *_LEGEND,
        *captions.loss_lines(records),
        *captions.check_lines([record for record in afresh if record.check is Check.PASSED]),
    ]
    machine = [
        *captions.settings_line(settings),
        *captions.machine_lines(records),
        *captions.revision_lines(records),
        *captions.ceiling_lines(afresh),
    ]
    return [machine, *details, Detail(legend)]


def _ways(records: Sequence[Record]) -> Column:
    return Column("way", [way(record.case) for record in records])


def _details(outcome: Outcome, markdown: bool, is_one_of_several: bool) -> list[Part]:
    if outcome.best is None and not outcome.timed:
        return [list(outcome.without_a_time())]
    afresh, timed = outcome.afresh, outcome.timed
    columns = Columns(afresh)
    times = joined(columns.times("time")) if markdown else columns.times("time")
    figures = [*times, columns.share_of_limit(), *columns.check()]
    subject = f"{outcome.subject}: " if is_one_of_several else ""
    title = f"{subject}measured afresh, after the race:"
    winners = Grid([_ways(afresh)], figures, title=title if subject else title.capitalize())
    # What holds for all the others needs no mark on each.
    others = [record.notes for record in timed if record is not outcome.baseline] or [()]
    shared = tuple(note for note in others[0] if all(note in notes for notes in others))
    flags, explanations = remarks([_with_remarks(r, shared) for r in timed], has_warnings=False)
    every = Grid([_ways(timed)], _of_all(outcome), trailer=flags, title="Every candidate:")
    if markdown:
        every = replace(every, figures=[*every.figures, flags], trailer=None)
    return [
        *([fitted([winners], markdown)] if outcome.best else []),
        Detail(fitted([every], markdown)),
        Detail(explanations),
        Detail(list(outcome.without_a_time())),
    ]


def _with_remarks(record: Record, notes: Sequence[str]) -> Record:
    flags = tuple(flag for flag in record.flags if flag not in _BESIDE_THE_POINT)
    return replace(record, flags=flags, notes=(*record.notes, *notes))


def _of_all(outcome: Outcome) -> list[Column]:
    def column(header: str, cell: Callable[[Record], object]) -> Column:
        return Column(header, [str(cell(record) or "") for record in outcome.timed], right=True)

    def place(record: Record) -> str:
        if record.best or record.best_exact:
            return "best" if record.best else "best exact"
        return "too lossy" if outcome.loses_too_much(record) else ""

    return [
        column("ratio", lambda r: f"{numbers.factor(relative_time(r))}x"),
        *Columns(outcome.timed).loss(),
        column("memory", lambda r: (size := r.peak_memory_bytes) and numbers.byte_size(size)),
        column("set-up", lambda r: (us := r.first_call_us) and numbers.duration(us)),
        Column("", list(map(place, outcome.timed))),
    ]
