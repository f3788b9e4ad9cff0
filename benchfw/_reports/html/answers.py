"""What the page opens with: the answers and warnings of the runs that it shows."""

from collections.abc import Iterator
from dataclasses import replace

from benchfw._reports.answers import of_run
from benchfw._reports.answers.question import Question
from benchfw._reports.answers.warnings import warnings as warnings_of
from benchfw._reports.charts.scene import Scene
from benchfw._results.records import Run

#: The answers to one question that show at first.
SHOWN = 10


def questions(scene: Scene) -> list[Question]:
    return [
        of_run.placed(question, name) if name else question
        for name, run in _shown(scene)
        for question in of_run.questions(run)
    ]


def warnings(scene: Scene) -> list[str]:
    return [
        f"In {name}: {warning}" if name else warning
        for name, run in _shown(scene)
        for warning in warnings_of(run)
    ]


def _shown(scene: Scene) -> Iterator[tuple[str, Run]]:
    """The last run, unnamed; then each earlier one, with the cases that no later one has."""
    *earlier, last = scene.runs
    yield "", last
    # Every model's pass has the same key, so its family tells them apart.
    seen = {(record.case.family, record.case.key) for record in last.records}
    for name, run in reversed(list(zip(scene.names, earlier, strict=False))):
        own = tuple(r for r in run.records if (r.case.family, r.case.key) not in seen)
        seen |= {(record.case.family, record.case.key) for record in own}
        yield name, replace(run, info=replace(run.info, planned=None), records=own)
