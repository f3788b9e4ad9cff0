"""What `--fastest` has found, in the words that the table, the page and the script share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from benchfw._core.case import Case, option_axis
from benchfw._core.precisions import NATIVE
from benchfw._reports import numbers
from benchfw._reports.axes import axes_of, split_axes, subject
from benchfw._reports.comparisons import ratio_of
from benchfw._reports.escape import plain
from benchfw._results.records import Record, Status, Verdict


def way(case: Case) -> str:
    """Such as `pt-compile int8 freeze=on`."""
    options = (f"{option_axis(key)}={value}" for key, value in case.options)
    return plain(" ".join([case.engine, *([case.precision] if case.is_lossy else []), *options]))


def relative_time(record: Record) -> float:
    ratio = ratio_of(record)
    return ratio.value if ratio else 1


@dataclass(frozen=True)
class Outcome:
    """The candidates for one case."""

    subject: str
    #: The case as it stands comes first.
    records: Sequence[Record]

    @property
    def baseline(self) -> Record:
        return self.records[0]

    @property
    def best(self) -> Record | None:
        return next((record for record in self.records if record.best), None)

    @property
    def best_exact(self) -> Record | None:
        return next((record for record in self.records if record.best_exact), None)

    @property
    def min_snr(self) -> float:
        return self.baseline.min_snr or 0

    @property
    def afresh(self) -> list[Record]:
        """The baseline and the winners, which were measured after the race."""
        return [r for r in self.records if r is self.baseline or r.best or r.best_exact]

    @property
    def timed(self) -> list[Record]:
        """The fastest first. In a race that was interrupted, some have no ratio."""
        timed = (r for r in self.records if ratio_of(r) or (r is self.baseline and r.time))
        return sorted(timed, key=relative_time)

    def loses_too_much(self, record: Record) -> bool:
        return record.snr_db is not None and record.snr_db < self.min_snr

    def about(self, record: Record) -> str:
        """A candidate's name, speed and loss."""
        name, time = way(record.case), numbers.duration(record.us or 0)
        if record is self.baseline:
            return f"{name} as it stands, {time}"
        said = f"{name}, {time}"
        if record.comparison and (ratio := ratio_of(record)):
            said += f", {numbers.factor(ratio.value)}x the time of {way(self.baseline.case)}"
            said += numbers.bracketed(ratio)
            if record.comparison.verdict is not Verdict.FASTER:
                said += " and not surely faster"
        return said if record.snr_db is None else f"{said}, at {numbers.decibels(record.snr_db)}"

    def without_a_time(self) -> Iterator[str]:
        """A sentence for each reason: failures, then what an extra would add, then the rest."""
        by_reason: dict[tuple[int, str, str], list[str]] = {}
        for record in (record for record in self.records if not record.time):
            reason = record.reason or ""
            if record.status is not Status.SKIPPED:
                kind = 0, f"Failed ({record.status})"
            else:
                kind = (
                    (1, "An extra would add") if " is not installed;" in reason else (2, "Left out")
                )
            by_reason.setdefault((*kind, reason), []).append(way(record.case))
        for (_, what, reason), names in sorted(by_reason.items(), key=lambda item: item[0][0]):
            yield f"{what}: {numbers.first_few(names, 4)}: {reason}"


def _as_it_stands(case: Case) -> Case:
    return replace(case, engine="", options=(), precision=NATIVE)


def outcomes(records: Iterable[Record]) -> list[Outcome]:
    """Of those that are candidates, which must be in their run's order."""
    found: dict[Case, list[Record]] = {}
    for record in records:
        if record.is_candidate:
            found.setdefault(_as_it_stands(record.case), []).append(record)
    shared = split_axes([axes_of(case) for case in found])[0] if found else {}
    return [Outcome(subject(case, shared), each) for case, each in found.items()]
