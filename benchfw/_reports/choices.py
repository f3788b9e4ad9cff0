"""What would help a model: each op's best setting, and what that would save of the whole."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from benchfw._core.case import Case
from benchfw._reports.axes import axes_of, describe
from benchfw._reports.escape import plain
from benchfw._reports.numbers import first_few, percent
from benchfw._reports.ranking import Rules, Standing
from benchfw._results.flags import WORK_IN_DOUBT
from benchfw._results.model import OTHER_CODE, Breakdown, Op, setting_of
from benchfw._results.records import Check, Record, Verdict

_MOST_PLACES = 2
#: Less of a pass than this does not matter.
LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Choice:
    """An op on another setting, against its own."""

    op: Op
    record: Record
    standing: Standing

    @property
    def is_faster(self) -> bool:
        return self.standing.verdict is Verdict.FASTER

    @property
    def saving(self) -> float:
        """As a share of the pass. Only a difference that is real counts."""
        if not self.is_faster or is_overcounted(self.op):
            return 0
        return self.op.share * (1 - self.standing.ratio.value)


@dataclass(frozen=True)
class Coverage:
    """How one other setting does on all the ops."""

    setting: Case
    #: The share of the ops' own time that it ran and that passed the check.
    checked: float
    #: Its time over their own, on the ops that it ran.
    ratio: float | None


def is_overcounted(op: Op) -> bool:
    """In an older run, the ops' times alone may add up to more than their pass."""
    return op.scale < 1 - LEAST_SHARE


def share_of(ops: Sequence[Op]) -> str:
    return percent(sum(op.share for op in ops))


def _alternatives(op: Op, least_effect: float) -> list[Choice]:
    doubts = {*WORK_IN_DOUBT} - {*op.own.flags}
    trusted = (record for record in op.others if record.time and doubts.isdisjoint(record.flags))
    return [Choice(op, r, Rules(least_effect).standing(r, op.own)) for r in trusted]


def choices(model: Breakdown, least_effect: float) -> list[Choice]:
    """The fastest other setting of each op that has one, by falling saving."""
    found = [
        min(each, key=lambda choice: (not choice.is_faster, choice.standing.ratio.value))
        for op in model.timed
        if (each := _alternatives(op, least_effect))
    ]
    return sorted(found, key=lambda choice: -choice.saving)


def coverages(model: Breakdown, least_effect: float) -> list[Coverage]:
    ran: dict[Case, list[Choice]] = {
        setting_of(record.case): [] for op in model.ops for record in op.others
    }
    for op in model.timed:
        for choice in _alternatives(op, least_effect):
            ran[setting_of(choice.record.case)].append(choice)
    total = sum(op.share for op in model.ops if op.kind != OTHER_CODE) or 1
    found = []
    for setting, each in ran.items():
        checked = sum(choice.op.share for choice in each if choice.record.check is Check.PASSED)
        own = sum(choice.op.share for choice in each)
        theirs = sum(choice.op.share * choice.standing.ratio.value for choice in each)
        found.append(Coverage(setting, checked / total, theirs / own if own else None))
    return found


def setting_name(case: Case, model: Breakdown, axes_of_case: Case | None = None) -> str:
    """A setting, by the axes on which it is not the model's own, or on which another is not."""
    own, ours = axes_of(model.setting), axes_of(setting_of(case))
    theirs = axes_of(setting_of(axes_of_case or case))
    return describe({name: ours.get(name, "") for name in theirs if theirs[name] != own.get(name)})


def places(modules: Sequence[str]) -> str:
    return first_few(_patterns(modules), _MOST_PLACES)


def _patterns(modules: Sequence[str]) -> list[str]:
    """Modules that differ only in their numbers stand once, as `layers.*.mlp`."""
    alike: dict[str, list[str]] = {}
    for name in modules:
        alike.setdefault(re.sub(r"(?<![^.])\d+(?![^.])", "*", name), []).append(name)
    return [_pattern(each) for each in alike.values()]


def _pattern(names: Sequence[str]) -> str:
    parts = zip(*(name.split(".") for name in names), strict=True)
    return ".".join(each[0] if len(set(each)) == 1 else "*" for each in parts)


def label(op: Op, most: int = sys.maxsize) -> str:
    """What it is and, as far as `most` characters allow, where it is called: `linear in mlp.up`."""
    if op.kind == OTHER_CODE:
        return "between ops"
    kind = "rest of backward" if op.kind.startswith(OTHER_CODE) else op.kind
    kind = re.sub("_backward$", " backward", kind)
    if patterns := _patterns(op.own.modules):
        more = f" +{len(patterns) - 1}" if len(patterns) > 1 else ""
        names = patterns[0].split(".")
        for last in (names[-2:], names[-1:]):
            if last[0] != "*" and len(text := f"{kind} in {'.'.join(last)}{more}") <= most:
                return text
    return kind if len(kind) <= most else f"{kind[: most - 1]}…"


def full_name(op: Op) -> str:
    """Such as `linear in mlp.fc2 (linear_a599)`, which ends in the name that `--op` takes."""
    if op.kind == OTHER_CODE:
        return label(op)
    name = op.own.case.benchmark
    return plain(f"{label(op)} ({name})" if op.own.modules else name)


def whereabouts(record: Record) -> str:
    """An op's arguments and the modules that call it."""
    return " in ".join(filter(None, [record.arguments, places(record.modules)]))
