"""A run as a table, for a terminal or in Markdown."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from benchfw._reports import captions
from benchfw._reports.answers.of_run import questions
from benchfw._reports.answers.warnings import warnings
from benchfw._reports.axes import by_host, model_name
from benchfw._reports.comparisons import with_speed_if_ok
from benchfw._reports.text import best, checks, fastest, model
from benchfw._reports.text.document import Part, document
from benchfw._reports.text.section import Section
from benchfw._results.model import WHOLE, breakdowns
from benchfw._results.records import Record, Run


def table(run: Run, markdown: bool = False) -> str:
    about, least_effect = captions.about_run(run), run.info.least_effect
    if not run.records:
        return document([[*about, *captions.incomplete(run)] or ["No cases."]], markdown)
    if not all(record.timed for record in run.records):
        return checks.table(run, markdown)
    parts: list[Part] = []
    for candidates in by_host(record for record in run.records if record.is_candidate):
        parts += fastest.parts(candidates, markdown)
    records = [record for record in run.records if not record.is_candidate]
    models = breakdowns(records)
    # A language model's prefills and steps are one table, at whatever lengths.
    steps = [record for record in records if record.phase and record.case.benchmark == WHOLE]
    if steps:
        parts += Section(steps, markdown).parts([f"{model_name(steps[0])}, generating text"])
    for (_, family), alike in groupby(models, lambda m: (m.whole.case.mode, m.whole.case.family)):
        revisions = list(alike)
        wholes = [record for each in revisions for record in each.wholes]
        if not wholes[0].phase:
            trains = any(op.own.phase for op in revisions[0].ops)
            what = "a training step" if trains else "the whole pass"
            parts += Section(wholes, markdown).parts([f"{family}, {what}"])
        parts += model.parts(revisions[-1], least_effect, markdown)
    shown = {id(record) for each in models for record in each.records} | set(map(id, steps))
    hosts = by_host(record for record in records if id(record) not in shown)
    for own in hosts:
        if others := [record for record in own if not record.tuned]:
            parts += Section(others, markdown).parts(_titles(others), name_host=len(hosts) > 1)
        if tuned := [record for record in own if record.tuned]:
            parts += best.parts(tuned, least_effect, markdown)
    # Every kind of table opens with its caption.
    caption, *rest = parts
    assert isinstance(caption, list)
    run = replace(run, records=tuple(map(with_speed_if_ok, run.records)))
    return document([[*about, *caption], *rest], markdown, questions(run), warnings(run))


def _titles(records: Sequence[Record]) -> list[str]:
    """For passes that were timed without their ops, whose `benchmark` does not name them."""
    if any(record.case.benchmark != WHOLE for record in records):
        return []
    return list(dict.fromkeys(map(model_name, records)))
