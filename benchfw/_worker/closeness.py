"""Whether two results agree: value by value, or in distribution."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from benchfw._worker.messages import Mismatch
from benchfw.engines._framework import Array

#: The largest error allowed, as a share of the largest right value.
TOLERANCE = {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3, "bfloat16": 2e-2}
#: float32 sums of more than this many elements gather ten times the error.
LARGE = 1 << 20
#: Below this a dtype has fewer digits than its tolerance assumes.
_TINY = {"float16": 2.0**-14, "float64": 2.0**-1022}


def coarsest(dtypes: Iterable[str]) -> str:
    """The least precise of the floating-point dtypes."""
    return max((d for d in dtypes if d in TOLERANCE), key=TOLERANCE.__getitem__, default="float32")


def tolerance(dtype: str, elements: int) -> float:
    return TOLERANCE[dtype] * (10 if dtype == "float32" and elements > LARGE else 1)


def _aligned(name: str, got: Array, want: Array) -> Array:
    if got.squeeze().shape != want.squeeze().shape:
        raise Mismatch(f"{name} has shape {list(got.shape)}, not {list(want.shape)}")
    return want.reshape(got.shape)


def require_count(got: Sequence[object], want: Sequence[object], kind: str = "outputs") -> None:
    if len(got) != len(want):
        raise Mismatch(f"there are {len(got)} {kind}, not {len(want)}")


def require_close(name: str, got: Array, want: Array, dtype: str, allowed: float) -> None:
    want = _aligned(name, got, want)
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
    """Compare pooled draws, by a Kolmogorov-Smirnov band that is widened for rounding."""
    _aligned(name, got[0], want[0])
    ours, theirs = (np.concatenate([x.ravel() for x in side], dtype=float) for side in (got, want))
    # One right result in a million falls outside this band.
    band = 2.7 * math.sqrt(1 / ours.size + 1 / theirs.size) + allowed
    levels = np.linspace(0.01, 0.99, 99)
    levels = levels[(levels > band) & (levels < 1 - band)]
    slack = allowed * np.abs(theirs).max()
    found = np.quantile(ours, levels)
    low, high = np.quantile(theirs, levels - band), np.quantile(theirs, levels + band)
    if not np.all((found >= low - slack) & (found <= high + slack)):
        raise Mismatch(
            f"{name} has the wrong distribution: mean {ours.mean():.3g} and deviation "
            f"{ours.std():.3g}, not {theirs.mean():.3g} and {theirs.std():.3g}"
        )


def identical(a: Sequence[Array], b: Sequence[Array]) -> bool:
    return len(a) == len(b) and all(
        np.array_equal(x, y, equal_nan=x.dtype.kind in "fc") for x, y in zip(a, b, strict=True)
    )
