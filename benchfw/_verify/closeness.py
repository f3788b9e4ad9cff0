"""Whether two results agree: value by value, or in distribution."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from benchfw._protocol import Mismatch
from benchfw.engines._framework import Array

#: The largest error allowed, as a share of the largest right value.
TOLERANCE = {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3, "bfloat16": 2e-2}
#: float32 sums of more than this many elements gather ten times the error.
LARGE = 1 << 20
#: How many standard errors two samples of one distribution may lie apart.
_CHANCE = 6.5
#: Below this a dtype has fewer digits than its tolerance assumes.
_TINY = {"float16": 2.0**-14, "float64": 2.0**-1022}


def coarsest(dtypes: Iterable[str]) -> str:
    """The least precise of the floating-point dtypes."""
    return max((d for d in dtypes if d in TOLERANCE), key=TOLERANCE.__getitem__, default="float32")


def tolerance(dtype: str, elements: int) -> float:
    return TOLERANCE[dtype] * (10 if dtype == "float32" and elements > LARGE else 1)


def aligned(name: str, got: Array, want: Array) -> Array:
    if got.squeeze().shape != want.squeeze().shape:
        raise Mismatch(f"{name} has shape {list(got.shape)}, not {list(want.shape)}")
    return want.reshape(got.shape)


def require_count(got: Sequence[object], want: Sequence[object], kind: str = "outputs") -> None:
    if len(got) != len(want):
        raise Mismatch(f"there are {len(got)} {kind}, not {len(want)}")


def require_close(name: str, got: Array, want: Array, dtype: str, allowed: float) -> None:
    want = aligned(name, got, want)
    if got.dtype.kind in "biu" and want.dtype.kind in "biu":
        if wrong := int(np.count_nonzero(got != want)):
            raise Mismatch(f"{name} differs in {wrong} of {got.size} elements")
        return
    wide = np.result_type(got.dtype, want.dtype, np.float32)
    got, want = got.astype(wide, copy=False).ravel(), want.astype(wide, copy=False).ravel()
    finite = np.isfinite(want)
    if wrong := int(np.count_nonzero(np.isfinite(got) != finite)):
        raise Mismatch(
            f"{name} and its reference differ on NaN or infinity in {wrong} of {got.size} elements"
        )
    if not finite.all():
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
            raise Mismatch(f"{name} has other infinities or NaNs than its reference")
        got, want = got[finite], want[finite]
    if not got.size:
        return
    error, size = np.abs(got - want), np.abs(want)
    tiny = _TINY.get(dtype, 2.0**-126)
    largest = float(size.max())
    worst = float(error.max()) / max(largest, tiny)
    if worst > allowed:
        raise Mismatch(
            f"{name} is off by {worst:.2g} of its largest value (allowed: {allowed:.2g})"
        )
    # A few huge values would hide an error in all the others.
    step = got.size // 100_000 | 1
    typical = float(np.median(error[::step] / np.maximum(size[::step], max(largest * 1e-6, tiny))))
    if got.size >= 64 and typical > 4 * allowed:
        raise Mismatch(
            f"{name} is off by {typical:.2g} in half of its elements (allowed: {4 * allowed:.2g})"
        )


def require_same_distribution(
    name: str, got: Sequence[Array], want: Sequence[Array], allowed: float
) -> None:
    """Compare the share of the values that lies below each of some thresholds.

    The draw is the unit, because broadcasting and sums tie one draw's elements to each other.
    """
    ours, theirs = (np.array([x.ravel() for x in side], float) for side in (got, want))
    slack = allowed * np.abs(theirs).max()
    for threshold in np.quantile(theirs, np.linspace(0.025, 0.975, 20)):
        right = (theirs <= threshold).mean(1)
        # Rounding may carry values over the threshold, either way.
        least, most = ((ours <= threshold + shift).mean(1) for shift in (-slack, slack))
        error = math.sqrt((max(least.var(ddof=1), most.var(ddof=1)) + right.var(ddof=1)) / len(got))
        band = _CHANCE * max(error, 1 / math.sqrt(ours.size) / 4) + allowed
        if not least.mean() - band <= right.mean() <= most.mean() + band:
            raise Mismatch(
                f"{name} has the wrong distribution: mean {ours.mean():.3g} and deviation "
                f"{ours.std():.3g}, not {theirs.mean():.3g} and {theirs.std():.3g}"
            )


def identical(a: Sequence[Array], b: Sequence[Array]) -> bool:
    return len(a) == len(b) and all(
        np.array_equal(x, y, equal_nan=x.dtype.kind in "fc") for x, y in zip(a, b, strict=True)
    )
