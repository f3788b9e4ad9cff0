"""Grades one array's errors: within rounding, inexact, or wrong."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchfw._core.dtypes import roundoff
from benchfw.engines._framework import Array

#: The largest error allowed, as a share of the largest right value.
_TOLERANCE = {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3, "bfloat16": 2e-2}
#: The same for an element whose terms cancel to zero. A square root after such a sum keeps only
#: half of float32's digits.
_CANCELLED = 1e-3


@dataclass(frozen=True)
class Limits:
    """The errors that are allowed, in units of rounding noise."""

    #: Beyond either of these, for the worst element or the median one, a result is inexact.
    worst: float
    typical: float
    #: Up to this an element is never wrong, whatever the tolerance.
    wrong: float


def limits(dtype: str) -> Limits:
    """Half-precision kernels compute in float32 and round once, so they are held closer."""
    return Limits(2, 0.4, 3) if roundoff(dtype) > 1e-4 else Limits(128, 6, 512)


def tolerance(dtype: str, elements: int) -> float:
    """Errors of float32 sums grow with the root of their length, which shows from 2²⁰ terms on."""
    growth = min(max(math.sqrt(elements / 2**20), 1), 10) if dtype == "float32" else 1
    return _TOLERANCE.get(dtype, 4 * roundoff(dtype)) * growth


@dataclass(frozen=True)
class Grade:
    #: The largest error, in units of rounding noise. Infinity where it has no known size.
    error: float = 0.0
    #: If the array is inexact or wrong, a sentence that says where.
    inexact: str | None = None
    wrong: str | None = None


def sample(array: Array, count: int = 100_000) -> Array:
    return array.flat[:: array.size // count | 1]


def rms(array: Array) -> float:
    """The root mean square, of a sample if the array is large."""
    return (
        math.sqrt(float(np.square(np.abs(sample(array)), dtype=float).mean())) if array.size else 0
    )


def largest(array: Array) -> float:
    """The largest finite magnitude, but for masks such as -1e9, which lie far above the rest."""
    if array.dtype.kind not in "iufc":
        return 1.0
    if array.dtype.kind != "c":
        top = max(float(array.max(initial=0)), -float(array.min(initial=0)))
        if top < 2**12 or array.dtype.kind != "f":
            return top
    size = np.abs(array)
    if (top := float(size.max(initial=0, where=np.isfinite(size)))) < 2**12:
        return top
    ordinary = size[np.isfinite(size) & (size > 0)]
    exponents = np.flatnonzero(np.bincount(np.frexp(ordinary)[1] + 1100)) - 1100
    if ordinary.min() == top:
        return 0.0 if (size == 0).any() else top
    gaps = exponents[1:][(np.diff(exponents) > 6) & (exponents[1:] > 12)]
    return float(ordinary[ordinary < 2.0 ** (gaps[0] - 1)].max()) if gaps.size else top


def distance(a: Array, b: Array) -> Array:
    """`|a - b|` in float64, as a new array."""
    found = np.asarray(np.subtract(a, b, dtype=np.result_type(a, b, float)))
    return np.asarray(np.abs(found, out=found if found.dtype.kind == "f" else None))


def errors(got: Array, want: Array, ceiling: float, in_domain: bool) -> Array:
    """Each element's error, which is infinity where just one side is NaN or infinite.

    `ceiling` is the largest value of `got`'s dtype. With `in_domain`, only elements count whose
    right value is finite in that dtype.
    """
    if want.dtype.kind == "U" or got.dtype.kind == "U":
        return np.where(got == want, 0, np.inf)
    found = distance(got, want)
    if want.dtype.kind in "biu" and got.dtype.kind in "biu":
        return np.where(got != want, np.maximum(found, 1), 0)
    if not in_domain and np.isfinite(found.sum()):
        return found
    beyond = ~(np.abs(want) <= np.float64(ceiling))
    if not np.isfinite(found).all():
        same = (got == want) | (np.isnan(got) & np.isnan(want))
        # In float16, a mask of -1e9 can only be -inf.
        same |= beyond & (np.abs(want) > np.float64(largest(want))) & (got == want * np.inf)
        found = np.where(same, 0, np.nan_to_num(found, nan=np.inf, posinf=np.inf))
    return np.where(beyond, 0, found) if in_domain else found


def _typical(want: Array, units: Array) -> float:
    live = (sample(want) != 0) | (sample(units) > 0)
    return float(np.median(sample(units)[live])) if np.count_nonzero(live) >= 64 else 0.0


def is_within(want: Array, units: Array, within: Limits) -> bool:
    """Whether errors of so many units of noise are all rounding."""
    return bool(units.max(initial=0) <= within.worst and _typical(want, units) <= within.typical)


def grade(
    name: str,
    got: Array,
    want: Array,
    error: Array,
    unit: Array,
    within: Limits,
    allowed: float,
    by_design: bool = False,
) -> Grade:
    """`allowed` is the tolerance, and `by_design` says that the user chose it."""
    if not got.size:
        return Grade()
    units = error / unit
    worst = float(units.max())
    if is_within(want, units, within):
        return Grade(worst)
    typical = _typical(want, units)
    exact = want.dtype.kind not in "fc"
    size = np.ones(want.shape) if want.dtype.kind in "bU" else np.abs(want)
    top = largest(want)
    scale = np.maximum(np.nan_to_num(size, posinf=0), np.float64(top))
    bound = scale * (allowed if by_design or not exact else 0)
    if not (exact or by_design):
        bound = np.where(size <= 1e-6 * np.float64(top), np.maximum(bound, _CANCELLED * top), bound)
    wrong = (error > bound) & (units > within.wrong)
    if count := np.count_nonzero(wrong):
        shares = np.where(wrong, error / np.maximum(scale, 1e-300), 0)
        sentence = f"{name} is off {_where(got, want, count, shares)}"
        if (share := float(shares.max())) < 0.25 and not exact:
            sentence += f"; if that is by design, --tolerance={_rounded_up(share)} allows it"
        return Grade(worst, wrong=sentence)
    # A few huge values would hide an error in all the others.
    relative = sample(error) / np.maximum(sample(size), np.float64(top * 1e-6 + 1e-300))
    if not by_design and typical > within.wrong and np.nanmedian(relative) > 4 * allowed:
        where = _where(got, want, np.count_nonzero(units > within.wrong), units)
        return Grade(
            worst,
            wrong=f"{name} is off by {np.nanmedian(relative):.2g} in half of its "
            f"elements, and beyond rounding {where}",
        )
    count = np.count_nonzero(units > (within.worst if worst > within.worst else within.typical))
    worst = 0.0 if exact else worst
    return Grade(worst, inexact=f"{name} is beyond rounding {_where(got, want, count, units)}")


def _where(got: Array, want: Array, count: int | np.intp, badness: Array) -> str:
    at = np.unravel_index(np.argmax(badness), badness.shape)
    values = f"got {spell(got[at])}, expected {spell(want[at])}"
    if not got.ndim:
        return f"({values})"
    return f"in {count:,} of {got.size:,} elements (worst at {list(map(int, at))}: {values})"


def spell(value: np.generic) -> str:
    return f"{value.item():.8g}" if value.dtype.kind in "fc" else repr(value.item())


def _rounded_up(share: float) -> str:
    step = 10.0 ** math.floor(math.log10(share))
    return f"{math.ceil(share * 1.1 / step) * step:.2g}"


def alike(a: Sequence[Array], b: Sequence[Array], share: float) -> bool:
    """Whether they differ by at most that share of the largest value. Whole numbers are equal."""

    def is_close(x: Array, y: Array) -> bool:
        allowed = share * largest(y) if y.dtype.kind in "fc" else 0
        return x.shape == y.shape and not (errors(x, y, np.inf, in_domain=False) > allowed).any()

    return len(a) == len(b) and all(map(is_close, a, b))


def identical(a: Sequence[Array], b: Sequence[Array]) -> bool:
    return len(a) == len(b) and all(
        np.array_equal(x, y, equal_nan=x.dtype.kind in "fc") for x, y in zip(a, b, strict=True)
    )
