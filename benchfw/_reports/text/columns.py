"""The columns of figures in a run's table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from benchfw._reports import numbers
from benchfw._reports.comparisons import is_baseline, ratio_of
from benchfw._reports.text.grid import Column
from benchfw._results.figures import FIGURES
from benchfw._results.records import Check, Record, Status

#: A first call matters when it is this many times a later one, and long enough to be felt.
_SLOW_START = 10
_FELT_US = 100_000
#: Peak memory matters from here on.
_MUCH_MEMORY = 2**30
#: In units of rounding noise. A smaller error is no reason to choose between rows.
_NOTABLE_ERROR = 10


class Columns:
    """Each method gives columns with a cell for each of the records."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records

    def _column(self, header: str, cell: Callable[[Record], object], right: bool = True) -> Column:
        return Column(header, [str(cell(record) or "") for record in self._records], right)

    def times(self, header: str) -> list[Column]:
        show = numbers.durations(r.time.value for r in self._records if r.time)

        def time(record: Record) -> str:
            if record.time:
                return show(record.time.value)
            return "-" if record.status is Status.OK else record.status

        def verdict(record: Record) -> str | None:
            if not (record.comparison and record.time):
                return None
            return "baseline" if is_baseline(record) else record.comparison.verdict

        return [
            self._column(header, time),
            self._column("±", lambda r: r.time and numbers.margin(r.time)),
            self._column("ratio", lambda r: (e := ratio_of(r)) and f"{numbers.factor(e.value)}x"),
            self._column("interval", lambda r: (e := ratio_of(r)) and numbers.span(e)),
            self._column("verdict", verdict, right=False),
        ]

    def rates(self, algorithmic: str = "algorithmic") -> list[Column]:
        def rate(header: str, value: Callable[[Record], float | None]) -> Column:
            return self._column(header, lambda r: (v := value(r)) and numbers.significant(v))

        bandwidths = [
            rate("SOL\nGB/s", lambda r: r.sol),
            rate(f"{algorithmic}\nGB/s", lambda r: r.algorithmic),
        ]
        if bandwidths[0].cells == bandwidths[1].cells:
            bandwidths = [replace(bandwidths[0], header="GB/s")]
        return [
            rate("tokens/s", lambda r: r.tokens_per_s if r.time else None),
            rate("calls/s", lambda r: 1e6 / r.us if r.us and r.workload.sol is None else None),
            *bandwidths,
            rate("GFLOP/s", lambda r: r.gflops),
            self.share_of_limit(),
        ]

    def rates_by_host(self, algorithmic: str = "algorithmic") -> list[Column]:
        """Those by a device's time stand beside that time, in the kernel's grid."""
        records = [replace(r, time=None) if r.device_us else r for r in self._records]
        return Columns(records).rates(algorithmic)

    def share_of_limit(self) -> Column:
        def share(record: Record) -> str:
            if record.limit is None:
                return ""
            text = numbers.percent(record.limit[1]) + ("F" if _is_compute_bound(record) else "")
            # Any other's interval is that of its time.
            share = record.paired_share
            return f"{text} {numbers.points(share)}" if share and not share.assumed else text

        return self._column("of\nlimit", share)

    def loss(self) -> list[Column]:
        headers = {"snr_db": "SNR", "cosine": "cosine", "top1": "top1"}
        return [self._column(header, partial(_figure, name)) for name, header in headers.items()]

    def start_up(self) -> list[Column]:
        """What only some rows have: a slow first call, and the figures that declare a column."""

        def first_call(record: Record) -> str:
            first, us = record.first_call_us, record.us
            if first and us and (first > max(_SLOW_START * us, _FELT_US) or _break_even(record)):
                return numbers.duration(first)
            return ""

        return [
            self._column("first\ncall", first_call),
            self._column("pays off\nafter", _break_even),
            *(self._column(f.column, partial(_figure, n)) for n, f in FIGURES.items() if f.column),
        ]

    def memory(self) -> list[Column]:
        if all((record.peak_memory_bytes or 0) < _MUCH_MEMORY for record in self._records):
            return []
        return [
            self._column(
                "peak\nmemory", lambda r: (b := r.peak_memory_bytes) and numbers.byte_size(b)
            )
        ]

    def faults(self) -> list[Column]:
        def share(record: Record) -> str:
            share = record.page_fault_share
            return numbers.percent(share) if share and "page-faults" in record.flags else ""

        return [self._column("page\nfaults", share)]

    def errors(self, always: bool = False) -> list[Column]:
        """They are worth their width where one stands out."""

        def figure(name: str) -> Column:
            values = [getattr(record, name) for record in self._records]
            show = numbers.error if name == "error" else "{:g}".format
            return Column(name, ["" if v is None else show(v) for v in values], right=True)

        wanted = always or any(
            "inexact" in r.flags or (r.comparison and (r.error or 0) >= _NOTABLE_ERROR)
            for r in self._records
        )
        # Each dtype has its own unit of error, so those figures would mislead side by side.
        dtypes = {r.case.dtype for r in self._records if r.error is not None}
        if len(dtypes) > 1 and any(record.snr_db is not None for record in self._records):
            wanted = False
        return [*([figure("error")] if wanted else []), figure("tolerance")]

    def check(self) -> list[Column]:
        def check(record: Record) -> str:
            if record.status is not Status.OK and record.check is not Check.FAILED:
                return ""
            if record.case.is_lossy and record.status is Status.OK:
                return "lossy"
            is_small = record.check is Check.PASSED and record.checked_config is not None
            return "passed small" if is_small else record.check

        return [self._column("check", check, right=False)]

    def differing_checks(self) -> list[Column]:
        """None where several rows have all passed, which one line can say."""
        passed = (r.status is Status.OK and r.check is Check.PASSED for r in self._records)
        is_lossy = any(record.case.is_lossy for record in self._records)
        return [] if len(self._records) > 1 and all(passed) and not is_lossy else self.check()


def joined(times: Sequence[Column]) -> list[Column]:
    """`Columns.times` for Markdown: each figure in one cell with its interval."""

    def together(figure: Column, interval: Column, form: str) -> Column:
        cells = [
            cell if known in ("", numbers.UNKNOWN) else form.format(cell, known)
            for cell, known in zip(figure.cells, interval.cells, strict=True)
        ]
        return replace(figure, cells=cells)

    time, margin, ratio, span, verdict = times
    return [together(time, margin, "{} {}"), together(ratio, span, "{} ({})"), verdict]


def _figure(name: str, record: Record) -> str:
    value = getattr(record, name)
    return "" if value is None else numbers.in_unit(value, FIGURES[name].unit)


def _is_compute_bound(record: Record) -> bool:
    return record.limit is not None and record.limit[0] == "compute"


def _break_even(record: Record) -> str:
    calls = record.comparison.break_even_calls if record.comparison and record.time else None
    if not calls:
        return ""
    return numbers.counted(int(float(f"{calls:.3g}")), "call")
