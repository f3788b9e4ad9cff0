"""A bisection's steps and its finding, as a table or as JSON."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from benchfw._core.case import Case, is_implied
from benchfw._reports import numbers
from benchfw._reports.answers.question import Answer, Question
from benchfw._reports.axes import axes_of, describe
from benchfw._reports.captions import ASSUMED_RATIO
from benchfw._reports.escape import plain
from benchfw._reports.text.document import document
from benchfw._reports.text.grid import Column, Grid
from benchfw._results import codec
from benchfw._results.bisection import Finding, Step
from benchfw._results.records import Estimate

OUTPUTS = ("table", "markdown", "json")
_DIGITS, _SUBJECT = 12, 40


def _ratio_keys(ratio: Estimate | None) -> dict[str, Any]:
    return {"ratio": ratio and ratio.value, "ratio_interval": ratio and [ratio.low, ratio.high]}


def step_line(step: Step) -> str:
    keys = {"tested": step.commit, "against": step.against, "mark": step.mark}
    return codec.dumps(keys | _ratio_keys(step.ratio) | {"reason": step.reason})


def progress(step: Step) -> str:
    ratio = f", {numbers.factor(step.ratio.value)}x" if step.ratio else ""
    return f"{step.commit[:_DIGITS]} is {step.mark}{ratio}"


def render(case: Case | None, steps: Sequence[Step], finding: Finding, output: str) -> str:
    """JSON has the finding alone, since its steps are printed as they are made."""
    if output == "json":
        keys = {"commit": finding.commit, "outcome": finding.outcome, "summary": finding.sentence}
        keys |= {"desc": case.desc if case else None}
        return codec.dumps(keys | {"candidates": finding.candidates} | _ratio_keys(finding.ratio))
    ratios = [step.ratio for step in steps]
    columns = [
        Column("commit", [step.commit[:_DIGITS] for step in steps]),
        Column("against", [step.against[:_DIGITS] for step in steps]),
        Column("ratio", [f"{numbers.factor(r.value)}x" if r else "" for r in ratios], True),
        Column("interval", [numbers.span(r) if r else "" for r in ratios], True),
        Column("is", [step.mark for step in steps]),
        Column("subject", [plain(step.subject)[:_SUBJECT] for step in steps]),
    ]
    axes = axes_of(replace(case, revision=None)) if case else {}
    axes = {name: value for name, value in axes.items() if not is_implied(name, value)}
    skipped = dict.fromkeys(
        f"{step.commit[:_DIGITS]}: {step.reason}" for step in steps if step.mark == "skipped"
    )
    grids = [Grid(columns, [], title=describe(axes))] if steps else []
    assumed = [ASSUMED_RATIO] if any(ratio and ratio.assumed for ratio in ratios) else []
    question = Question("Bisection", [Answer("", finding.sentence.removesuffix("."))])
    return document([*grids, [*skipped]], output == "markdown", [question], assumed)
