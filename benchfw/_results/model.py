"""A model's run: the whole pass, its ops, and the time that each of them could win."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from benchfw._core.case import Case
from benchfw._results.kinds import TimeKind, deciding_kind
from benchfw._results.records import Record

#: The whole model's `benchmark`, and the engine that it is captured on.
WHOLE, OWN_ENGINE = "model", "pt"


def setting_of(case: Case) -> Case:
    """All that a model's cases can differ in, other than the op."""
    return replace(case, benchmark="", config=(), parameters=(), family="")


@dataclass(frozen=True)
class Op:
    """One distinct op's records."""

    #: On the model's own setting.
    own: Record
    others: Sequence[Record]

    @property
    def share(self) -> float:
        return self.own.model_share or 0

    @property
    def us(self) -> float:
        """Of all its calls; 0 where it has no time."""
        return (self.own.calls or 0) * (self.own.us or 0)

    @property
    def kind(self) -> TimeKind:
        """The kind of time that the op is ranked by."""
        return deciding_kind(self.own.case, lambda kind: kind in self.own.others)

    @property
    def ranked(self) -> Record:
        return self.own.by(self.kind)

    @property
    def ranked_us(self) -> float:
        """`us`, by the kind of time that it is ranked by."""
        return (self.own.calls or 0) * (self.ranked.us or 0)

    @property
    def to_win_us(self) -> float:
        """The part of `ranked_us` that is above the memory or the compute limit, if any."""
        limit = self.ranked.limit
        return self.ranked_us * max(1 - limit[1], 0) if limit else 0


@dataclass(frozen=True)
class Breakdown:
    """A model's records in one mode, at one size and in one revision."""

    #: The whole pass, on the model's own setting first.
    wholes: Sequence[Record]
    #: By falling time to be won, and then by falling share.
    ops: Sequence[Op]

    @property
    def whole(self) -> Record:
        return self.wholes[0]

    @property
    def setting(self) -> Case:
        """The ops' own, which may reuse memory where the whole pass does not."""
        return setting_of((self.ops[0].own if self.ops else self.whole).case)

    @property
    def fault_share(self) -> float:
        """The share of the pass that goes to page faults and is in no op's row."""
        whole, kernel = self.whole, self.whole.as_kernel().time
        apart = whole.case.allocator != self.setting.allocator
        return max(1 - kernel.value / whole.us, 0) if apart and kernel and whole.us else 0

    @property
    def explained(self) -> float:
        return self.fault_share + sum(op.share for op in self.ops)

    @property
    def records(self) -> list[Record]:
        return [*self.wholes, *(record for op in self.ops for record in (op.own, *op.others))]

    @property
    def timed(self) -> list[Op]:
        return [op for op in self.ops if op.own.us]

    @property
    def minor(self) -> list[Op]:
        return [op for op in self.ops if op.own.minor]

    @property
    def untimed(self) -> list[Op]:
        """Those that cannot be replayed, or have failed."""
        return [op for op in self.ops if not (op.own.us or op.own.minor)]


def _pass_of(case: Case) -> tuple[str, str, str | None]:
    """What a pass and its ops share. Where a run has several sizes, the family names each."""
    return case.mode, case.family, case.revision


def breakdowns(records: Iterable[Record]) -> list[Breakdown]:
    """One for each pass whose ops the records hold."""
    passes: dict[object, dict[str, list[Record]]] = {}
    for record in records:
        if record.calls or record.case.benchmark == WHOLE:
            cases = passes.setdefault(_pass_of(record.case), {})
            cases.setdefault(record.case.benchmark, []).append(record)
    found = []
    for cases in passes.values():
        wholes = sorted(cases.pop(WHOLE, []), key=lambda r: r.case.engine != OWN_ENGINE)
        if wholes and cases:
            ops = [_op(each, setting_of(wholes[0].case)) for each in cases.values()]
            ranked = sorted(filter(None, ops), key=lambda op: (-op.to_win_us, -op.share))
            found.append(Breakdown(wholes, ranked))
    return found


def _op(records: Sequence[Record], setting: Case) -> Op | None:
    by_setting = {setting_of(record.case): record for record in records}
    own = by_setting.get(setting) or by_setting.get(replace(setting, allocator="reuse"))
    return Op(own, [record for record in records if record is not own]) if own else None


def with_shares(records: Sequence[Record], earlier: Sequence[Record]) -> list[Record]:
    """An op's share as measured, in place of the estimate from the pass that captured it."""
    if not any(record.calls for record in records):
        return list(records)
    shares = {
        (_pass_of(op.own.case), op.own.case.benchmark): op.us / each.whole.us
        for each in breakdowns([*earlier, *records])
        for op in each.timed
        if each.whole.us
    }
    return [
        replace(r, model_share=shares.get((_pass_of(r.case), r.case.benchmark), r.model_share))
        for r in records
    ]
