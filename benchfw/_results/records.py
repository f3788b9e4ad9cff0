"""What is known about a case after it has run. Times are µs and rates are GB/s (1e9 bytes)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import accumulate
from statistics import fmean, median

from benchfw._core import credentials
from benchfw._core.case import Case, without_home
from benchfw._core.dtypes import real_dtype
from benchfw._results.figures import Figures
from benchfw._results.kinds import DEVICE, LOOP, REUSED, TimeKind, kernel_kind

#: Shares of the limit: from the first on little is left to win, and below the second much is.
NEAR_LIMIT, FAR_FROM_LIMIT = 0.7, 0.3
#: The ratio that a remedy must be below. A smaller gain can come from the tensors' addresses alone.
WORTHWHILE = 0.9


class _Public(str):
    """Text without credentials and without the home folder, which a copy need not search again."""


def _public(text: str) -> str:
    return text if isinstance(text, _Public) else _Public(without_home(credentials.hidden(text)))


class Status(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    MISMATCH = "mismatch"
    ERROR = "error"
    CRASHED = "crashed"
    TIMEOUT = "timeout"

    @property
    def failed(self) -> bool:
        return self not in (Status.OK, Status.SKIPPED)


class Check(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNCHECKED = "unchecked"


class Verdict(StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    SAME = "same"
    UNCLEAR = "unclear"


class Phase(StrEnum):
    """What part of generating text, or of a training step, a model's row is."""

    PREFILL = "prefill"
    DECODE = "decode"
    FORWARD = "forward"
    BACKWARD = "backward"
    OPTIMIZER = "optimizer"


class Bottleneck(StrEnum):
    """What `--why` has found to bound a case."""

    MEMORY = "memory"
    COMPUTE = "compute"
    CALLS = "calls"
    PAGE_FAULTS = "page-faults"
    THREADS = "threads"
    #: Memory or compute, where no limit is known to tell them apart.
    KERNELS = "kernels"


class Traffic(StrEnum):
    """The ways of using memory that have a ceiling of their own."""

    COPY = "copy"
    READ = "read"
    #: Each line is read and written back.
    UPDATE = "update"


def is_traffic(kind: str) -> bool:
    """Any other kind of work that has a ceiling is a product's dtype."""
    return kind in tuple(Traffic)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    #: Too few processes ran to measure the interval, so it follows from an assumed spread.
    assumed: bool = False

    @property
    def reach(self) -> float:
        """The factor between the value and its interval's upper end."""
        return self.high / self.value

    @property
    def measured(self) -> "Estimate":
        """For drawing: an assumed interval shrinks to the value."""
        return Estimate(self.value, self.value, self.value, True) if self.assumed else self

    def covers(self, value: float) -> bool:
        return self.low <= value <= self.high


@dataclass(frozen=True)
class Replicate:
    """The raw samples of one fresh process."""

    #: Replicates of compared cases that have the same round are a pair.
    round: int
    calls_per_block: int
    #: Time per call in each block, in the order that they were taken.
    samples_us: tuple[float, ...]
    faults_per_call: float = 0.0
    #: The operating system's share of the process's CPU time.
    system_share: float = 0.0
    #: Other processes' share of the cores meanwhile.
    busy_share: float = 0.0
    #: Whether the slow blocks are the code's own doing, and so count; else they are disturbances.
    uneven: bool = False
    #: Untimed calls after the first, and whether they ended in a steady state.
    warm_up_calls: int | None = None
    settled: bool = True
    #: Where page faults come and go: the part of each sample that they took.
    faults_us: tuple[float, ...] = ()

    @property
    def levelled_us(self) -> Sequence[float]:
        """The samples with page faults spread evenly over them, as they are over a long loop."""
        if not self.faults_us:
            return self.samples_us
        mean = fmean(self.faults_us)
        return [us - own + mean for us, own in zip(self.samples_us, self.faults_us, strict=True)]

    @property
    def us(self) -> float:
        """This process's time per call."""
        return fmean(self.samples_us) if self.uneven else median(self.levelled_us)


@dataclass(frozen=True)
class Series:
    """One kind of time of one case."""

    time: Estimate
    replicates: tuple[Replicate, ...] = ()
    #: Its share of the limit, if the ceiling's kernel was timed in turns with it.
    paired_share: Estimate | None = None


@dataclass(frozen=True)
class Workload:
    """Per call: SOL and algorithmic bytes (None where bandwidth means nothing), and FLOPs."""

    sol: int | None = None
    algorithmic: int | None = None
    flops: float | None = None
    #: The FLOPs by the dtype that they are done in. In an older run, all count as the case's.
    flops_by_dtype: Mapping[str, float] = field(default_factory=dict)
    #: "bytes" and "flops", where they could not be counted. The case then has no limit.
    unknown: tuple[str, ...] = ()
    traffic: Traffic = Traffic.COPY


#: (working set in bytes, GB/s), by rising size. The last point is main memory.
Curve = tuple[tuple[int, float], ...]


def falling(curve: Sequence[tuple[int, float]]) -> Curve:
    """What a larger working set reaches, a smaller one could too."""
    rates = list(accumulate((rate for _, rate in reversed(curve)), max))
    return tuple(zip((size for size, _ in curve), reversed(rates), strict=True))


@dataclass(frozen=True)
class Ceiling:
    """What one device delivers at one thread count."""

    #: The bandwidth of a copy.
    curve: Curve
    #: Matrix-multiply GFLOP/s by dtype.
    gflops: Mapping[str, float]
    #: The size of the last-level cache.
    cache_bytes: int
    #: The curves of the other kinds of traffic, where they were seen to beat a copy.
    other_curves: Mapping[Traffic, Curve] = field(default_factory=dict)

    def of(self, traffic: Traffic) -> "Ceiling":
        """This ceiling with that kind's curve in place of the copy's."""
        curve = self.other_curves.get(traffic)
        return replace(self, curve=curve) if curve else self

    def raised(self, kind: str, size: int | None, rate: float) -> "Ceiling":
        """This ceiling, raised to a rate that a kind of traffic or a dtype has reached.

        A `size` of None means main memory.
        """
        if not is_traffic(kind):
            return replace(self, gflops={**self.gflops, kind: max(rate, self.gflops.get(kind, 0))})
        own, largest = self.of(Traffic(kind)), self.curve[-1][0]
        size = min(size or largest, largest)
        if rate <= own.at(size):
            return self
        curve = falling(sorted((dict(own.curve) | {size: rate}).items()))
        if kind == Traffic.COPY:
            return replace(self, curve=curve)
        return replace(self, other_curves={**self.other_curves, Traffic(kind): curve})

    @property
    def main_memory(self) -> float:
        return self.curve[-1][1]

    def at(self, size: float) -> float:
        """GB/s for a working set of `size` bytes, interpolated over log size."""
        for (small, fast), (large, slow) in zip(self.curve, self.curve[1:], strict=False):
            if size <= large:
                along = math.log(max(size, small) / small) / math.log(large / small)
                return fast + (slow - fast) * along
        return self.main_memory


@dataclass(frozen=True)
class ProfiledOp:
    """An op at one set of input shapes, within one call of the benchmark."""

    name: str
    shapes: str
    calls: float
    us: float


@dataclass(frozen=True)
class Part:
    """The raw samples of one of a model's rows, from inside the pass."""

    #: The row's share of the pass, in each process.
    shares: tuple[float, ...]
    #: Its page faults in one pass.
    faults: float = 0.0
    #: The size of the weights among its arguments.
    weight_bytes: int = 0


@dataclass(frozen=True)
class Judged:
    """One kind of time over the baseline's."""

    ratio: Estimate
    verdict: Verdict | None


@dataclass(frozen=True)
class Comparison:
    """A case's place in a comparison. The baseline has one too, without a ratio."""

    #: The name, in `Case.axes()`, of the axis that is compared along.
    axis: str
    #: The baseline's `Case.key`; the records that share it are one comparison.
    baseline: str
    #: This case's time over the baseline's. None if either has no time.
    ratio: Estimate | None = None
    verdict: Verdict | None = None
    #: Calls after which a slower first call (compiling) is paid back against the baseline.
    break_even_calls: int | None = None
    #: The same comparison of the other kinds of time.
    others: Mapping[TimeKind, Judged] = field(default_factory=dict)

    def by(self, kind: TimeKind) -> "Comparison":
        if kind is LOOP:
            return self
        if judged := self.others.get(kind):
            return Comparison(self.axis, self.baseline, judged.ratio, judged.verdict)
        return Comparison(self.axis, self.baseline)


@dataclass(frozen=True)
class Record(Figures):
    """One case's outcome: a row of the table, and a line of a saved run."""

    case: Case
    status: Status
    reason: str | None = None
    check: Check = Check.UNCHECKED
    #: What the result was held against, such as "NumPy in float64".
    checked_against: str | None = None
    #: The smaller config that the check ran at, if it did not run at the case's own.
    checked_config: tuple[object, ...] | None = None
    #: The thread count in effect.
    threads: int | None = None
    #: Empty in a record that was read from `--output=json`.
    replicates: tuple[Replicate, ...] = ()
    #: Time per call in a loop, and its 95% interval. Only an ok record that is `timed` has one.
    time: Estimate | None = None
    paired_share: Estimate | None = None
    #: The other kinds of time, as far as they had to be measured; see `series`.
    others: Mapping[TimeKind, Series] = field(default_factory=dict)
    workload: Workload = Workload()
    #: Keys of `flags.FLAGS`.
    flags: tuple[str, ...] = ()
    #: Sentences about this case alone.
    notes: tuple[str, ...] = ()
    #: The ceiling of its device, at its thread count.
    device_ceiling: Ceiling | None = None
    comparison: Comparison | None = None
    #: `cpu`, `cores`, `memory`, `os`, `python`, `benchfw`, package versions, `gpu`, and `host`, a
    #: digest that tells machines apart without naming them.
    environment: Mapping[str, str] = field(default_factory=dict)
    #: A digest of the benchmark's source code.
    source: str | None = None
    #: Of a model's op: its shapes and other arguments, the modules that call it, and whether it is
    #: too small to be measured.
    arguments: str | None = None
    modules: tuple[str, ...] = ()
    minor: bool = False
    phase: Phase | None = None
    #: Around `model_share`, if enough processes ran to measure it.
    model_share_interval: tuple[float, ...] = ()
    #: Of a model's whole pass, by the names of its rows. Like `replicates`, only `--save` has them.
    parts: Mapping[str, Part] = field(default_factory=dict)
    #: Its revision's full hash, with `-dirty` after it if there were uncommitted changes.
    commit: str | None = None
    #: Under `--best`: the axes that were raced, and whether it won; None if it had no race.
    tuned: tuple[str, ...] = ()
    best: bool | None = None
    #: Under `--fastest`: whether it is the fastest with the same results within rounding.
    best_exact: bool | None = None
    #: Of such a winner, or of a remedy: the lines that make it run that way.
    code: tuple[str, ...] = ()
    #: Under `--why`, of a case as given: what bounds it, sentences on why, and what has run.
    bottleneck: Bottleneck | None = None
    causes: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    #: Of a case that `--why` has tried: the remedy's name, or two of them with a `+` between.
    remedy: str | None = None
    #: Under `--profile`: its slowest ops, the slowest first.
    profile: tuple[ProfiledOp, ...] = ()
    #: False under `benchfw check`, which also finds the smallest config at which a case is wrong.
    timed: bool = True
    failing_config: tuple[object, ...] | None = None

    def __post_init__(self) -> None:
        """Whatever a worker has said reaches tables, files and pages through here."""
        object.__setattr__(self, "reason", _public(self.reason) if self.reason else self.reason)
        for name in ("notes", "code", "causes", "kernels"):
            object.__setattr__(self, name, tuple(map(_public, getattr(self, name))))

    @property
    def us(self) -> float | None:
        return self.time.value if self.time else None

    def series(self, kind: TimeKind) -> Series | None:
        """That kind of time, or None. Without page faults, `REUSED` is the loop's time."""
        if self.time is None:
            return None
        if kind in self.others:
            return self.others[kind]
        if kind is LOOP or (kind is REUSED and "page-faults" not in self.flags):
            return Series(self.time, self.replicates, self.paired_share)
        return None

    def by(self, kind: TimeKind) -> "Record":
        """This record with that kind's time, samples and comparison in place of the loop's."""
        series = self.series(kind)
        return replace(
            self,
            tokens_per_s=self.tokens_per_s if kind is LOOP else None,
            time=series.time if series else None,
            replicates=series.replicates if series else (),
            paired_share=series.paired_share if series else None,
            comparison=self.comparison.by(kind) if self.comparison else None,
        )

    def with_series(self, kind: TimeKind, series: Series) -> "Record":
        if kind is LOOP:
            return replace(
                self,
                time=series.time,
                replicates=series.replicates,
                paired_share=series.paired_share,
            )
        device_us = series.time.value if kind is DEVICE else self.device_us
        return replace(self, others={**self.others, kind: series}, device_us=device_us)

    def as_kernel(self) -> "Record":
        return self.by(kernel_kind(self.case))

    @property
    def kernel(self) -> Series | None:
        """The time without page faults or launching, if that was measured apart from the loop's."""
        return self.others.get(kernel_kind(self.case))

    @property
    def is_candidate(self) -> bool:
        """Whether it is a row of `--fastest`."""
        return self.min_snr is not None

    @property
    def helps(self) -> bool:
        """Of a remedy: whether it is surely faster by enough, and its check or loss is known."""
        own = self.comparison if self.check is Check.PASSED or self.snr_db is not None else None
        return bool(
            own and own.verdict is Verdict.FASTER and own.ratio and own.ratio.value < WORTHWHILE
        )

    @property
    def has_too_many_threads(self) -> bool:
        """Whether it has more threads than there are cores."""
        cores = self.environment.get("cores", "")
        return self.case.device == "cpu" and cores.isdecimal() and (self.threads or 1) > int(cores)

    @property
    def is_near_limit(self) -> bool:
        return bool(self.limit and self.limit[1] >= NEAR_LIMIT)

    @property
    def needs_no_remedy(self) -> bool:
        """Whether it is near its limit, and `--why` has found nothing that lowers that."""
        return self.is_near_limit and not self.causes

    def is_as_good(self, least_effect: float) -> bool:
        """Whether it lost its race by no more than that."""
        return not self.best and self.over_best is not None and self.over_best <= 1 + least_effect

    def _rate(self, amount: float | None) -> float | None:
        return amount / (self.device_us or self.time.value) / 1e3 if amount and self.time else None

    @property
    def sol(self) -> float | None:
        """SOL GB/s. Results that are views move no bytes, so they have no bandwidth."""
        return None if "view" in self.flags else self._rate(self.workload.sol)

    @property
    def algorithmic(self) -> float | None:
        return None if "view" in self.flags else self._rate(self.workload.algorithmic)

    @property
    def gflops(self) -> float | None:
        return self._rate(self.workload.flops)

    @property
    def best_bandwidth(self) -> float | None:
        """The most GB/s that this case's working set and kind of traffic were seen to get."""
        if not (self.device_ceiling and self.workload.sol):
            return None
        own = self.device_ceiling.of(self.workload.traffic)
        return own.main_memory if self.case.cache == "cold" else own.at(self.workload.sol)

    @property
    def ceiling(self) -> float | None:
        """The GB/s that it could get, as the machine was while it was timed."""
        if self.paired_share and self.sol and self.limit and self.limit[0] == "memory":
            return self.sol / self.paired_share.value
        return self.best_bandwidth

    @property
    def peak_gflops(self) -> float | None:
        """The matrix-multiply rate for its mix of dtypes. None if one of them has none."""
        rates = self.device_ceiling.gflops if self.device_ceiling else {}
        flops = self.workload.flops_by_dtype
        if not flops:
            return rates.get(real_dtype(self.case.dtype)) or rates.get("float32")
        if not all(map(rates.get, flops)):
            return None
        return sum(flops.values()) / sum(count / rates[dtype] for dtype, count in flops.items())

    @property
    def limit(self) -> tuple[str, float] | None:
        """Whichever of "memory" and "compute" bounds the case, and the share of it reached."""
        best = self.limit_at_best
        return (best[0], self.paired_share.value) if best and self.paired_share else best

    @property
    def pace(self) -> float:
        """The machine's speed while the case was timed, over its best; 1 where it is not known."""
        return self.limit_at_best[1] / self.limit[1] if self.limit and self.limit_at_best else 1

    @property
    def share(self) -> Estimate | None:
        """The share of the limit, with its interval."""
        if not (self.time and (limit := self.limit)):
            return None
        if self.paired_share:
            return self.paired_share
        time = self.others[DEVICE].time if DEVICE in self.others else self.time
        least_us = limit[1] * time.value
        return Estimate(limit[1], least_us / time.high, least_us / time.low, time.assumed)

    @property
    def limit_at_best(self) -> tuple[str, float] | None:
        """As `limit`, against the machine's best moment and not that of the case's own rounds."""
        if self.workload.unknown or (self.workload.flops_by_dtype and not self.peak_gflops):
            return None
        shares = [
            (name, rate / peak)
            for name, rate, peak in (
                ("memory", self.sol, self.best_bandwidth),
                ("compute", self.gflops, self.peak_gflops),
            )
            if rate and peak
        ]
        return max(shares, key=lambda share: share[1], default=None)


@dataclass(frozen=True)
class RunInfo:
    """What the records of one run share."""

    #: ISO 8601, UTC. Empty in a run that was read from `--output=json`.
    started: str = ""
    label: str | None = None
    #: The working directory's git commit, with "-dirty" after it if there were changes.
    commit: str | None = None
    seed: int = 0
    #: The least difference that is called faster or slower, as a fraction.
    least_effect: float = 0.03
    #: How many cases were planned. A run with fewer records was cut short.
    planned: int | None = None
    #: A digest of `--build`, or "none". None in a run that does not say.
    build: str | None = None
    load_per_revision: bool = False
    #: Whether rivals were not held against one another.
    different_values: bool = False


@dataclass(frozen=True)
class Run:
    info: RunInfo
    records: tuple[Record, ...]
    #: The remedies that `--why` has tried. No gate, history or export has to do with them.
    trials: tuple[Record, ...] = ()

    @classmethod
    def of_rows(cls, info: RunInfo, rows: Sequence[Record]) -> "Run":
        own = tuple(row for row in rows if not row.remedy)
        return cls(info, own, tuple(row for row in rows if row.remedy))

    @property
    def rows(self) -> tuple[Record, ...]:
        """Records and then trials, as a saved file, JSON and CSV list them."""
        return (*self.records, *self.trials)
