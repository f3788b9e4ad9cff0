"""What would help a model: each op's best setting, and what that would save of the whole."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from benchfw._core.case import Case
from benchfw._reports.axes import axes_of, describe
from benchfw._reports.numbers import first_few
from benchfw._reports.ranking import Ranking, Standing
from benchfw._results.model import OTHER_CODE, Breakdown, Op, setting_of
from benchfw._results.records import Check, Record, Verdict

#: A time with one of these flags may come from work that was not done.
_DOUBTFUL = {"above-ceiling", "constant-output", "view"}
_MOST_PLACES = 2


@dataclass(frozen=True)
class Choice:
    """An op's fastest other setting, against its own."""

    op: Op
    best: Standing

    @property
    def saving(self) -> float:
        """As a share of the pass. Only a difference that is real counts."""
        faster = self.best.verdict is Verdict.FASTER
        return self.op.share * (1 - self.best.ratio.value) if faster else 0


@dataclass(frozen=True)
class Coverage:
    """How one other setting does on all the ops."""

    setting: Case
    #: The share of the ops' own time that it ran and that passed the check.
    checked: float
    #: Its time over their own, on the ops that it ran.
    ratio: float | None


def _standings(op: Op, least_effect: float) -> list[Standing]:
    trusted = (r for r in op.others if r.time and not _DOUBTFUL & {*r.flags} - {*op.own.flags})
    return [Ranking([op.own, r], least_effect).standing(r, op.own) for r in trusted]


def choices(model: Breakdown, least_effect: float) -> list[Choice]:
    """For the ops that have another timed setting, by falling saving."""
    found = [
        Choice(op, min(each, key=lambda s: (s.verdict is not Verdict.FASTER, s.ratio.value)))
        for op in model.timed
        if (each := _standings(op, least_effect))
    ]
    return sorted(found, key=lambda choice: -choice.saving)


def coverages(model: Breakdown, least_effect: float) -> list[Coverage]:
    ran: dict[Case, list[tuple[Op, Standing]]] = {
        setting_of(record.case): [] for op in model.ops for record in op.others
    }
    for op in model.timed:
        for standing in _standings(op, least_effect):
            ran[setting_of(standing.record.case)].append((op, standing))
    total = sum(op.share for op in model.ops if op.kind != OTHER_CODE) or 1
    found = []
    for setting, pairs in ran.items():
        checked = sum(op.share for op, each in pairs if each.record.check is Check.PASSED)
        own = sum(op.share for op, _ in pairs)
        theirs = sum(op.share * each.ratio.value for op, each in pairs)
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


def whereabouts(record: Record) -> str:
    """An op's arguments and the modules that call it."""
    return " in ".join(filter(None, [record.arguments, places(record.modules)]))
