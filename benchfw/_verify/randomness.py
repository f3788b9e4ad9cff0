"""Compares two random ops over many draws: their values, where those go, and what ties them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchfw._binding.prepared import PreparedCase
from benchfw._binding.results import Values
from benchfw._protocol import Mismatch
from benchfw._verify import closeness
from benchfw._verify.allowance import RANDOM_DRAWS
from benchfw._verify.observation import Observation
from benchfw._verify.structure import Pair
from benchfw.engines._framework import Array

#: How many elements are watched from an array's start, spread over it, and from its end.
_HEAD, _SPREAD, _TAIL = 1 << 14, 1 << 12, 1 << 8
#: How many standard errors two samples of one distribution may lie apart.
_STANDARD_ERRORS = 6.5
#: A likelihood ratio that right code exceeds at some element less than once in a million runs.
_UNLIKELY = 60
#: The fewest draws, and how many probes' allowances they may take. Nothing else confirms a random
#: op.
_LEAST, _DRAWING_SHARES = 32, 5


@dataclass(frozen=True)
class Draws:
    """The results of many calls. In `first`, each array has a row for each call."""

    first: Values
    #: The shapes of the outputs and then of the gradients.
    shapes: Sequence[tuple[int, ...] | None]
    count: int


Draw = Callable[[], Draws]


def _places(size: int) -> Array:
    every = np.arange(0, size, size // _SPREAD | 1)
    return np.unique(np.r_[0 : min(size, _HEAD), every, max(size - _TAIL, 0) : size])


def collect(calls: Iterable[Values]) -> Draws:
    rows = []
    for found in calls:
        arrays = [*(y.values for y in found.results), *found.gradients]
        rows.append([None if y is None else y.flat[_places(y.size)] for y in arrays])
    if any(len({np.shape(y) for y in column}) > 1 for column in zip(*rows, strict=True)):
        raise Mismatch("the shapes of its results differ from call to call")
    stacked = [None if c[0] is None else np.array(c) for c in zip(*rows, strict=True)]
    results = [
        replace(y, values=np.asarray(a)) for y, a in zip(found.results, stacked, strict=False)
    ]
    shapes = [None if y is None else y.shape for y in arrays]
    return Draws(Values(results, stacked[len(results) :]), shapes, len(rows))


def draws_of(prepared: PreparedCase, seen: Observation) -> Draws:
    """More calls like the observed one: enough for 20,000 values, and fewer where they are slow."""
    sizes = [y.size for y in seen.found.outputs]
    work = prepared.program.elements + sum(sizes)
    count = min(max(20_000 // max(min(sizes), 1), 96), 500, max((1 << 25) // max(work, 1), _LEAST))
    count = seen.allowance.count(RANDOM_DRAWS, count, _LEAST, seen.seconds / _DRAWING_SHARES)
    cotangents = list(seen.cotangents.values()) or None
    # With immutable tensors one call is repeated, so that it advances its random key. With mutable
    # ones each call gets fresh inputs, which no earlier call has changed.
    one = None if prepared.framework.mutable else prepared.call_on(seen.inputs, cotangents)
    calls = (one or prepared.call_on(seen.inputs, cotangents) for _ in range(count))
    return collect(prepared.on_host(prepared.finish(call)) for call in calls)


def require_alike(
    ours: Draws,
    theirs: Draws,
    pairs: Sequence[Pair],
    gradients: Mapping[str, tuple[int, int]],
    allowed: float,
) -> list[str]:
    """Raises `Mismatch`. Returns the names of the outputs that are not random."""
    steady, outputs = [], []
    for pair in pairs:
        got, want = ours.first.results[pair.ours].values, theirs.first.results[pair.theirs].values
        if (want == want[0]).all():
            steady.append(pair.name)
        else:
            _require_alike(pair.name, got, want, ours.shapes[pair.ours] or (), allowed)
            outputs.append((ours.shapes[pair.ours], got, want))
    for source, (a, b) in gradients.items():
        name, shape = f"the gradient of {source}", ours.shapes[len(ours.first.results) + a]
        g, h = ours.first.gradients[a], theirs.first.gradients[b]
        if h is None:
            continue
        g = np.zeros_like(h) if g is None else g
        _require_alike(name, g, h, shape or (h.shape[1],), 2 * allowed)
        for _, got, want in (output for output in outputs if output[0] == shape):
            if np.mean((got == 0) != (g == 0)) > 0.02 + 4 * np.mean((want == 0) != (h == 0)):
                raise Mismatch(f"{name} does not use the forward pass's random mask")
    return steady


def _require_alike(
    name: str, got: Array, want: Array, shape: tuple[int, ...], allowed: float
) -> None:
    if (got == got[0]).all() and not (want == want[0]).all():
        raise Mismatch(f"{name} should be random, but is the same on every call")
    top = closeness.largest(want)
    # Masks and infinities become one value, beyond all others.
    ours, theirs = (np.clip(y.real.astype(float), -2 * top, 2 * top) for y in (got, want))
    ours, theirs = (np.nan_to_num(y, nan=2 * top) for y in (ours, theirs))
    slack = allowed * top if want.dtype.kind in "fc" else 0.0
    _require_distribution(name, ours, theirs, slack, allowed)
    # Two draws' difference shows the noise apart from the values that it is added to.
    own, right = (y[0:-1:2] - y[1::2] for y in (ours, theirs))
    _require_distribution(f"the change of {name} between calls", own, right, 2 * slack, allowed)
    _require_places(name, ours, theirs, slack, shape)
    _require_independence(name, ours[:, :_HEAD], theirs[:, :_HEAD])


def _require_distribution(
    name: str, ours: Array, theirs: Array, slack: float, allowed: float
) -> None:
    """Compare the distributions at 20 quantiles.

    Each call counts as one sample, since broadcasting and sums tie its elements to each other.
    """
    for threshold in np.quantile(closeness.sample(theirs), np.linspace(0.025, 0.975, 20)):
        right = (theirs <= threshold).mean(1)
        # Rounding may carry values over the threshold, either way.
        least, most = ((ours <= threshold + shift).mean(1) for shift in (-slack, slack))
        spread = max(least.var(ddof=1), most.var(ddof=1)) + right.var(ddof=1)
        error = max(math.sqrt(spread / len(ours)), 1 / math.sqrt(ours.size) / 4)
        band = _STANDARD_ERRORS * error + allowed
        if not least.mean() - band <= right.mean() <= most.mean() + band:
            raise Mismatch(
                f"{name} has the wrong distribution: mean {ours.mean():.3g} and deviation "
                f"{ours.std():.3g}, not {theirs.mean():.3g} and {theirs.std():.3g}"
            )


def _require_places(
    name: str, ours: Array, theirs: Array, slack: float, shape: tuple[int, ...]
) -> None:
    """Each element on its own: how often it exceeds its least, median and largest right value."""
    ratios = np.zeros(ours.shape[1])
    for level in np.sort(theirs, 0)[[0, len(theirs) // 2, -1]]:
        least, most = (ours > level + slack).mean(0), (ours >= level - slack).mean(0)
        for right in ((theirs > level).mean(0), (theirs >= level).mean(0)):
            own = np.clip(right, least, most)
            gain = 2 * _entropy((own + right) / 2) - _entropy(own) - _entropy(right)
            ratios = np.maximum(ratios, 2 * len(ours) * gain)
    if count := np.count_nonzero(ratios > _UNLIKELY):
        worst = int(ratios.argmax())
        at = list(map(int, np.unravel_index(_places(math.prod(shape))[worst], shape)))
        got, want = (f"{y[:, worst].min():.4g} to {y[:, worst].max():.4g}" for y in (ours, theirs))
        raise Mismatch(
            f"{name} takes the wrong values in {count:,} of the {len(ratios):,} elements watched "
            f"(worst at {at}: got {got}, expected {want}, over {len(ours)} calls)"
        )


def _entropy(share: Array) -> Array:
    return -(share * np.log(np.maximum(share, 1e-300)) + (1 - share) * np.log1p(1e-15 - share))


def _correlation_by_distance(draws: Array) -> Array:
    """By their distance, how far elements rise and fall together: 0 if never, 1 if always."""
    moves = np.sign(draws[0:-1:2] - draws[1::2])
    # Whether an element rises or falls also depends on its input's sign, which this cancels.
    signs = moves[0:-1:2] * moves[1::2]
    if np.count_nonzero(signs) < 1000:
        return np.full(draws.shape[1], np.nan)
    power = np.square(np.abs(np.fft.rfft(signs, 2 * draws.shape[1]))).sum(0)
    sums = np.fft.irfft(power)[: draws.shape[1]]
    return np.r_[0, np.abs(sums[1:]) / sums[0]]


def _require_independence(name: str, ours: Array, theirs: Array) -> None:
    own, right = _correlation_by_distance(ours), _correlation_by_distance(theirs)
    if own.max() > 0.4 and right.max() < 0.15:
        raise Mismatch(f"{name} repeats its random draws every {own.argmax():,} elements")
    if right.max() > 0.4 and own.max() < 0.15:
        raise Mismatch(f"{name} should share its random draws every {right.argmax():,} elements")
