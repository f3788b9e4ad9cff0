"""How far one case's outputs are from another's, on one scale for every dtype and precision."""

import math
from collections.abc import Mapping, Sequence
from time import perf_counter

import numpy as np

from benchfw._binding.prepared import PreparedCase
from benchfw._core.precisions import MOST_SNR
from benchfw._protocol import Mismatch, Outputs, OutputSample
from benchfw._results.figures import Figures
from benchfw._sources import holdings
from benchfw._verify import closeness
from benchfw.engines._framework import Array, ready, some_values

#: Of a larger output, evenly spaced rows with about this many elements stand for all.
_MOST_ELEMENTS = 1 << 22
#: Signal over error above which two arrays hold the same values. Rounded or quantised copies are
#: far above it, and other random values far below.
_SAME_VALUES_DB = 6.0


def _rows(values: Array) -> Array:
    """A sample of the rows, which run along the last dimension that has several elements."""
    rows = np.atleast_2d(values.squeeze())
    rows = rows.reshape(math.prod(rows.shape[:-1]), rows.shape[-1])
    rows = rows[:: rows.size // _MOST_ELEMENTS + 1]
    return np.array(rows[:, :: rows.size // _MOST_ELEMENTS + 1])


def outputs_of(prepared: PreparedCase, twice: bool) -> Outputs:
    program, inputs = prepared.program, prepared.program.judged_inputs()

    def called() -> tuple[list[OutputSample], float]:
        call = ready(prepared.call_on(inputs))
        start = perf_counter()
        result = prepared.finish(call)
        us = (perf_counter() - start) * 1e6
        found = prepared.on_host((result[0], ()) if program.backward else result)
        tensors = (y for y in found.results if y.dtype)
        return [OutputSample(y.keys, y.values.shape, _rows(y.values)) for y in tensors], us

    samples, us = called()
    again = called()[0] if twice else samples
    prepared.free_tensors()
    # Sums that come in another order on each call differ by far less.
    varies = not closeness.alike([y.rows for y in samples], [y.rows for y in again], 0.01)
    held = prepared.bound.held_weights[:1] or holdings.of(program.benchmark).arrays[:1]
    held = [prepared.framework.numpy(x) for x in held if prepared.framework.type_of(x)]
    given = tuple(np.array(some_values(np.asarray(x))) for x in [*inputs, *held])
    is_random = any(spec.data is None or spec.redraw for spec in program.specs)
    return Outputs(tuple(samples), given, is_random, varies, us)


def had_same_values(ours: Outputs, theirs: Outputs) -> bool:
    """A constructor may draw other values in another dtype, or in another process."""
    pairs = zip(ours.given, theirs.given, strict=False)
    return all(a.shape == b.shape and snr_db(a, b) > _SAME_VALUES_DB for a, b in pairs)


def _as_real(got: Array, want: Array) -> tuple[Array, Array]:
    """In float64, with zeros where both have the same NaN or infinity, such as a mask's."""
    if got.dtype.kind == "c" or want.dtype.kind == "c":
        got, want = (np.concatenate([x.real, x.imag], axis=-1) for x in (got, want))
    got, want = got.astype(np.float64), want.astype(np.float64)
    shared = (np.isnan(got) & np.isnan(want)) | (np.isinf(want) & (got == want))
    return np.where(shared, 0, got), np.where(shared, 0, want)


@np.errstate(all="ignore")
def snr_db(got: Array, want: Array) -> float:
    got, want = _as_real(got, want)
    signal, error = np.square(want).sum(), np.square(got - want).sum()
    if error == 0:
        return MOST_SNR
    decibels = 10 * np.log10(signal / error)
    return -MOST_SNR if np.isnan(decibels) else float(np.clip(decibels, -MOST_SNR, MOST_SNR))


@np.errstate(all="ignore")
def _lowest_cosine(got: Array, want: Array) -> float:
    got, want = _as_real(got, want)
    cosines = (got * want).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(want, axis=1)
    cosines = np.where((got == want).all(1), 1, np.nan_to_num(cosines, posinf=0, neginf=0))
    return float(np.clip(cosines.min(initial=1), -1, 1))


def _paired(
    ours: Sequence[OutputSample], theirs: Sequence[OutputSample]
) -> list[tuple[OutputSample, OutputSample]]:
    if len(ours) != len(theirs):
        raise Mismatch(f"there are {len(ours)} outputs, not {len(theirs)}")
    if sorted(y.keys for y in ours) == sorted(y.keys for y in theirs):
        ours, theirs = (sorted(side, key=lambda y: y.keys) for side in (ours, theirs))
    for got, want in (pairs := list(zip(ours, theirs, strict=True))):
        if got.shape != want.shape:
            raise Mismatch(f"an output has shape {list(got.shape)}, not {list(want.shape)}")
    return pairs


def loss(ours: Outputs, theirs: Outputs) -> Figures:
    """The loss of the worst output. Raises `Mismatch` if the outputs do not pair up."""
    pairs = _paired(ours.samples, theirs.samples)
    rows = [(got.rows, want.rows) for got, want in pairs]
    agreements = [
        float(np.mean(got.rows.argmax(1) == want.rows.argmax(1)))
        for got, want in pairs
        if want.rows.size and any("logits" in key for key in want.keys)
    ]
    return Figures(
        snr_db=min((snr_db(*pair) for pair in rows), default=None),
        cosine=min((_lowest_cosine(*pair) for pair in rows), default=None),
        top1=min(agreements, default=None),
    )


def first_below(
    ours: Mapping[str, Array], theirs: Mapping[str, Array], least_db: float
) -> tuple[str, float] | None:
    """Of two replies to `Requests.layer_outputs`: the first layer that loses more, and its loss."""
    for name, want in theirs.items():
        got = ours.get(name)
        if got is not None and got.shape == want.shape and (found := snr_db(got, want)) < least_db:
            return name.partition("\n")[0], found
    return None
