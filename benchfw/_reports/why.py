"""What `--why` has found, in the words that the table and the page share."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchfw._core.case import IN_EVERY_CALL
from benchfw._reports import numbers
from benchfw._reports.axes import axes_of, split_axes, subject
from benchfw._reports.comparisons import ratio_of
from benchfw._reports.escape import plain
from benchfw._reports.fastest import relative_time
from benchfw._results.kinds import REUSED
from benchfw._results.model import WHOLE
from benchfw._results.records import (
    FAR_FROM_LIMIT,
    WORTHWHILE,
    Bottleneck,
    Check,
    Record,
    Run,
    Status,
    Verdict,
)

POINTER = f"Under {FAR_FROM_LIMIT:.0%} of the limit, --why finds the cause and measures remedies."
NAMES = "In the code, f is the case as a function of its inputs, y its result and model its layers."
_BOUND_BY = {
    Bottleneck.MEMORY: "memory",
    Bottleneck.COMPUTE: "compute",
    Bottleneck.CALLS: "the cost of its calls",
    Bottleneck.PAGE_FAULTS: "page faults",
    Bottleneck.THREADS: "too few busy threads",
    Bottleneck.KERNELS: "its kernels, whose limit is not known",
}
_LONGEST_REASON = 160


def far_from_limit(records: Iterable[Record]) -> list[Record]:
    """Those of a run without `--why`."""
    records = list(records)
    if any(record.bottleneck for record in records):
        return []
    return [r for r in records if r.limit and r.limit[1] < FAR_FROM_LIMIT and not r.over_best]


def _words(record: Record) -> str:
    return plain(" and ".join(word for word in record.case.changes if word != IN_EVERY_CALL))


def _times(record: Record) -> str:
    ratio = ratio_of(record)
    return f"{numbers.factor(ratio.value)}x{numbers.bracketed(ratio)}" if ratio else ""


def _in_brief(record: Record) -> str:
    said = f"{_words(record)} {numbers.factor(relative_time(record))}x"
    kernels = ratio_of(record.by(REUSED))
    if kernels and record.comparison and record.comparison.verdict is Verdict.UNCLEAR:
        return f"{said} ({numbers.factor(kernels.value)}x without page faults)"
    return said


@dataclass(frozen=True)
class Gain:
    """A remedy that is surely faster."""

    record: Record
    #: The same, with its conversions on the clock.
    converting: Record | None

    @property
    def name(self) -> str:
        return plain((self.record.remedy or "").replace("+", " and "))

    @property
    def ratios(self) -> list[float]:
        """Where page faults come by luck, a user's loop may have ours or none. The lower first."""
        both = (self.record, self.record.by(REUSED))
        return sorted(ratio.value for each in both if (ratio := ratio_of(each)))

    @property
    def headline(self) -> str:
        record, ratios = self.record, self.ratios
        if len(ratios) == 1:
            return f"{_words(record)}, {_times(record)} the time"
        return f"{_words(record)}, {' to '.join(f'{numbers.factor(r)}x' for r in ratios)} the time"

    @property
    def details(self) -> str:
        record, said = self.record, []
        if kernels := _times(record.by(REUSED)):
            said.append(f"Page faults come by luck: {_times(record)} here, {kernels} with none.")
        if self.converting and ratio_of(self.converting):
            said.append(f"With the conversion in every call: {_times(self.converting)}.")
        elif self.converting:
            said.append(f"With the conversion in every call it fails: {_reason(self.converting)}.")
        if record.check is Check.PASSED and "inexact" not in record.flags:
            said.append("Checked.")
        elif record.snr_db is not None:
            said.append(f"Signal over error: {numbers.decibels(record.snr_db)}.")
        else:
            said.append("Checked, but inexact.")
        return " ".join(said)


@dataclass(frozen=True)
class Finding:
    """One case as given, and the remedies that were tried on it."""

    subject: str
    record: Record
    trials: Sequence[Record]

    @property
    def headline(self) -> str:
        record = self.record
        time = numbers.duration(record.us or 0)
        bound = _BOUND_BY[record.bottleneck] if record.bottleneck else ""
        if record.has_too_many_threads:
            bound = "too many threads"
        if not record.limit:
            return f"{time}, bound by {bound}"
        share = f"{numbers.percent(record.limit[1])} of its {record.limit[0]} limit"
        if record.needs_no_remedy:
            return f"{time}, {share}: near the limit, so there is little to win"
        return f"{time}, {share}, bound by {bound}"

    def details(self) -> Iterator[str]:
        record = self.record
        yield from record.causes
        is_for_bytes = record.limit and record.limit[0] == Bottleneck.MEMORY
        if record.bottleneck is Bottleneck.COMPUTE and is_for_bytes and not record.causes:
            yield "Its bytes would move far sooner, so the time is in its kernel's own loop."
        if record.kernels:
            yield f"Kernels: {'; '.join(record.kernels)}."
        else:
            yield f"{record.case.engine} names no kernels."

    @property
    def _tried(self) -> list[Record]:
        """The fastest first."""
        own = (r for r in self.trials if IN_EVERY_CALL not in r.case.changes)
        return sorted(own, key=relative_time)

    @property
    def gains(self) -> list[Gain]:
        by_changes = {record.case.changes: record for record in self.trials}
        return [
            Gain(record, by_changes.get((*record.case.changes, IN_EVERY_CALL)))
            for record in self._tried
            if record.helps and not self._is_beaten(record)
        ]

    def _is_beaten(self, record: Record) -> bool:
        """By one of its own two parts or, if it got no verdict, by any that helps."""
        if record.comparison and record.comparison.verdict is None:
            helping = (relative_time(each) for each in self._tried if each.helps)
            return relative_time(record) >= WORTHWHILE * min(helping, default=math.inf)
        parts = (r for r in self._tried if {*r.case.changes} < {*record.case.changes})
        least = min((relative_time(part) for part in parts if part.helps), default=math.inf)
        return relative_time(record) >= WORTHWHILE * least

    def the_rest(self) -> Iterator[tuple[str, str]]:
        """What was tried and is no advice, under its headings."""
        gains = {gain.record.case for gain in self.gains}
        rest = [record for record in self._tried if record.case not in gains]
        timed = [record for record in rest if ratio_of(record)]
        ahead = [record for record in timed if relative_time(record) < WORTHWHILE]
        beaten = list(filter(self._is_beaten, ahead))
        for heading, records in (
            ("No better than the above", beaten),
            ("Not confirmed", [record for record in ahead if record not in beaten]),
            ("No help", [record for record in timed if record not in ahead]),
        ):
            if records:
                yield heading, ", ".join(map(_in_brief, records))
        untimed: dict[tuple[str, str], list[str]] = {}
        for record in (record for record in rest if not ratio_of(record)):
            heading = "Failed" if record.status.failed else "Not possible"
            heading = "Refused" if record.status is Status.MISMATCH else heading
            untimed.setdefault((heading, _reason(record)), []).append(_words(record))
        for (heading, reason), names in untimed.items():
            listed = ", ".join(names)
            yield heading, reason if reason.startswith(listed) else f"{listed}: {reason}"


def _reason(record: Record) -> str:
    """What follows a semicolon is about timing a case all the same."""
    reason = plain(record.reason or "the case as given failed beside it").partition("; --")[0]
    return reason if len(reason) <= _LONGEST_REASON else f"{reason[:_LONGEST_REASON]}…"


def findings(run: Run) -> list[Finding]:
    """A model's ops come before its whole pass, on which their remedies are confirmed."""
    explained = [record for record in run.records if record.bottleneck]
    explained.sort(key=lambda record: record.case.benchmark == WHOLE)
    if not explained:
        return []
    shared, _ = split_axes([axes_of(record.case) for record in run.records if not record.calls])
    trials: dict[str, list[Record]] = {}
    for trial in run.trials:
        if trial.comparison:
            trials.setdefault(trial.comparison.baseline, []).append(trial)
    return [Finding(_subject(r, shared), r, trials.get(r.case.key, ())) for r in explained]


def _subject(record: Record, shared: Collection[str]) -> str:
    case = record.case
    if record.calls:
        share = numbers.percent(record.model_share or 0)
        return plain(f"{case.benchmark} ({record.arguments}), {share} of the pass")
    name = subject(case, shared)
    return f"{name}, the whole pass" if case.benchmark == WHOLE else name
