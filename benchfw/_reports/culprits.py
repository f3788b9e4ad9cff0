"""Which of a model's ops made it slower from one saved run to the next."""

from collections.abc import Iterator

from benchfw._reports import numbers
from benchfw._reports.choices import whereabouts
from benchfw._results.compare import Change, Fate, RunComparison
from benchfw._results.model import Breakdown, Op, breakdowns
from benchfw._results.records import Verdict

#: An op is named from this share of the old pass on.
_LEAST_SHARE = 0.02
_MOST_NAMED = 5


def culprits(comparison: RunComparison) -> Iterator[str]:
    """A sentence for each op that is surely slower, is called more often, or is new."""
    changes = {change.case.key: change for change in comparison.changes}
    before = {each.whole.case.mode: each for each in breakdowns(comparison.old.records)}
    for new in breakdowns(comparison.new.records):
        old = before.get(new.whole.case.mode)
        if not (old and old.whole.us and new.whole.us):
            continue
        earlier = {op.own.case.key: op for op in old.ops}
        found = []
        for op in new.ops:
            was = earlier.get(op.own.case.key)
            lost = _us(op, new) - (_us(was, old) if was else 0)
            cause = _cause(op, was, changes[op.own.case.key])
            if cause and lost > _LEAST_SHARE * old.whole.us:
                subject = f"{op.own.case.benchmark} ({whereabouts(op.own)})"
                adds = f"adds {numbers.duration(lost)} to the pass"
                found.append((lost, f"{subject} {adds}: {cause}."))
        yield from (sentence for _, sentence in sorted(found, reverse=True)[:_MOST_NAMED])
        if gone := [op for key, op in earlier.items() if changes[key].fate is Fate.REMOVED]:
            took = numbers.duration(sum(_us(op, old) for op in gone))
            count = numbers.counted(len(gone), "op")
            yield f"The model no longer calls {count}, which took {took}."


def _us(op: Op, model: Breakdown) -> float:
    return op.us or op.share * (model.whole.us or 0)


def _cause(op: Op, was: Op | None, change: Change) -> str | None:
    if was is None:
        return "it is new"
    slower = [c.ratio for c in (change, change.kernel) if c and c.verdict is Verdict.SLOWER]
    causes = [f"each call takes {numbers.factor(r.value)}x as long" for r in slower[:1] if r]
    if (op.own.calls or 0) > (was.own.calls or 0):
        causes.append(f"it is called {op.own.calls:,} times, not {was.own.calls:,}")
    if not (causes or change.ratio) and op.share > 2 * was.share:
        return f"its share went from {numbers.percent(was.share)} to {numbers.percent(op.share)}"
    return ", and ".join(causes)
