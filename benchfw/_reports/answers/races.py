"""Which value won each race of `--best`."""

from collections.abc import Iterator, Sequence

from benchfw._reports import captions, numbers
from benchfw._reports.answers import compared, wording
from benchfw._reports.answers.question import Answer, Question, listed
from benchfw._reports.axes import axes_of, phrase, shared_and_varying, subject
from benchfw._reports.comparisons import baseline_name, compared_axis, races, ratio_of
from benchfw._reports.escape import plain
from benchfw._results.records import Record, Verdict

_HOW_SURELY = {
    Verdict.SAME: ", which is as fast",
    Verdict.UNCLEAR: ", which is too noisy to call a difference",
}


def questions(records: Sequence[Record], least_effect: float) -> Iterator[Question]:
    """`records` are one machine's. Losers stopped early, so their times are not ranked again."""
    tuned, found = records[0].tuned, races(records)
    shared, _ = shared_and_varying(record for race in found for record in race)
    answers = [
        _answer(subject(race[0].case, shared, without=tuned), race, records, least_effect)
        for race in found
    ]
    if len(found) > 1:
        timed_afresh = [r for r in records if r.best is not False and compared_axis(r) not in tuned]
        overall = compared.questions(timed_afresh, least_effect, tuned)
        yield from (question for question in overall if not question.is_supporting)
    yield Question(plain(f"Best {' and '.join(tuned)}"), answers, captions.revision_lines(records))


def _value(record: Record) -> str:
    axes = axes_of(record.case)
    return plain(" ".join(phrase(name, axes[name]) for name in record.tuned if name in axes))


def _answer(
    about: str, race: Sequence[Record], records: Sequence[Record], least_effect: float
) -> Answer:
    best = next((record for record in race if record.best and record.us), None)
    if best is None:
        return Answer(about, "No value gave a result to choose")
    name = _value(best)
    headline = f"{name}{wording.caveat([best])} won"
    if good := [_value(record) for record in race if record.is_as_good(least_effect)]:
        headline += f", and {listed(good)} {'is' if len(good) == 1 else 'are'} as good"
    said, buts = f"It takes {numbers.duration(best.us or 0)}", []
    if best.comparison and (ratio := ratio_of(best)):
        baseline, verdict = baseline_name(best, records) or "its baseline", best.comparison.verdict
        said += f", {numbers.factor(ratio.value)}x the time of {baseline}{numbers.bracketed(ratio)}"
        said += _HOW_SURELY.get(verdict, "") if verdict else ""
        if verdict is Verdict.SLOWER:
            buts.append(f"But {baseline} is faster.")
    said += "."
    if losers := [record for record in race if record is not best and record.over_best]:
        second = min(losers, key=lambda record: record.over_best or 0)
        ratio_in_race = numbers.factor(second.over_best or 0)
        said += f" In the race, {_value(second)} took {ratio_in_race}x the time of the winner."
    return Answer(about, headline, said, buts, best)
