"""The single numbers that a record holds beside its time. Each is declared here alone."""

from dataclasses import dataclass, field, fields
from enum import Enum, auto
from typing import Any


class Unit(Enum):
    """Decides which saved values are valid, and how one is shown."""

    MICROSECONDS = auto()
    BYTES = auto()
    COUNT = auto()
    SHARE_OF_TIME = auto()
    NUMBER = auto()
    SHARE = auto()
    DECIBELS = auto()
    COSINE = auto()


@dataclass(frozen=True)
class Figure:
    unit: Unit
    #: What the HTML page calls it.
    label: str
    #: Its header in the table, if every row that has it should show it there.
    column: str | None = None


def _figure(unit: Unit, label: str, column: str | None = None) -> Any:
    return field(default=None, metadata={"figure": Figure(unit, label, column)})


@dataclass(frozen=True, kw_only=True)
class Figures:
    """A base of `Record` and of `benchfw.Result`, and what a worker reports figures in.

    A field's name is also its saved key and its CSV column, so it cannot change.
    """

    #: On a GPU: per call, between device events. Rates are derived from it.
    device_us: float | None = _figure(Unit.MICROSECONDS, "time on the device")
    #: With tracing and compiling.
    first_call_us: float | None = _figure(Unit.MICROSECONDS, "first call")
    page_fault_share: float | None = _figure(Unit.SHARE_OF_TIME, "page faults")
    peak_memory_bytes: int | None = _figure(Unit.BYTES, "peak memory")
    #: Compilations beyond the first, for a benchmark whose shapes change.
    recompiles: int | None = _figure(Unit.COUNT, "recompiles", column="re-\ncompiles")
    #: The largest error that the check found, in units of rounding noise.
    error: float | None = _figure(Unit.NUMBER, "error, in units of rounding noise")
    #: What `--tolerance` or the benchmark allows, as a share of the largest right value.
    tolerance: float | None = _figure(Unit.NUMBER, "tolerance")
    #: Of a model's op: how often one pass calls it, and its share of the pass on `pt` or `tf`.
    calls: int | None = _figure(Unit.COUNT, "calls in a pass")
    model_share: float | None = _figure(Unit.SHARE_OF_TIME, "share of the model")
    #: Under `--best`: its time over the winner's, in the race.
    over_best: float | None = _figure(Unit.NUMBER, "time over the best value's")
    #: Of a model's op: a call's time inside the pass, and its share of the limit there.
    pass_us: float | None = _figure(Unit.MICROSECONDS, "time in the pass")
    pass_limit_share: float | None = _figure(Unit.NUMBER, "share of the limit in the pass")
    #: Of a language model's prefill or decoding step.
    tokens_per_s: float | None = _figure(Unit.NUMBER, "tokens per second")
    #: Against the baseline's outputs: signal over error in the worst output, the lowest cosine of a
    #: row, and the share of the rows of logits that have the same largest entry.
    snr_db: float | None = _figure(Unit.DECIBELS, "signal over error")
    cosine: float | None = _figure(Unit.COSINE, "lowest cosine of a row")
    top1: float | None = _figure(Unit.SHARE, "rows of logits with the same largest entry")
    #: On each row of `--fastest`.
    min_snr: float | None = _figure(Unit.DECIBELS, "least signal over error that may be chosen")


FIGURES: dict[str, Figure] = {each.name: each.metadata["figure"] for each in fields(Figures)}


def known(figures: Figures) -> dict[str, Any]:
    return {name: value for name in FIGURES if (value := getattr(figures, name)) is not None}
