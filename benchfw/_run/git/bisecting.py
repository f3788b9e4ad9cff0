"""A run of `benchfw bisect`: each step is a paired comparison of two revisions."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from benchfw._core.case import WORKING_TREE, Case
from benchfw._core.errors import UsageError
from benchfw._plan.flags import Flags
from benchfw._plan.grouping import Group, count_comparisons, plan
from benchfw._reports import numbers
from benchfw._results.bisection import Finding, Loss, Mark, Outcome, Step, narrow
from benchfw._results.kinds import (
    LOOP,
    REUSED,
    TimeKind,
    counterpart,
    deciding_kind,
    without_page_faults,
)
from benchfw._results.records import Estimate, Record, Status, Verdict
from benchfw._results.stopping import StoppingRule
from benchfw._results.titles import title
from benchfw._run.driver import Driver
from benchfw._run.git.building import BuildFailed
from benchfw._run.measuring import Measurer

Until = Callable[[Estimate], bool]
#: How often the search goes on after fresh measurements have overturned a step.
_MOST_CORRECTIONS = 2


def _short(commit: str) -> str:
    return commit[:12]


def _loss(record: Record, kind: TimeKind) -> Estimate | None:
    """Its ratio in that kind of time, if it is surely slower."""
    found = record.by(counterpart(kind, record.case)).comparison
    return found.ratio if found and found.verdict is Verdict.SLOWER else None


def _times(ratio: Estimate) -> str:
    return f"{numbers.factor(ratio.value)}x{numbers.bracketed(ratio)}"


class Bisector(Driver):
    """Finds the first commit in which one case is slower, or wrong."""

    def __init__(self, good: str, bad: str, flags: Flags, report: Callable[[Step], None]) -> None:
        if good == bad:
            raise UsageError(f"the good and the bad revision are both {good}")
        if good == WORKING_TREE:
            raise UsageError("the working tree is the newest revision, so only BAD can be `.`")
        super().__init__({**flags, "git": [good, bad]})
        assert self.revisions is not None
        self._revisions, self._report = self.revisions, report
        self._repository = self.revisions.repository
        ends = [self._repository.commit("HEAD" if n == WORKING_TREE else n) for n in (good, bad)]
        #: The revisions to search, from the good one to the bad one.
        self._line = self._repository.line(*ends)
        if bad == WORKING_TREE:
            self._line.append(WORKING_TREE)
        self._names, self._measurer = (good, bad), Measurer(self.host)
        #: The case that is followed, once it has been chosen.
        self.case: Case | None = None
        #: The kind of time in which it is slower.
        self._kind = LOOP

    def bisect(self) -> Finding:
        try:
            self.catalogue.require_loadable()
            return self._bisect()
        finally:
            self.close()

    def _bisect(self) -> Finding:
        groups, own = self._plan(), self.settings
        rule = StoppingRule(
            own.budget, own.least_effect, count_comparisons(groups), own.least_effect
        )
        pairs = [self._measurer.measure(group, rule) for group in groups]
        usable = [new for old, new in pairs if old.time]
        if wrong := next((new for new in usable if new.status is Status.MISMATCH), None):
            self.case = wrong.case
            self._report_step(self._line[-1], self._line[0], Mark.BAD, reason=wrong.reason)
            return self._descend(self._line, self._first_wrong)
        if not (timed := [new for new in usable if new.time]):
            failed = next(record for pair in pairs for record in pair if not record.time)
            raise UsageError(f"{title(failed.case)} has no time: {failed.reason}")
        kind = deciding_kind(timed[0].case, lambda kind: any(_loss(new, kind) for new in timed))
        if slower := [(loss.value, new) for new in timed if (loss := _loss(new, kind))]:
            worst = max(slower, key=lambda pair: pair[0])[1]
            return self._follow(worst, counterpart(kind, worst.case))
        ratios = (new.comparison.ratio for new in timed if new.comparison and new.comparison.ratio)
        most, (good, bad) = max(ratios, key=lambda ratio: ratio.value), self._names
        at = "at most " if len(timed) > 1 else ""
        sentence = f"{bad} is not surely slower than {good}: it takes {at}{_times(most)} as long."
        return Finding(Outcome.NO_LOSS, sentence, ratio=most)

    def _follow(self, record: Record, kind: TimeKind) -> Finding:
        self.case, known = record.case, _loss(record, kind)
        # Each step then measures only that kind of time.
        if kind is REUSED and kind in record.others:
            self.case = without_page_faults(record.case)
            self.request = self.request.along(allocator=[self.case.allocator])
        elif kind in record.others:
            self._kind = kind
        if known and Loss.is_precise(known):
            self._report_step(self._line[-1], self._line[0], Mark.BAD, known)
        return self._descend(self._line, self._first_slow, known)

    def _descend(
        self,
        line: Sequence[str],
        search: Callable[[Sequence[str], Estimate | None], Finding],
        known: Estimate | None = None,
    ) -> Finding:
        """Search `line`. A merge is blamed only if no commit on the merged branch is."""
        found = search(line, known)
        if found.commit:
            parent = line[line.index(found.commit) - 1]
            if len(branch := self._repository.merged_line(found.commit, parent)) > 1:
                inner = self._descend(branch, search)
                return inner if inner.commit else found
        return found

    def _pair(self, old: str, new: str, until: Until | None) -> tuple[Record | None, str | None]:
        """The newer one's record, and why it has no time if so. Without `until`, it only checks."""
        assert self.case is not None
        try:
            for name in (old, new):
                self.catalogue.trees[name, self.case.env] = self._revisions.tree(
                    name, self.case.env
                )
        except BuildFailed as failure:
            return None, " ".join(str(failure).split("\n")[:: max(str(failure).count("\n"), 1)])
        request = replace(self.request, baseline=("revision", old)).along(revision=[old, new])
        key = replace(self.case, revision=old).key
        group: Group = next(g for g in plan(self.catalogue, request) if g.tasks[0].case.key == key)
        budget = self.settings.budget if until else 0
        rule = StoppingRule(budget, self.settings.least_effect, until=until, kind=self._kind)
        before, record = self._measurer.measure(group, rule)
        return (record, record.reason) if before.time else (None, before.reason)

    def _report_step(
        self,
        new: str,
        old: str,
        mark: Mark,
        ratio: Estimate | None = None,
        reason: str | None = None,
    ) -> Step:
        self._report(step := Step(new, self._repository.subject(new), old, mark, ratio, reason))
        return step

    def _checked(self, old: str, new: str) -> Step:
        record, reason = self._pair(old, new, None)
        marks = {Status.OK: Mark.GOOD, Status.MISMATCH: Mark.BAD}
        mark = marks.get(record.status, Mark.SKIPPED) if record else Mark.SKIPPED
        if record and mark is Mark.GOOD and not record.checked_against:
            mark, reason = Mark.SKIPPED, "; ".join(record.notes) or "nothing checked its result"
        return self._report_step(new, old, mark, reason=reason)

    def _timed(self, old: str, new: str, until: Until, mark: Callable[[Estimate], Mark]) -> Step:
        record, reason = self._pair(old, new, until)
        ratio = record.comparison.by(self._kind).ratio if record and record.comparison else None
        return self._report_step(new, old, mark(ratio) if ratio else Mark.SKIPPED, ratio, reason)

    def _first_wrong(self, line: Sequence[str], _: Estimate | None) -> Finding:
        if line is not self._line and self._checked(line[0], line[-1]).mark is not Mark.BAD:
            return Finding(Outcome.NO_LOSS, "")
        marks = {0: Mark.GOOD, len(line) - 1: Mark.BAD}
        good, bad = narrow(marks, lambda place: self._checked(line[0], line[place]).mark)
        if bad - good > 1:
            return self._among_skipped(line[good + 1 : bad + 1], "wrong")
        step = self._checked(line[0], line[bad])
        if step.mark is Mark.BAD and (
            not good or self._checked(line[0], line[good]).mark is Mark.GOOD
        ):
            sentence = f"The first wrong commit is {self._name(line[bad])}: {step.reason}"
            return self._blame(Outcome.WRONG, sentence, line[bad])
        sentence = "The result is wrong only at times, so no commit could be confirmed."
        return Finding(Outcome.UNCONFIRMED, sentence)

    def _first_slow(self, line: Sequence[str], known: Estimate | None) -> Finding:
        least = 1 + self.settings.least_effect

        def sure(ratio: Estimate) -> Mark:
            return Mark.BAD if ratio.low > 1 and ratio.value >= least else Mark.GOOD

        if known is None or not Loss.is_precise(known):
            step = self._timed(
                line[0], line[-1], lambda r: r.high < least or Loss.is_precise(r), sure
            )
            if step.mark is not Mark.BAD or step.ratio is None:
                return Finding(
                    Outcome.UNCONFIRMED, "A second measurement did not confirm the loss."
                )
            known = step.ratio
        loss, marks = Loss(known), {0: Mark.GOOD, len(line) - 1: Mark.BAD}

        def judge(place: int) -> Mark:
            return self._timed(line[0], line[place], loss.is_clear, loss.mark).mark

        for _ in range(_MOST_CORRECTIONS + 1):
            good, bad = narrow(marks, judge)
            ratio = self._timed(line[good], line[bad], loss.is_apportioned, sure).ratio
            if ratio and loss.is_explained_by(ratio):
                if bad - good > 1:
                    return replace(
                        self._among_skipped(line[good + 1 : bad + 1], "slow"), ratio=ratio
                    )
                return self._slow(line[bad], ratio, loss)
            again = {place: judge(place) for place in (good, bad) if 0 < place < len(line) - 1}
            if again.items() <= marks.items():
                break
            marks |= again
        return self._spread(line[good + 1 : bad + 1], ratio, loss)

    def _name(self, commit: str) -> str:
        return f"{_short(commit)} ({self._repository.subject(commit)})"

    def _blame(self, outcome: Outcome, sentence: str, commit: str) -> Finding:
        return Finding(outcome, sentence, None if commit == WORKING_TREE else commit)

    def _slow(self, commit: str, ratio: Estimate, loss: Loss) -> Finding:
        sentence = (
            f"The first slow commit is {self._name(commit)}: it takes {_times(ratio)} as long as "
            "its parent."
        )
        if ratio.high < loss.whole.low:
            sentence += f" The rest of the loss of {_times(loss.whole)} is in other commits."
        return replace(self._blame(Outcome.SLOWER, sentence, commit), ratio=ratio)

    def _among_skipped(self, commits: Sequence[str], kind: str) -> Finding:
        sentence = (
            f"The first {kind} commit is one of {len(commits)}, since all but the last of them do "
            f"not build or run: {', '.join(map(self._name, commits))}."
        )
        return Finding(Outcome.HIDDEN, sentence, candidates=tuple(commits))

    def _spread(self, commits: Sequence[str], ratio: Estimate | None, loss: Loss) -> Finding:
        if ratio is None:
            return Finding(Outcome.UNCONFIRMED, "The last pair of commits failed when run again.")
        if ratio.high >= loss.whole.value:
            sentence = (
                f"The machine is too noisy to confirm {self._name(commits[-1])}, which measured "
                f"{_times(ratio)} over its parent; raise --budget."
            )
            return Finding(Outcome.UNCONFIRMED, sentence, candidates=tuple(commits), ratio=ratio)
        middle, (good, bad) = _short(commits[-1]), self._names
        sentence = (
            f"The loss of {_times(loss.whole)} is spread over several commits. Half of it is "
            f"reached at {self._name(commits[-1])}, whose own step is {_times(ratio)}. To look "
            f"further, bisect from {good} to {middle}^, and from {middle} to {bad}."
        )
        return Finding(Outcome.SPREAD, sentence, candidates=tuple(commits), ratio=ratio)
