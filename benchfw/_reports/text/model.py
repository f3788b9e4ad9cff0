"""A model's ops as a table: their time in the pass, and what would win some of it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from benchfw._reports import numbers
from benchfw._reports.choices import (
    LEAST_SHARE,
    Choice,
    choices,
    coverages,
    full_name,
    label,
    setting_name,
    share_of,
    whereabouts,
)
from benchfw._reports.escape import plain
from benchfw._reports.text.columns import Columns
from benchfw._reports.text.document import Block, Detail, Part
from benchfw._reports.text.grid import WIDTH, Column, Grid
from benchfw._reports.text.remarks import outcome, remarks
from benchfw._reports.why import far_from_limit
from benchfw._results.model import OTHER_CODE, Breakdown, Op
from benchfw._results.records import Check, Estimate, Record, Status

T = TypeVar("T")
_MOST_KINDS = 6
_HOW_ALONE = "To run a row alone, add --op NAME; --write-ops DIR writes each as a benchmark file."
_WHY = "--why finds what holds back the ops with the most to win, and measures remedies."


def parts(model: Breakdown, least_effect: float, markdown: bool) -> list[Part]:
    """What follows the whole model's own table."""
    ops = list(filter(_has_a_row, model.ops))
    # A model's sizes are given, and its limits allow for the cache.
    records = [_flagged(op.own, {*op.own.flags} - {"cache-resident", "overhead"}) for op in ops]
    flags, explanations = remarks(list(map(_without_skip, records)))
    details: list[Block] = [[*_check_lines(records), *explanations], *_help(model, least_effect)]
    if model.timed:
        is_far = not model.whole.bottleneck and far_from_limit(op.alone for op in ops)
        details.append([_WHY, _HOW_ALONE] if is_far else [_HOW_ALONE])
    ranking = _ranking(model, ops, flags, markdown) if ops else []
    return [*ranking, _the_rest(model), *map(Detail, details)]


def _has_a_row(op: Op) -> bool:
    return op.share >= LEAST_SHARE or op.kind == OTHER_CODE or op.own.status.failed


def _without_skip(record: Record) -> Record:
    """A row that has its time in the pass was not skipped; it only has none alone."""
    if record.status is not Status.SKIPPED:
        return record
    why = (record.reason or "").removeprefix("cannot be replayed: ")
    if not record.case.benchmark.startswith(OTHER_CODE):
        why = f"no time alone: {why}"
    return replace(record, status=Status.OK, notes=(why, *record.notes))


def _flagged(record: Record, flags: Collection[str]) -> Record:
    return replace(record, flags=tuple(flag for flag in record.flags if flag in flags))


def _column(
    header: str, rows: Sequence[T], cell: Callable[[T], object], right: bool = True
) -> Column:
    return Column(header, [plain(str(cell(row) or "")) for row in rows], right)


def _ranking(model: Breakdown, ops: Sequence[Op], flags: Column, markdown: bool) -> list[Part]:
    def alone(op: Op) -> str | None:
        if op.alone.us:
            return numbers.duration(op.alone.us)
        return op.own.status if op.own.status.failed else None

    figures = [
        _column("calls", ops, lambda op: op.own.calls),
        _column("of\npass", ops, lambda op: numbers.percent(op.share)),
        _column("±", ops, _margin),
        _column("in pass", ops, lambda op: (us := op.own.pass_us) and numbers.duration(us)),
        _column("alone", ops, alone),
        _column("of\nlimit", ops, lambda op: op.limit_share and numbers.percent(op.limit_share)),
        _column("to win", ops, lambda op: op.to_win_us and numbers.duration(op.to_win_us)),
        *Columns([op.own for op in ops]).check(),
    ]
    case, subject = model.whole.case, "The ops"
    if model.whole.phase:
        subject += f" of a step of {case.family}"
    if case.revision:
        subject += f" {'in' if model.whole.phase else 'of'} {case.revision}"
    title = f"{subject}, by their share of the pass:"
    if markdown:
        labels = [_column("op", ops, full_name, right=False)]
        where = _column("arguments and modules", ops, lambda op: whereabouts(op.own), right=False)
        return [Grid(labels, figures, title=title), Detail(Grid(labels, [flags, where]))]
    room = WIDTH - Grid([], figures).width - 2
    names = _column("op", ops, lambda op: label(op, room), right=False)
    cells = zip(map(_particulars, ops), flags.cells, strict=True)
    details = ["; ".join(filter(None, pair)).replace("; [", " [") for pair in cells]
    return [Grid([names], figures, details=details, title=title)]


def _margin(op: Op) -> str | None:
    if not op.own.model_share_interval:
        return None
    low, high = op.own.model_share_interval
    return numbers.points(Estimate(op.share, low, high))


def _particulars(op: Op) -> str:
    if op.kind.startswith(OTHER_CODE):
        return f"most of it in {whereabouts(op.own)}" if op.own.modules else ""
    return f"{op.own.case.benchmark}: {whereabouts(op.own)}"


def _the_rest(model: Breakdown) -> list[str]:
    if not (rest := [op for op in model.ops if not _has_a_row(op)]):
        return []
    kinds: Counter[str] = Counter()
    for op in rest:
        kinds[op.kind] += round(op.share * 1e9)
    names = [name for name, _ in kinds.most_common()]
    calls = numbers.counted(sum(op.own.calls or 0 for op in rest), "call")
    return [
        f"The rest, {numbers.counted(len(rest), 'op')} under {LEAST_SHARE:.0%} in {calls}, "
        f"takes {share_of(rest)} of the pass: {numbers.first_few(names, _MOST_KINDS)}."
    ]


def _check_lines(records: Sequence[Record]) -> Iterator[str]:
    timed = [record for record in records if record.time]
    references = dict.fromkeys(r.checked_against for r in timed if r.check is Check.PASSED)
    if references:
        is_small = any(record.checked_config for record in timed)
        small = ", at a smaller size where it says so" if is_small else ""
        yield f"Checked against {' or '.join(filter(None, references))}{small}."
    if any(record.check is Check.UNCHECKED and not record.checked_against for record in timed):
        yield "unchecked: no reference confirmed it; an op with no portable form has none."


def _help(model: Breakdown, least_effect: float) -> list[Block]:
    found, settings = choices(model, least_effect), coverages(model, least_effect)
    if not settings:
        return []
    summary = Grid(
        [_column("setting", settings, lambda each: setting_name(each.setting, model), False)],
        [
            _column(
                "runs, checked,\nof the ops' time", settings, lambda c: numbers.percent(c.checked)
            ),
            _column(
                "time on\nthose ops", settings, lambda c: c.ratio and f"{numbers.factor(c.ratio)}x"
            ),
        ],
    )
    if not found:
        return [summary, list(_troubles(model))]
    grid, explanations = _choices(model, found)
    return [grid, summary, [*_troubles(model), *explanations]]


def _choices(model: Breakdown, found: Sequence[Choice]) -> tuple[Grid, list[str]]:
    def name(choice: Choice) -> str:
        other = choice.record.case
        if choice.is_faster:
            return setting_name(other, model)
        return setting_name(choice.op.own.case, model, other)

    def rival(choice: Choice) -> str:
        return "" if choice.is_faster else setting_name(choice.record.case, model)

    # Only what bears on trusting the choice; the ranking has explained the other flags.
    records = [choice.record for choice in found]
    records = [replace(_flagged(r, ["inexact"]), notes=()) for r in records]
    flags, explanations = remarks(records)
    figures = [
        _column("best\nchoice", found, name, right=False),
        _column("next\nbest", found, rival, right=False),
        _column("ratio", found, lambda c: f"{numbers.factor(c.standing.ratio.value)}x"),
        _column("interval", found, lambda c: numbers.span(c.standing.ratio)),
        _column("verdict", found, lambda c: c.standing.verdict, right=False),
        _column("saves,\nest.", found, lambda c: c.saving and numbers.percent(c.saving)),
        _column(
            "check", records, lambda r: "" if r.check is Check.PASSED else r.check, right=False
        ),
        flags,
    ]
    names = _column("op", found, lambda choice: choice.op.own.case.benchmark, right=False)
    title = "What would help, as the other setting's time over the model's own:"
    return Grid([names], figures, title=title), explanations


def _troubles(model: Breakdown) -> Iterator[str]:
    """Why ops that have a time on the model's own setting have none on another."""
    alike: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for op in model.timed:
        for record in (record for record in op.others if record.status is not Status.OK):
            names, settings = alike.setdefault(outcome(record), ({}, {}))
            names[record.case.benchmark] = settings[setting_name(record.case, model)] = None
    for sentence, (names, settings) in alike.items():
        yield f"{', '.join(names)} on {'; '.join(settings)}: {sentence}"
