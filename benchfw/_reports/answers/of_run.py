"""All the questions that a run answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchfw._reports.answers import compared, models, races, searches
from benchfw._reports.answers.question import Question
from benchfw._reports.axes import by_host, host_name
from benchfw._results.records import Record, Run


def questions(run: Run) -> list[Question]:
    """Those that it asked come first, the main one ahead. Machines are never pooled."""
    found = list(searches.of_why(run))
    hosts = by_host(run.records)
    for number, records in enumerate(hosts, 1):
        own = _of_host(records, run.info.least_effect)
        host = f"host {host_name(records) or number}"
        found += [placed(question, host) for question in own] if len(hosts) > 1 else own
    return sorted((each for each in found if each.answers), key=lambda each: each.is_supporting)


def placed(question: Question, place: str) -> Question:
    """With the machine or the run that it is of."""
    answers = question.answers
    if len(answers) == 1 and not question.is_supporting:  # In text, it has no title.
        answers = [replace(answers[0], subject=f"{answers[0].subject} ({place})")]
    return replace(question, title=f"{question.title} ({place})", answers=answers)


def _of_host(records: Sequence[Record], least_effect: float) -> Iterator[Question]:
    yield from searches.of_fastest(records)
    records = [record for record in records if not record.is_candidate]
    if tuned := [record for record in records if record.tuned]:
        yield from races.questions(tuned, least_effect)
    plain = [record for record in records if not record.tuned]
    # A model's ops count by their calls, so they have no mean; its whole pass is compared.
    yield from compared.questions([record for record in plain if not record.calls], least_effect)
    yield from models.questions(plain, least_effect)
