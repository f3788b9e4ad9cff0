"""Figures as people read them: three significant digits and a sensible unit."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from benchfw._results.figures import Unit
from benchfw._results.records import Estimate

_TIME_UNITS = (("s", 1e6), ("ms", 1e3), ("µs", 1.0), ("ns", 1e-3))
_BYTE_UNITS = (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))
#: Times that span more than this cannot share a unit without long rows of zeros.
_WIDEST_SPAN = 1e3
#: In place of an interval that too few processes ran to measure.
UNKNOWN = "?"


def significant(value: float, digits: int = 3) -> str:
    """`0.0123`, `12.0` or `12,300`."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.{digits}g}")
    exponent = math.floor(math.log10(abs(rounded)))
    if not -5 <= exponent <= 8:
        return f"{rounded:.{digits - 1}e}"
    return f"{rounded:,.{max(digits - 1 - exponent, 0)}f}"


def time_unit(us: float) -> tuple[str, float]:
    """The unit that suits a time, and its size in µs."""
    return next((unit for unit in _TIME_UNITS if us >= 0.9995 * unit[1]), _TIME_UNITS[-1])


def duration(us: float, unit: tuple[str, float] | None = None) -> str:
    name, size = unit or time_unit(us)
    return f"{significant(us / size)} {name}"


def durations(times_us: Iterable[float]) -> Callable[[float], str]:
    """A formatter that gives these times one unit, unless they lie too far apart."""
    times = list(times_us)
    if not times or max(times) > _WIDEST_SPAN * min(times):
        return duration
    unit = time_unit(math.sqrt(min(times) * max(times)))
    return lambda us: duration(us, unit)


def byte_size(count: float) -> str:
    for name, size in _BYTE_UNITS:
        if count >= size:
            return f"{significant(count / size)} {name}"
    return f"{count:.0f} B"


def percent(share: float) -> str:
    """`0.4%`, `43%` or `<0.1%`."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:,.0%}"


def margin(estimate: Estimate) -> str:
    """An interval as `±2.1%`, by its longer side; from 100% on, that is the upper: `+130%`."""
    if estimate.assumed:
        return UNKNOWN
    if estimate.high >= 2 * estimate.value:
        return "+" + percent(estimate.high / estimate.value - 1)
    reach = max(estimate.high - estimate.value, estimate.value - estimate.low)
    return "±" + percent(max(reach / estimate.value, 0.001))


def points(share: Estimate) -> str:
    """As `margin`, but in a share's own points: `±2.0%` after `60%` is 58% to 62%."""
    if share.assumed:
        return UNKNOWN
    sign = "+" if share.high >= 2 * share.value else "±"
    return sign + percent(max(share.high - share.value, share.value - share.low, 0.001))


def factor(ratio: float) -> str:
    """A ratio: `0.97`, `1.05`, `12.3` or `0.012`."""
    return significant(ratio, 2 if ratio < 0.995 else 3)


def span(ratio: Estimate) -> str:
    """A ratio's interval: `0.95-1.02`."""
    return UNKNOWN if ratio.assumed else f"{factor(ratio.low)}-{factor(ratio.high)}"


def bracketed(ratio: Estimate, unit: str = "") -> str:
    """A ratio's interval in a sentence: ` (0.95-1.02)`, or nothing if none was measured."""
    return "" if ratio.assumed else f" ({span(ratio)}{unit})"


def error(units: float) -> str:
    """An error in units of rounding noise: `0.3`, `36` or `15,000`."""
    return f"{units:.1f}" if units < 1 else significant(units, 2)


def decibels(value: float) -> str:
    """Rounded down, so that what misses a limit never seems to meet it."""
    return f"{math.floor(value * 10) / 10:.1f} dB" if value < 100 else f"{math.floor(value)} dB"


def cosine(value: float) -> str:
    return f"{value:.4f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def in_unit(value: Any, unit: Unit) -> str:
    if unit is Unit.SHARE_OF_TIME:
        return f"{percent(value)} of the time"
    if unit is Unit.MICROSECONDS:
        return duration(value)
    if show := {Unit.SHARE: percent, Unit.DECIBELS: decibels, Unit.COSINE: cosine}.get(unit):
        return show(value)
    if unit is Unit.NUMBER:
        return significant(value, 2)
    return byte_size(value) if unit is Unit.BYTES else f"{value:,}"
