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
    baseline = baseline_name(best, records) or "its baseline"
    times = [("It", "But", best)]
    if best.kernel or ratio_of(best.as_kernel()) not in (None, ratio_of(best)):
        without = wording.by_kernels([best])
        times.append((f"{without}, it", f"{without},", best.as_kernel()))
    said = [f"{start} takes {_time(record, baseline)}." for start, _, record in times]
    buts = [
        f"{start} {baseline} is faster."
        for _, start, record in times
        if record.comparison and record.comparison.verdict is Verdict.SLOWER
    ]
    if losers := [record for record in race if record is not best and record.over_best]:
        second = min(losers, key=lambda record: record.over_best or 0)
        ratio_in_race = numbers.factor(second.over_best or 0)
        said.append(f"In the race, {_value(second)} took {ratio_in_race}x the time of the winner.")
    return Answer(about, headline, " ".join(said), buts[:1], best)


def _time(record: Record, baseline: str) -> str:
    time = numbers.duration(record.us or 0)
    if not (record.comparison and record.comparison.verdict and (ratio := ratio_of(record))):
        return time
    times = f"{numbers.factor(ratio.value)}x the time of {baseline}{numbers.bracketed(ratio)}"
    return f"{time}, {times}{_HOW_SURELY.get(record.comparison.verdict, '')}"
