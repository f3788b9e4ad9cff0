"""Axes: a range that holds the figures, and round ticks in the reader's units."""

import math
from collections.abc import Callable, Iterable

from benchfw._reports.charts.model import Axis
from benchfw._reports.numbers import factor, time_unit

TIMES = "\N{MULTIPLICATION SIGN}"
_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def number(value: float) -> str:
    return f"{value:,.6g}" if value < 1e6 else f"{value:,.0f}"


def time(us: float) -> str:
    name, size = time_unit(us)
    return f"{us / size:.5g} {name}" if us else "0"


def times(ratio: float) -> str:
    return f"{number(ratio)}{TIMES}"


def multiple(ratio: float) -> str:
    """A measured ratio, where `times` is a round one."""
    return f"{factor(ratio)}{TIMES}"


def share(fraction: float) -> str:
    return f"{number(fraction * 100)}%"


#: Their names in `axes.js`.
_UNITS: dict[Callable[[float], str], str] = {
    number: "number",
    time: "time",
    times: "times",
    share: "share",
}


def _even(low: float, high: float) -> list[float]:
    rough = (high - low) / 7
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * m for m in (1, 2, 5, 10) if power * m >= rough)
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _ticks(places: Iterable[float], show: Callable[[float], str]) -> tuple[tuple[float, str], ...]:
    return tuple((at, show(at)) for at in places)


def linear(title: str, values: Iterable[float], show: Callable[[float], str] = number) -> Axis:
    """From zero, as a bar's length is its value."""
    high = max(values, default=1.0) * 1.04
    return Axis(title, 0.0, high, _ticks(_even(0.0, high), show), unit=_UNITS[show])


def logarithmic(
    title: str, values: Iterable[float], show: Callable[[float], str] = number, room: float = 0.06
) -> Axis:
    low, high = _padded(list(values) or [1.0], room)
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    multiples = (1, 2, 5) if high / low < 1e3 else (1,)
    round_ones = [at for d in decades for m in multiples if low <= (at := m * 10.0**d) <= high]
    places = _even(low, high) if high / low < 6 else round_ones
    return Axis(title, low, high, _ticks(places, show), log=True, unit=_UNITS[show])


def sizes(title: str, values: Iterable[float]) -> Axis:
    low, high = _padded(list(values), 0.05)
    first, last = max(math.ceil(math.log2(low)), 0), math.floor(math.log2(high))
    step = 1 if last - first < 8 else 2
    powers = [p for p in range(first, last + 1) if p % step == 0]
    if len(powers) < 2:
        return logarithmic(f"{title}, bytes", [low, high], room=0)
    units = [min(p // 10, len(_BYTE_UNITS) - 1) for p in powers]
    ticks = [
        (2.0**p, f"{2 ** (p - 10 * u)} {_BYTE_UNITS[u]}")
        for p, u in zip(powers, units, strict=True)
    ]
    return Axis(title, low, high, tuple(ticks), log=True, unit="bytes")


def _padded(values: list[float], room: float) -> tuple[float, float]:
    # The least margin keeps noise of a percent from filling the chart.
    margin = max((max(values) / min(values)) ** room, 1.05)
    return min(values) / margin, max(values) * margin
