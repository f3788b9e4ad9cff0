"""Which of a model's ops made it slower from one saved run to the next."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from benchfw._reports import numbers
from benchfw._reports.choices import label, whereabouts
from benchfw._results.compare import Change, RunComparison
from benchfw._results.model import Breakdown, Op, breakdowns
from benchfw._results.records import Verdict

#: An op is named from this share of the old pass on.
_LEAST_SHARE = 0.02
_MOST_NAMED = 5


def culprits(comparison: RunComparison) -> Iterator[str]:
    """A sentence for each op that is surely slower, is called more often, or is new."""
    changes = {change.case.key: change for change in comparison.changes}
    before = breakdowns(comparison.old.records)
    for new in breakdowns(comparison.new.records):
        alike = [each for each in before if each.whole.case.mode == new.whole.case.mode]
        same = [each for each in alike if each.whole.case.key == new.whole.case.key]
        if len(candidates := same or alike) == 1:
            yield from between(candidates[0], new, changes)


def between(old: Breakdown, new: Breakdown, changes: Mapping[str, Change]) -> Iterator[str]:
    """`changes` are those of the ops that were measured for each of the two, by their keys."""
    if not (old.whole.us and new.whole.us):
        return
    earlier = {_name(op): op for op in old.ops}
    verdicts = (changes.get(new.whole.case.key), new.whole.comparison)
    is_slower = any(each and each.verdict is Verdict.SLOWER for each in verdicts)
    found = []
    for op in new.ops:
        was = earlier.pop(_name(op), None)
        lost = op.us - (was.us if was else 0)
        cause = _cause(op, was, changes.get(op.own.case.key), is_slower)
        if cause and lost > _LEAST_SHARE * old.whole.us:
            subject = f"{op.own.case.benchmark} ({whereabouts(op.own) or label(op)})"
            adds = f"adds {numbers.duration(lost)} to the pass"
            found.append((lost, f"{subject} {adds}: {cause}."))
    yield from (sentence for _, sentence in sorted(found, reverse=True)[:_MOST_NAMED])
    if earlier:
        took = numbers.duration(sum(op.us for op in earlier.values()))
        count = numbers.counted(len(earlier), "op")
        yield f"The model no longer calls {count}, which took {took}."


def _name(op: Op) -> str:
    """The same in every revision."""
    return replace(op.own.case, revision=None).key


def _cause(op: Op, was: Op | None, change: Change | None, pass_is_slower: bool) -> str | None:
    if was is None:
        return "it is new"
    both = (change, change.kernel) if change else ()
    slower = [c.ratio for c in both if c and c.verdict is Verdict.SLOWER]
    causes = [f"each call takes {numbers.factor(r.value)}x as long" for r in slower[:1] if r]
    now, then = op.own.pass_us, was.own.pass_us
    # With a larger share of a pass that is surely slower, it is surely slower too.
    if pass_is_slower and now and then and op.share > was.share and op.own.calls == was.own.calls:
        causes = [f"each call takes {numbers.factor(now / then)}x as long in the pass"]
    if (op.own.calls or 0) > (was.own.calls or 0):
        causes.append(f"it is called {op.own.calls:,} times, not {was.own.calls:,}")
    if change and not (causes or change.ratio) and op.share > 2 * was.share:
        return f"its share went from {numbers.percent(was.share)} to {numbers.percent(op.share)}"
    return ", and ".join(causes)
