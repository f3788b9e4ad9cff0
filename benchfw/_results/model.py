"""A model's run: the whole pass, its ops, and the time that each of them could win."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from benchfw._core.case import Case
from benchfw._results.kinds import deciding_kind
from benchfw._results.records import Phase, Record

#: The whole model's `benchmark`, and the kind of the rows for time that is in no op.
WHOLE, OTHER_CODE = "model", "other_code"
#: The engine that a model is captured on, by its framework.
OWN_ENGINES = {"torch": "pt", "tensorflow": "tf"}


def setting_of(case: Case) -> Case:
    """All that the cases of one pass can differ in, other than the op."""
    return replace(case, benchmark="", config=(), parameters=(), family="", mode="fwd")


@dataclass(frozen=True)
class Op:
    """One distinct op's records."""

    #: On the model's own setting.
    own: Record
    others: Sequence[Record]
    whole_us: float | None = None
    #: Below 1 in an older run, whose shares are those of ops alone and may exceed the pass.
    scale: float = 1

    @property
    def share(self) -> float:
        """Of the pass."""
        return self.scale * (self.own.model_share or 0)

    @property
    def us(self) -> float:
        """Of all its calls: in the pass or, in a run that has no such time, alone."""
        if self.own.pass_us is None and self.alone.us:
            return self.scale * (self.own.calls or 0) * self.alone.us
        return self.share * (self.whole_us or 0)

    @property
    def kind(self) -> str:
        """Such as `linear`."""
        return self.own.case.benchmark.rpartition("_")[0]

    @property
    def alone(self) -> Record:
        """Its time on its own, without page faults or launching where that was measured."""
        return self.own.by(deciding_kind(self.own.case, lambda kind: kind in self.own.others))

    @property
    def limit_share(self) -> float | None:
        """Inside the pass or, in a run that has no such time, alone."""
        if self.own.pass_us is not None:
            return self.own.pass_limit_share
        return self.alone.limit[1] if self.alone.limit else None

    @property
    def to_win_us(self) -> float:
        """The part of `us` that is above the memory or the compute limit, if one is known."""
        return self.us * max(1 - self.limit_share, 0) if self.limit_share else 0


@dataclass(frozen=True)
class Breakdown:
    """A model's records in one mode, at one size and in one revision."""

    #: The whole pass, on the model's own setting first.
    wholes: Sequence[Record]
    #: By falling share.
    ops: Sequence[Op]

    @property
    def whole(self) -> Record:
        return self.wholes[0]

    @property
    def setting(self) -> Case:
        """The ops' own, which may reuse memory where the whole pass does not."""
        return setting_of((self.ops[0].own if self.ops else self.whole).case)

    @property
    def explained(self) -> float:
        """1, unless the run was cut short or its shares are those of ops that were timed alone."""
        return sum(op.share for op in self.ops)

    @property
    def records(self) -> list[Record]:
        return [*self.wholes, *(record for op in self.ops for record in (op.own, *op.others))]

    @property
    def timed(self) -> list[Op]:
        """Those that have a time alone."""
        return [op for op in self.ops if op.own.us]

    @property
    def leaders(self) -> list[Op]:
        """The op with the largest share, and those whose intervals reach its own."""
        first, *others = self.ops
        if not (lowest := first.own.model_share_interval[:1]):
            return [first]
        close = (op for op in others if max(op.own.model_share_interval, default=0) >= lowest[0])
        return [first, *close]


def _pass_of(record: Record) -> tuple[str, str, str | None]:
    """What a pass and its ops share. Where a run has several sizes, the family names each."""
    case = record.case
    return "fwd" if record.phase else case.mode, case.family, case.revision


def breakdowns(records: Iterable[Record]) -> list[Breakdown]:
    """One for each pass whose ops the records hold."""
    passes: dict[object, dict[str, list[Record]]] = {}
    for record in records:
        if record.calls or (record.case.benchmark == WHOLE and record.phase is not Phase.PREFILL):
            cases = passes.setdefault(_pass_of(record), {})
            cases.setdefault(record.case.benchmark, []).append(record)
    found = []
    for cases in passes.values():
        wholes = cases.pop(WHOLE, [])
        wholes.sort(key=lambda record: record.case.engine not in OWN_ENGINES.values())
        if wholes and cases:
            found.append(Breakdown(wholes, _ops(list(cases.values()), wholes[0])))
    return found


def _ops(rows: Sequence[Sequence[Record]], whole: Record) -> list[Op]:
    setting = setting_of(whole.case)
    owned = [(own, records) for records in rows if (own := _on(setting, records))]
    scale = 1 / max(sum(own.model_share or 0 for own, _ in owned), 1)
    ops = (Op(own, [r for r in each if r is not own], whole.us, scale) for own, each in owned)
    return sorted(ops, key=lambda op: -op.share)


def _on(setting: Case, records: Sequence[Record]) -> Record | None:
    by_setting = {setting_of(record.case): record for record in records}
    return by_setting.get(setting) or by_setting.get(replace(setting, allocator="reuse"))
