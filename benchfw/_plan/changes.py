"""`--why`: what a remedy is, and the task that tries one. `remedies.py` declares them."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchfw._core.case import IN_EVERY_CALL
from benchfw._core.precisions import USUAL_MIN_SNR
from benchfw._core.specs import TensorType
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.grouping import Task
from benchfw._protocol import Checked, Conversions, Evidence, Rewrite
from benchfw._results.records import Record

_LONG_US = 50e3
_LOSSY = "it changes the results by design, so it is not checked; judge it by its loss"


@dataclass(frozen=True)
class Subject:
    """A case as given, and what is known of it."""

    task: Task
    record: Record
    evidence: Evidence
    catalogue: Catalogue

    @property
    def framework(self) -> str:
        return self.task.engine.framework

    @property
    def on_cpu(self) -> bool:
        return self.task.case.device == "cpu"

    @property
    def cotangents(self) -> list[TensorType]:
        outputs = () if self.task.case.mode == "fwd" else self.evidence.outputs
        return [y for y in outputs if y.is_differentiable]

    @property
    def is_long(self) -> bool:
        """Whether each experiment would take seconds. Unlikely ones are then left out."""
        return (self.record.us or 0) > _LONG_US

    @property
    def has_page_faults(self) -> bool:
        return "page-faults" in self.record.flags

    @property
    def can_convert(self) -> bool:
        """Whether converted copies can stand in for its inputs."""
        case = self.task.case
        is_frozen = self.task.engine.runs_onnx or ("freeze", "on") in case.options or case.is_lossy
        is_changed = "mutates-inputs" in self.record.flags
        return self.evidence.has_plain_inputs and not (is_frozen or is_changed)


@dataclass(frozen=True)
class Change:
    """One experiment: other values on the case's axes, rewritten code, or both."""

    words: str
    axes: Mapping[str, Any] = field(default_factory=dict)
    rewrite: Rewrite = field(default_factory=Rewrite)
    #: What a user writes for `axes`, ahead of the rewrite's own lines and after them.
    first: Sequence[str] = ()
    last: Sequence[str] = ()
    #: Whether it changes the results by design, and the least signal over error that is of use.
    is_lossy: bool = False
    least_snr: float = USUAL_MIN_SNR
    #: Whether it can be tried with another. Their code must be of one framework.
    combines: bool = True
    #: Whether, if it helps a model's op, the change of the same `words` is tried on the whole pass.
    suits_pass: bool = True
    #: False if the case's own row shows that it gains, and the results stay as they are.
    needs_heat: bool = True


@dataclass(frozen=True)
class Remedy:
    """One declaration in `remedies.py`. Several may share a name, and then compete."""

    name: str
    #: Gives the changes that apply to a case, if any.
    changes: Callable[[Subject], Iterable[Change]]
    #: Whether it is tried only on a model's whole pass. The ops are timed on other values and with
    #: memory reused, which would hide its gain.
    needs_pass: bool = False


@dataclass(frozen=True, eq=False)
class Trial:
    """The changes that one row tries, by the names of their remedies."""

    subject: Subject
    changes: Mapping[str, Change]
    on_clock: bool = False

    @property
    def name(self) -> str:
        return "+".join(self.changes)

    @property
    def least_snr(self) -> float:
        return min(change.least_snr for change in self.changes.values())

    @property
    def needs_heat(self) -> bool:
        return all(change.needs_heat for change in self.changes.values())

    @property
    def combines(self) -> bool:
        return all(change.combines for change in self.changes.values())

    @property
    def compiles(self) -> bool:
        """Whether it brings in a compiler or a runtime, which takes seconds."""
        engine = self.task().engine
        return engine.compiles and engine != self.subject.task.engine

    def is_part_of(self, other: "Trial") -> bool:
        is_within = all(other.changes.get(name) is own for name, own in self.changes.items())
        return is_within and len(self.changes) < len(other.changes)

    def with_conversion_on_clock(self) -> "Trial | None":
        """None if it converts no input."""
        converts = self._rewrite().inputs and not self.subject.evidence.is_staged
        return replace(self, on_clock=True) if converts else None

    def together_with(self, other: "Trial") -> "Trial | None":
        """None unless both can be applied at once."""
        both = {**self.changes, **other.changes}
        axes = [name for change in both.values() for name in change.axes]
        is_distinct = len(both) == len(self.changes) + len(other.changes)
        fit = is_distinct and len(set(axes)) == len(axes) and self.combines and other.combines
        return Trial(self.subject, both) if fit else None

    def _rewrite(self) -> Rewrite:
        found = Rewrite(on_clock=self.on_clock)
        for own in (change.rewrite for change in self.changes.values()):
            found = replace(
                found,
                inputs=_nested(own.inputs, found.inputs),
                outputs=_nested(found.outputs, own.outputs),
                cotangents=_nested(own.cotangents, found.cotangents),
                layers=(*found.layers, *own.layers),
                switch=found.switch or own.switch,
                expression=found.expression or own.expression,
            )
        return found

    def _code(self) -> tuple[str, ...]:
        rewrite, evidence = self._rewrite(), self.subject.evidence
        names = [each.name for each in evidence.inputs]
        lines = [line for change in self.changes.values() for line in change.first]
        if rewrite.switch:
            lines.insert(0, f"{rewrite.switch[0]}  # before the first op, which starts the threads")
        lines += [code.replace("{}", "model") for code in rewrite.layers]
        lines += [f"{names[i]} = {code.replace('{}', names[i])}" for i, code in rewrite.inputs]
        for index, code in rewrite.cotangents:
            name = "dy" if len(self.subject.cotangents) == 1 else f"dy[{index}]"
            lines.append(f"{name} = {code.replace('{}', name)}  # the gradient of the result")
        if rewrite.expression:
            lines.append(f"f = lambda {', '.join(names)}: {rewrite.expression}")
        lines += [line for change in self.changes.values() for line in change.last]
        for index, code in rewrite.outputs:
            y = "y" if len(evidence.outputs) == 1 else f"y[{index}]"
            lines.append(f"# {code.replace('{}', y)} is the result as it was")
        return tuple(lines)

    def task(self) -> Task:
        given, catalogue = self.subject.task, self.subject.catalogue
        changes = self.changes.values()
        words = [change.words for change in changes]
        case = replace(
            given.case,
            changes=(*words, IN_EVERY_CALL) if self.on_clock else tuple(words),
            origin=hashlib.sha256(given.case.key.encode()).hexdigest()[:12],
            **{name: value for change in changes for name, value in change.axes.items()},
        )
        engine, rewrite = catalogue.engines[case.engine], self._rewrite()
        imports = catalogue.imports[engine.source] if engine.source else ()
        is_lossy = any(change.is_lossy for change in changes)
        # Compiled code is held against its own ops, and only equal dtypes can be compared.
        is_same_code = engine.framework == given.engine.framework and not rewrite.expression
        needs_rival = not (engine.compiles and is_same_code) and case.dtype == given.case.dtype
        return replace(
            given,
            case=case,
            engine=engine,
            imports=tuple(dict.fromkeys((*given.imports, *imports))),
            rewrite=None if rewrite == Rewrite() else rewrite,
            rival=given if needs_rival and not is_lossy else None,
            checked=Checked(notes=(_LOSSY,)) if is_lossy else None,
            facts={"remedy": self.name, "code": self._code()},
        )


def _nested(outer: Conversions, inner: Conversions) -> Conversions:
    found = dict(inner)
    found |= {index: code.replace("{}", found.get(index, "{}")) for index, code in outer}
    return tuple(sorted(found.items()))
