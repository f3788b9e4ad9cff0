"""A model's ops as a table: their time in the pass, and what would win some of it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from benchfw._reports import numbers
from benchfw._reports.choices import Choice, choices, coverages, label, setting_name, whereabouts
from benchfw._reports.culprits import between
from benchfw._reports.escape import plain
from benchfw._reports.text.columns import Columns
from benchfw._reports.text.grid import WIDTH, Column, Grid
from benchfw._reports.text.remarks import outcome, remarks
from benchfw._reports.why import far_from_limit
from benchfw._results.model import OTHER_CODE, WHOLE, Breakdown, Op
from benchfw._results.records import Check, Phase, Record, Status, Verdict

T = TypeVar("T")
#: Rows with less of the pass stand together in one line.
_LEAST_SHARE = 0.01
_MOST_KINDS = 6
_HOW_ALONE = "To run a row alone, add --op NAME; --write-ops DIR writes each as a benchmark file."
_WHY = "--why finds what holds back the ops with the most to win, and measures remedies."
_PHASES = {
    Phase.FORWARD: "the forward pass",
    Phase.BACKWARD: "the backward pass",
    Phase.OPTIMIZER: "the optimiser",
    None: "between ops",
}


def name_of(whole: Record) -> str:
    """The model's, without the sizes that its family ends with."""
    sizes = tuple(f"{name}=" for name in whole.case.parameters)
    return " ".join(word for word in whole.case.family.split(" ") if not word.startswith(sizes))


def titles(records: Sequence[Record]) -> list[str]:
    """For passes that were timed without their ops, whose `benchmark` does not name them."""
    if any(record.case.benchmark != WHOLE for record in records):
        return []
    return list(dict.fromkeys(map(name_of, records)))


def against_reading(wholes: Sequence[Record]) -> Iterator[str]:
    """No decoding step can be quicker than reading its weights and its cache."""
    for step in (record for record in wholes if record.phase is Phase.DECODE):
        if step.us and step.workload.sol and step.ceiling and step.limit:
            least_us = step.workload.sol / step.ceiling / 1e3
            precision = step.case.precision if step.case.is_lossy else step.case.dtype
            yield (
                f"{step.case.family} in {precision}: a step takes "
                f"{numbers.duration(step.us)}, and reading its "
                f"{numbers.byte_size(step.workload.sol)} of weights and cache once would take "
                f"{numbers.duration(least_us)}."
            )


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
    ops = list(filter(_has_a_row, model.ops))
    # A model's sizes are given, and its limits allow for the cache.
    records = [_flagged(op.own, {*op.own.flags} - {"cache-resident", "overhead"}) for op in ops]
    flags, explanations = remarks(list(map(_without_skip, records)))
    legend = [
        "in pass, alone: a call's time inside the model, and in a loop of its own. to win: the "
        "time of all calls above the limit of memory or compute.",
        *_check_lines(records),
        *explanations,
    ]
    ranking = [_ranking(model, ops, flags, markdown)] if ops else []
    parts = [*ranking, list(_sums(model)), legend, *_help(model, least_effect)]
    if model.timed:
        is_far = not model.whole.bottleneck and far_from_limit(op.alone for op in ops)
        parts.append([_WHY, _HOW_ALONE] if is_far else [_HOW_ALONE])
    return parts


def _has_a_row(op: Op) -> bool:
    return op.share >= _LEAST_SHARE or op.kind == OTHER_CODE or op.own.status.failed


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


def _ranking(model: Breakdown, ops: Sequence[Op], flags: Column, markdown: bool) -> Grid:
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
    where = _column("name, arguments and modules", ops, _particulars, right=False)
    if markdown:
        return Grid([_column("op", ops, label, False)], [*figures, flags, where], title=title)
    room = WIDTH - Grid([], figures).width - 2
    names = _column("op", ops, lambda op: label(op, room), right=False)
    cells = zip(where.cells, flags.cells, strict=True)
    details = ["; ".join(filter(None, pair)).replace("; [", " [") for pair in cells]
    return Grid([names], figures, details=details, title=title)


def _margin(op: Op) -> str | None:
    """In points of the share, as it stands beside that."""
    if not op.own.model_share_interval:
        return None
    return "±" + numbers.percent(max(abs(end - op.share) for end in op.own.model_share_interval))


def _particulars(op: Op) -> str:
    if op.kind.startswith(OTHER_CODE):
        return f"most of it in {whereabouts(op.own)}" if op.own.modules else ""
    return f"{op.own.case.benchmark}: {whereabouts(op.own)}"


def _sums(model: Breakdown) -> Iterator[str]:
    if rest := [op for op in model.ops if not _has_a_row(op)]:
        kinds: Counter[str] = Counter()
        for op in rest:
            kinds[op.kind] += round(op.share * 1e9)
        names = [name for name, _ in kinds.most_common(_MOST_KINDS)]
        calls = numbers.counted(sum(op.own.calls or 0 for op in rest), "call")
        yield (
            f"The rest, {numbers.counted(len(rest), 'op')} under {_LEAST_SHARE:.0%} in {calls}, "
            f"takes {_share(rest)} of the pass: {', '.join(names)}"
            f"{' and more' * (len(kinds) > len(names))}."
        )
    if not model.ops:
        return
    if not model.whole.us:
        yield "The whole model has no time, so shares are those seen while the ops were captured."
        return
    if model.explained < 1 - _LEAST_SHARE:
        yield f"The rows explain only {numbers.percent(model.explained)} of the pass."
    if not model.whole.phase and any(op.own.phase for op in model.ops):
        totals = {
            name: [op for op in model.ops if op.own.phase is p] for p, name in _PHASES.items()
        }
        parts = (
            f"{name} {numbers.duration(sum(op.us for op in ops))} ({_share(ops)})"
            for name, ops in totals.items()
            if ops
        )
        yield f"Of the step's {numbers.duration(model.whole.us)}: {', '.join(parts)}."
    if len(leaders := model.leaders) > 1:
        names = [label(op) if op.kind == OTHER_CODE else op.own.case.benchmark for op in leaders]
        yield f"The first place is a tie between {', '.join(names[:-1])} and {names[-1]}."
    most = max(model.ops, key=lambda op: op.to_win_us)
    if most.to_win_us >= _LEAST_SHARE * model.whole.us:
        won = numbers.duration(sum(op.to_win_us for op in model.ops))
        yield (
            f"Of the pass's {numbers.duration(model.whole.us)}, the ops are {won} above their "
            f"limits, most of all {label(most)} ({most.own.case.benchmark})."
        )


def _share(ops: Sequence[Op]) -> str:
    return numbers.percent(sum(op.share for op in ops))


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
