"""A model's ops as a table: the time to be won, and what would win it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from benchfw._reports import captions, numbers
from benchfw._reports.choices import Choice, choices, coverages, setting_name, whereabouts
from benchfw._reports.culprits import between
from benchfw._reports.escape import plain
from benchfw._reports.text.columns import Columns
from benchfw._reports.text.grid import Column, Grid
from benchfw._reports.text.remarks import outcome, remarks
from benchfw._results.kinds import LOOP
from benchfw._results.model import Breakdown, Op
from benchfw._results.records import Check, Record, Status, Verdict

T = TypeVar("T")
#: Outside this range, the ops on their own are no fair picture of the pass.
_EXPLAINED = (0.85, 1.15)
_MOST_KINDS = 6


def of_revisions(
    models: Sequence[Breakdown], least_effect: float, markdown: bool
) -> list[Grid | Sequence[str]]:
    """What follows the whole model's own table: the last revision's ops, and what has changed."""
    first, *later = models
    found = _parts(models[-1], least_effect, markdown)
    for each in later:
        names = f"from {first.whole.case.revision} to {each.whole.case.revision}"
        sentences = list(between(first, each, {}))
        nothing = f"No op that matters is new, gone or called more often {names}."
        found.append([f"The ops {names}:", *sentences] if sentences else [nothing])
    return found


def _parts(model: Breakdown, least_effect: float, markdown: bool) -> list[Grid | Sequence[str]]:
    ops = [*model.timed, *model.untimed]
    records = [op.own for op in ops]
    # Nearly every op of a model fits in cache, and its limit allows for that.
    flags, explanations = remarks([_flagged(r, {*r.flags} - {"cache-resident"}) for r in records])
    legend = [
        "to win: the time of all calls above the limit, which is that of memory or, with F, "
        "of compute.",
        *_kind_lines(ops),
        *captions.assumed_lines(record for op in ops for record in (op.own, *op.others)),
        *_check_lines(records),
        *explanations,
    ]
    ranking = [_ranking(ops, flags, markdown)] if ops else []
    alone = "To run a row alone, add --op NAME; --write-ops DIR writes each as a benchmark file."
    return [*ranking, list(_sums(model)), legend, *_help(model, least_effect), [alone]]


def _flagged(record: Record, flags: Collection[str]) -> Record:
    return replace(record, flags=tuple(flag for flag in record.flags if flag in flags))


def _column(
    header: str, rows: Sequence[T], cell: Callable[[T], object], right: bool = True
) -> Column:
    return Column(header, [plain(str(cell(row) or "")) for row in rows], right)


def _ranking(ops: Sequence[Op], flags: Column, markdown: bool) -> Grid:
    columns = Columns([op.ranked for op in ops])
    show = numbers.durations(op.ranked_us for op in ops if op.us)
    figures = [
        _column("calls", ops, lambda op: op.own.calls),
        *columns.times("time\nper call")[:2],
        _column("of\npass", ops, lambda op: numbers.percent(op.share)),
        columns.rates()[-1],
        _column("to win", ops, lambda op: op.ranked.limit and show(op.to_win_us)),
        *columns.check(),
    ]
    names = _column("op", ops, lambda op: op.own.case.benchmark, right=False)
    where = _column("arguments and modules", ops, lambda op: whereabouts(op.own), right=False)
    revision = ops[0].own.case.revision
    title = f"The ops{f' of {revision}' if revision else ''} on their own, by the time to be won:"
    if markdown:
        return Grid([names], [*figures, flags, where], title=title)
    details = ["; ".join(filter(None, pair)) for pair in zip(where.cells, flags.cells, strict=True)]
    return Grid([names], figures, details=details, title=title)


def _sums(model: Breakdown) -> Iterator[str]:
    if minor := model.minor:
        kinds: Counter[str] = Counter()
        for op in minor:
            kinds[op.own.case.benchmark.rpartition("_")[0]] += round(op.share * 1e9)
        names = [name for name, _ in kinds.most_common(_MOST_KINDS)]
        calls = numbers.counted(sum(op.own.calls or 0 for op in minor), "call")
        yield (
            f"The rest, {numbers.counted(len(minor), 'op')} in {calls}, takes {_share(minor)} "
            f"of the pass: {', '.join(names)}{' and more' * (len(kinds) > len(names))}."
        )
    if not model.whole.us:
        yield "The whole model has no time, so shares are those seen while the ops were captured."
        return
    if faults := model.fault_share:
        yield (
            f"Page faults take {numbers.percent(faults)} of the pass. The ops are timed without "
            "them, as under --allocator=reuse."
        )
    total, subject = model.explained, "The rows and page faults" if faults else "The rows"
    untimed = f", of which {_share(model.untimed)} has no time of its own" * bool(model.untimed)
    won = numbers.duration(sum(op.to_win_us for op in model.timed))
    yield (
        f"{subject} explain {numbers.percent(total)} of the pass of "
        f"{numbers.duration(model.whole.us)}{untimed}; {won} is above the limits."
    )
    if total < _EXPLAINED[0]:
        yield (
            "The pass is slower than its ops alone: it also runs Python and views, and its ops "
            "find colder caches."
        )
    elif total > _EXPLAINED[1]:
        yield (
            "The ops alone are slower than the pass: look for page faults or a busy machine among "
            "their flags, and for a wide interval on the pass."
        )


def _share(ops: Sequence[Op]) -> str:
    return numbers.percent(sum(op.share for op in ops))


def _kind_lines(ops: Sequence[Op]) -> Iterator[str]:
    for kind in dict.fromkeys(op.kind for op in ops if op.kind is not LOOP):
        yield (
            f"Where an op was also timed {kind.how}, its time, limit and time to win are by that "
            f"clock. Its share of the pass includes {kind.leaves_out}."
        )


def _check_lines(records: Sequence[Record]) -> Iterator[str]:
    timed = [record for record in records if record.time]
    references = dict.fromkeys(r.checked_against for r in timed if r.check is Check.PASSED)
    if references:
        small = ", at a smaller size where it says so" * any(r.checked_config for r in timed)
        yield f"Checked against {' or '.join(filter(None, references))}{small}."
    if any(record.check is Check.UNCHECKED and not record.checked_against for record in timed):
        yield "unchecked: no reference confirmed it; an op with no portable form has none."


def _help(model: Breakdown, least_effect: float) -> list[Grid | Sequence[str]]:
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
    saved = numbers.percent(sum(choice.saving for choice in found))
    estimate = (
        f"Estimate: the best choice for every op would save {saved} of the pass. That leaves out "
        "fusion, and the cost of moving data between frameworks or dtypes."
    )
    if not found:
        return [summary, list(_troubles(model))]
    grid, explanations = _choices(model, found)
    return [grid, summary, [estimate, *_troubles(model), *explanations]]


def _choices(model: Breakdown, found: Sequence[Choice]) -> tuple[Grid, list[str]]:
    def name(choice: Choice) -> str:
        other = choice.best.record.case
        if choice.best.verdict is Verdict.FASTER:
            return setting_name(other, model)
        return setting_name(choice.op.own.case, model, other)

    def rival(choice: Choice) -> str:
        case = choice.best.record.case
        return setting_name(case, model) * (choice.best.verdict is not Verdict.FASTER)

    # Only what bears on trusting the choice; the ranking has explained the other flags.
    records = [choice.best.record for choice in found]
    records = [replace(_flagged(r, ["inexact"]), notes=()) for r in records]
    flags, explanations = remarks(records)
    figures = [
        _column("best\nchoice", found, name, right=False),
        _column("next\nbest", found, rival, right=False),
        _column("ratio", found, lambda c: f"{numbers.factor(c.best.ratio.value)}x"),
        _column("interval", found, lambda c: numbers.span(c.best.ratio)),
        _column("verdict", found, lambda c: c.best.verdict, right=False),
        _column("saves,\nest.", found, lambda c: c.saving and numbers.percent(c.saving)),
        _column("check", records, lambda r: r.check * (r.check is not Check.PASSED), right=False),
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
