"""What `--fastest` and `--why` have found."""

from collections.abc import Iterator, Sequence

from benchfw._reports import why
from benchfw._reports.answers.question import Answer, Question, sentences
from benchfw._reports.escape import plain
from benchfw._reports.fastest import Outcome, outcomes, relative_time, way
from benchfw._reports.numbers import decibels, factor
from benchfw._results.records import Record, Run


def of_fastest(records: Sequence[Record]) -> Iterator[Question]:
    """`records` are one machine's."""
    for outcome in outcomes(records):
        yield Question(outcome.subject, list(_ways(outcome)))
        lines = [
            Answer("", f"The key lines for {way(record.case)}", code=record.code)
            for record in outcome.afresh
            if record.code
        ]
        yield Question(f"How to run {outcome.subject}", lines, is_supporting=True)


def _ways(outcome: Outcome) -> Iterator[Answer]:
    best, exact = outcome.best, outcome.best_exact
    if best is None or exact is None:
        cause = "the race was not finished" if outcome.baseline.time else "the baseline has no time"
        yield Answer(outcome.subject, f"No winner: {cause}")
        return
    yield Answer("Fastest with the same results", outcome.about(exact), record=exact)
    within = f"Fastest within {outcome.min_snr:g} dB"
    if best is exact:
        yield Answer(within, "the same")
    else:
        notes = best.notes if best.case.is_lossy else ()
        buts = [f"Note: {plain(note).removesuffix('.')}." for note in notes]
        yield Answer(within, outcome.about(best), buts=buts, record=best)
    first = outcome.timed[0]
    if outcome.loses_too_much(first) and first is not exact:
        about = (
            f"{way(first.case)}, about {factor(relative_time(first))}x the time of "
            f"{way(outcome.baseline.case)}, at {decibels(first.snr_db or 0)}"
        )
        yield Answer("Faster, but it loses too much", about, record=first)


def of_why(run: Run) -> Iterator[Question]:
    findings = why.findings(run)
    yield Question("Why it is slow", [_cause(finding) for finding in findings])
    for finding in findings:
        answers = [
            Answer(f"Remedy {i}, {gain.name}", gain.headline, gain.details, code=gain.record.code)
            for i, gain in enumerate(finding.gains, 1)
        ]
        answers += [Answer(heading, text) for heading, text in finding.the_rest()]
        notes = [why.NAMES] if finding.gains else []
        yield Question(f"Remedies for {finding.subject}", answers, notes, is_supporting=True)


def _cause(finding: why.Finding) -> Answer:
    remedy = "No remedy that was tried is surely faster." if finding.trials else ""
    if finding.gains:
        remedy = f"Best remedy: {finding.gains[0].headline}. {finding.gains[0].details}"
    text = plain(sentences(*finding.details(), remedy))
    return Answer(f"Why {finding.subject}", finding.headline, text, record=finding.record)
