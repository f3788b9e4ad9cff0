"""How long a model takes, where that time goes, and what would win some of it."""

from collections.abc import Collection, Iterator, Sequence

from benchfw._reports import numbers
from benchfw._reports.answers.question import Answer, Question, listed
from benchfw._reports.axes import model_name, shared_and_varying, subject
from benchfw._reports.choices import (
    LEAST_SHARE,
    choices,
    coverages,
    full_name,
    is_overcounted,
    setting_name,
    share_of,
)
from benchfw._reports.comparisons import grouped
from benchfw._reports.culprits import between
from benchfw._reports.escape import plain
from benchfw._results.model import WHOLE, Breakdown, breakdowns
from benchfw._results.records import Phase, Record

_PHASES = {
    Phase.FORWARD: "the forward pass",
    Phase.BACKWARD: "the backward pass",
    Phase.OPTIMIZER: "the optimiser",
    None: "between ops",
}


def questions(records: Sequence[Record], least_effect: float) -> Iterator[Question]:
    """One for each model in `records`, which are one machine's."""
    wholes = [record for record in records if record.case.benchmark == WHOLE]
    models, shared = breakdowns(records), shared_and_varying(wholes)[0]
    for passes in grouped(wholes, model_name):
        answers: list[Answer] = []
        for alike in grouped(
            passes, lambda r: (r.case.family, r.case.config, r.case.mode, r.phase)
        ):
            revisions = [m for m in models if any(m.whole is whole for whole in alike)]
            model = revisions[-1] if revisions else None
            own = model.whole if model else alike[0]
            # Each precision of a decoding step has other bytes to read.
            shown = alike if own.phase is Phase.DECODE else [own]
            answers += (_time(whole, model, shared) for whole in shown)
            if model and model.ops:
                answers += [*_of_ops(model), *_help(model, least_effect), *_changes(revisions)]
        yield Question(plain(model_name(passes[0])), answers)


def _time(whole: Record, model: Breakdown | None, shared: Collection[str]) -> Answer:
    name, engine = subject(whole.case, shared, without=["engine"]), whole.case.engine
    what = "A pass" if whole.case.mode == "fwd" else "A pass with gradients"
    if whole.phase:
        what = "A decoding step" if whole.phase is Phase.DECODE else "The prefill"
    elif model and any(op.own.phase for op in model.ops):
        what = "A training step"
    if not whole.time:
        return Answer(name, f"{what} has no time on {engine} ({whole.status})", record=whole)
    headline = f"{what} takes {numbers.duration(whole.time.value)}"
    if not whole.time.assumed:
        headline += f" {numbers.margin(whole.time)}"
    said = []
    if whole.phase is Phase.DECODE and whole.workload.sol and whole.ceiling and whole.limit:
        size, least_us = whole.workload.sol, whole.workload.sol / whole.ceiling / 1e3
        said.append(
            f"Reading its {numbers.byte_size(size)} of weights and cache once would take "
            f"{numbers.duration(least_us)}, and no step can be quicker."
        )
    if model and not whole.phase and any(op.own.phase for op in model.ops):
        by_phase = {name: [o for o in model.ops if o.own.phase is p] for p, name in _PHASES.items()}
        parts = (
            f"{name} {numbers.duration(sum(op.us for op in ops))} ({share_of(ops)})"
            for name, ops in by_phase.items()
            if ops
        )
        said.append(f"Of that: {', '.join(parts)}.")
    return Answer(name, f"{headline} on {engine}", " ".join(said), record=whole)


def _of_ops(model: Breakdown) -> Iterator[Answer]:
    first, *tied = model.leaders
    buts = []
    if not model.whole.us:
        buts.append("The shares are those seen while the ops were captured.")
    elif model.explained < 1 - LEAST_SHARE:
        buts.append(f"The rows explain only {numbers.percent(model.explained)} of the pass.")
    elif is_overcounted(first):
        buts.append(
            f"Timed alone, the ops add up to {numbers.factor(1 / first.scale)}x the pass, so their "
            "shares are scaled down and no saving is estimated."
        )
    tie = f"That is a tie with {listed([*map(full_name, tied)])}." if tied else ""
    headline = f"{full_name(first)}, with {numbers.percent(first.share)} of the pass"
    yield Answer("Largest share", headline, tie, buts, first.own)
    most = max(model.ops, key=lambda op: op.to_win_us)
    if model.whole.us and most.to_win_us >= LEAST_SHARE * model.whole.us:
        above = f"{full_name(most)}, at {numbers.duration(most.to_win_us)} above its limit"
        total = numbers.duration(sum(op.to_win_us for op in model.ops))
        yield Answer("Most to win", above, f"All ops are {total} above theirs.", record=most.own)


def _help(model: Breakdown, least_effect: float) -> Iterator[Answer]:
    found = choices(model, least_effect)
    if not found or is_overcounted(found[0].op):
        return
    if not (saved := sum(choice.saving for choice in found)):
        names = [setting_name(each.setting, model) for each in coverages(model, least_effect)]
        yield Answer("What would help", plain(f"No op is surely faster on {' or '.join(names)}"))
        return
    op, name = found[0].op, setting_name(found[0].record.case, model)
    yield Answer(
        "What would help",
        f"The best choice for every op would save {numbers.percent(saved)} of the pass",
        plain(
            f"Most of all, {name} for {full_name(op)} saves {numbers.percent(found[0].saving)}. "
            "This estimate leaves out fusion, and moving data between frameworks or dtypes."
        ),
        record=found[0].record,
    )


def _changes(revisions: Sequence[Breakdown]) -> Iterator[Answer]:
    first, *later = revisions
    for each in later:
        about = plain(f"The ops from {first.whole.case.revision} to {each.whole.case.revision}")
        said = [plain(sentence) for sentence in between(first, each, {})]
        headline, *rest = said or ["No op that matters is new, gone or called more often."]
        yield Answer(about, headline.removesuffix("."), " ".join(rest))
