"""Which engine, rival, revision or setting is fastest: overall, and case by case."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from benchfw._core.case import WORKING_TREE
from benchfw._reports import captions
from benchfw._reports.answers import wording
from benchfw._reports.answers.question import Answer, Question, listed, sentences
from benchfw._reports.axes import axes_of, parameters_of, phrase, shared_and_varying, subject
from benchfw._reports.comparisons import (
    compared_axis,
    compared_value,
    grouped,
    groups,
    has_kernels,
    is_baseline,
)
from benchfw._reports.escape import plain
from benchfw._reports.numbers import counted
from benchfw._reports.ranking import Ranking, Rules, rules_for
from benchfw._results.compare import DRIFT
from benchfw._results.records import Record, Verdict

#: With the parameters, these say what is computed. Every other axis is a choice of how.
_WORK = ("benchmark", "mode", "cache")


def questions(
    records: Sequence[Record], least_effect: float, tuned: Collection[str] = ()
) -> Iterator[Question]:
    """`records` are one machine's. On the `tuned` axes, each has the value that won its race."""
    rules = rules_for(records, least_effect)
    shared = {*shared_and_varying(records)[0], *tuned}
    for alike in grouped(groups(records), _baseline_of):
        rows, axis = [record for group in alike for record in group], compared_axis(alike[0][0])
        compared = {name for group in alike for name in _varying(group)} - {*tuned}
        # Rivals may name their parameters differently, which makes those no choice.
        compared -= {name for row in rows for name in parameters_of(row.case)} - {axis}
        chosen = compared | (_choices(rows) - {*tuned})
        if chosen != compared:
            yield from _Contest(rows, chosen, tuned, shared, rules).of_every_setting()
        if axis and compared:
            contest = _Contest(rows, compared, tuned, shared, rules)
            yield from contest.along(axis, is_overall=chosen == compared)


def _baseline_of(group: Sequence[Record]) -> tuple[str | None, str]:
    return compared_axis(group[0]), compared_value(group[0])


def _varying(records: Sequence[Record]) -> list[str]:
    return shared_and_varying(records)[1]


def _choices(records: Sequence[Record]) -> set[str]:
    """The axes on which rows that do the same work differ."""

    def work(record: Record) -> tuple[str, ...]:
        axes = axes_of(record.case)
        return tuple(axes[name] for name in (*_WORK, *parameters_of(record.case)))

    return {name for alike in grouped(records, work) for name in _varying(alike)}


def _name(record: Record, axes: Collection[str]) -> str:
    """Such as `jax/bfloat16`, or `x + 1 on jax`."""
    values = {name: value for name, value in axes_of(record.case).items() if name in axes}
    if (revision := values.get("revision")) == WORKING_TREE:
        revision = "the working tree"
    benchmark = values.pop("benchmark", "")
    words = (revision if name == "revision" else phrase(name, v) for name, v in values.items())
    return plain(" on ".join(filter(None, [benchmark, "/".join(filter(None, words))]))) or "default"


class _Contest:
    """Rows that are named by their values on `axes`; those that differ only there are one case."""

    def __init__(
        self,
        records: Sequence[Record],
        axes: Collection[str],
        tuned: Collection[str],
        shared: Collection[str],
        rules: Rules,
    ) -> None:
        self._records, self._axes, self._rules = records, axes, rules
        self._shared, self._tuned = shared, tuned
        baselines = {r.case.key: r for r in records if is_baseline(r)}

        def case_of(record: Record) -> object:
            own = record.comparison and baselines.get(record.comparison.baseline)
            return (own or record).case.apart_from({*axes, *tuned})

        self._cases = [{_name(r, axes): r for r in each} for each in grouped(records, case_of)]
        self._is_of_revisions = {*axes} == {"revision"}

    def of_every_setting(self) -> Iterator[Question]:
        ranking = Ranking(self._cases, self._rules)
        if len(ranking.timed) < 2 or not ranking.common:
            return
        answer, notes = self._answer(ranking, only_leaders=True), []
        if any(record.comparison for record in self._records):
            notes.append(f"Unlike the table's, these ratios are all against {ranking.reference}.")
        notes.append(f"Settings that were not timed in turns allow for {DRIFT:.0%} drift.")
        answer = replace(answer, subject="Overall", text=sentences(answer.text, *notes))
        yield Question("Fastest setting", [answer])

    def along(self, axis: str, is_overall: bool) -> Iterator[Question]:
        if axis == "benchmark" and all(r.case.family == "expr" for r in self._records):
            axis = "expression"
        title = "Change between revisions" if self._is_of_revisions else f"Fastest {axis}"
        notes = captions.revision_lines(self._records)
        cases = [c for c in self._cases if len(c) > 1 and any(r.time for r in c.values())]
        ranking = Ranking(cases, self._rules)
        each = list(map(self._answer, ranking.by_case))
        if len(cases) < 2 or not ranking.common:
            yield Question(title, each, notes)
            return
        overall = replace(self._answer(ranking), subject="Overall" if is_overall else f"By {axis}")
        yield Question(title, [overall], notes)
        yield Question(f"{title}, case by case", each, is_supporting=True, repeats_table=True)

    def _subject(self, case: Mapping[str, Record]) -> str:
        first = next(iter(case.values()))
        without = {*self._axes, *self._tuned}
        if len(self._cases) > 1:  # What they all have would only be said again.
            without |= {*parameters_of(first.case)} & {*self._shared}
        return subject(first.case, self._shared, without)

    def _headline(self, ranking: Ranking) -> str:
        if len(ranking.timed) == 1:
            return f"Only {ranking.best} has a time"
        return (wording.last_against_first if self._is_of_revisions else wording.fastest)(ranking)

    def _ratios(self, ranking: Ranking, only_leaders: bool) -> str:
        """The one that the headline is about comes first."""
        names = ranking.timed[::-1] if self._is_of_revisions else ranking.names
        beyond_runner_up = ranking.that_are(Verdict.SLOWER)[1:] if only_leaders else []
        return wording.ratios(ranking, [name for name in names if name not in beyond_runner_up])

    def _answer(self, ranking: Ranking, only_leaders: bool = False) -> Answer:
        """The ranking must have a common case."""
        cases = ranking.cases
        ratios = self._ratios(ranking, only_leaders)
        if len(cases) > 1:
            said = [ratios and f"{ratios}, {_over(ranking)}.", self._tally(ranking)]
            buts = list(self._exceptions(ranking))
        else:
            said, buts = [ratios and f"{ratios}."], []
        if ranking.left_out:
            statuses = {name: r.status for case in cases for name, r in case.items()}
            untimed = listed([f"{name} ({statuses[name]})" for name in ranking.left_out])
            buts.append(f"No time for {untimed}.")
        if alone := self._of_kernels(cases):
            without = wording.by_kernels(record for case in cases for record in case.values())
            headline, theirs = self._headline(alone), self._ratios(alone, only_leaders)
            if ranking.contradicts(alone):
                buts.append(f"{without}, the ranking changes: {headline}. {theirs}.")
            elif headline != self._headline(ranking):
                buts.append(f"{without}: {headline}. {theirs}.")
            else:
                said.append(f"{without}, {theirs}.")
        record = cases[0][ranking.best] if len(cases) == 1 else None
        return Answer(
            self._subject(cases[0]), self._headline(ranking), sentences(*said), buts, record
        )

    def _of_kernels(self, cases: Sequence[Mapping[str, Record]]) -> Ranking | None:
        """The same cases by their kernels' times, if any of those was measured apart."""
        if not any(has_kernels(case.values()) for case in cases):
            return None
        kernels = [
            {name: r.as_kernel() for name, r in case.items()}
            if has_kernels(case.values())
            else case
            for case in cases
        ]
        ranking = Ranking(kernels, self._rules)
        return ranking if len(ranking.timed) > 1 and ranking.common else None

    def _tally(self, ranking: Ranking) -> str:
        if len(ranking.timed) < 2:
            return ""
        if self._is_of_revisions:
            last, first = ranking.timed[-1], ranking.reference
            cases = (case for case in ranking.by_case if {first, last} <= {*case.timed})
            verdicts = Counter(case.standing(last, first).verdict for case in cases)
            words = {Verdict.SAME: "as fast", Verdict.UNCLEAR: "too noisy to judge"}
            counts = [f"{words.get(v, v)} in {count:,}" for v, count in verdicts.most_common()]
            return f"Case by case, {last} is {listed(counts)}."
        wins = Counter(filter(None, (case.sure_winner for case in ranking.by_case)))
        if not wins:
            return "No single case has a sure winner."
        counts = [f"{name} in {count:,}" for name, count in wins.most_common()]
        rest = len(ranking.cases) - wins.total()
        undecided = f"; {rest:,} {'has' if rest == 1 else 'have'} none" if rest else ""
        return f"Case by case, the sure winner is {listed(counts)}{undecided}."

    def _exceptions(self, ranking: Ranking) -> Iterator[str]:
        """The cases that go against the headline, of which a mean says nothing."""
        name = ranking.best
        if self._is_of_revisions:
            name = ranking.timed[-1]
            if ranking.standing(name, ranking.reference).verdict is Verdict.SLOWER:
                return
        for alike in grouped(ranking.ahead_of(name), lambda each: each[0]):
            other, case = alike[0]
            where = f"on {self._subject(case.common[0])}"
            if len(alike) > 1:
                where = f"in {counted(len(alike), 'case')}, most of all {where}"
            ratios = wording.ratios(case, [other, name])
            yield f"But {other} is faster than {name} {where}: {ratios}."


def _over(ranking: Ranking) -> str:
    cases = wording.cases_of(ranking)
    return f"as a geometric mean over {cases}" if len(ranking.common) > 1 else f"in {cases}"
