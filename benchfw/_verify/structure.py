"""Pairs results with a reference's, by keys and order, and compares all but their values."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from benchfw._binding.results import Output
from benchfw._core.dtypes import roundoff
from benchfw._protocol import Mismatch
from benchfw.engines._framework import Array


@dataclass(frozen=True)
class Pair:
    name: str
    #: Indices among the results of the code under test, and of the reference.
    ours: int
    theirs: int


def paired(got: Sequence[Output], want: Sequence[Output]) -> list[Pair]:
    """Pair the results, in the reference's order. Lists and tuples are alike, however they nest."""
    ours, theirs = list(range(len(got))), list(range(len(want)))
    if len(got) != len(want):  # Compiling drops Python scalars, and a hook may leave them out.
        ours, theirs = ([i for i, y in enumerate(side) if y.dtype] for side in (got, want))
    if len(ours) != len(theirs):
        raise Mismatch(f"there are {len(got)} outputs, not {len(want)}")
    own, right = [got[i].keys for i in ours], [want[i].keys for i in theirs]
    if any(own) and any(right):
        if Counter(own) != Counter(right):
            raise Mismatch(f"the outputs have the keys {_listed(own)}, not {_listed(right)}")
        waiting = {keys: [i for i in ours if got[i].keys == keys] for keys in own}
        ours = [waiting[keys].pop(0) for keys in right]
    return [Pair(_name(got, a), a, b) for a, b in zip(ours, theirs, strict=True)]


def _listed(keys: Sequence[tuple[str, ...]]) -> str:
    return ", ".join(".".join(each) or "(none)" for each in sorted(keys))


def _name(results: Sequence[Output], index: int) -> str:
    if keys := results[index].keys:
        return f"the output {'.'.join(keys)!r}"
    return "the output" if len(results) == 1 else f"output {index}"


def require_shape(name: str, got: Array, want: Array) -> None:
    if got.shape != want.shape:
        raise Mismatch(f"{name} has shape {list(got.shape)}, not {list(want.shape)}")


def _kind(dtype: str) -> str:
    return "complex" if "complex" in dtype else "float" if roundoff(dtype) else "whole"


def require_dtype(
    name: str, dtype: str, right: str, floats: Collection[str], exactly: bool
) -> None:
    """Require the same kind of dtype as `right`, and no more precision than the best of `floats`.

    With `exactly`, integer dtypes must be equal.
    """
    if _kind(dtype) != _kind(right) or (exactly and _kind(dtype) == "whole" and dtype != right):
        raise Mismatch(f"{name} is {dtype}, not {right}")
    if 0 < roundoff(dtype) < min(map(roundoff, floats)):
        raise Mismatch(f"{name} is {dtype}, not {min(floats, key=roundoff)}")


def breaks_ties_otherwise(got: Array, want: Array, inputs: Sequence[Array]) -> bool:
    """Whether both are indices that sort an input, or pick its extremes, and pick equal values."""
    if got.dtype.kind not in "iu" or want.dtype.kind not in "iu" or not got.size or got.min() < 0:
        return False
    arrays = [a for each in inputs if each.dtype.kind in "iuf" for a in (each, each.ravel())]
    for x, axis in [(each, axis) for each in arrays for axis in range(each.ndim)]:
        with suppress(IndexError, ValueError):
            ours, theirs = (i if i.ndim == x.ndim else np.expand_dims(i, axis) for i in (got, want))
            picked = np.take_along_axis(x, theirs, axis)
            if (
                np.array_equal(np.take_along_axis(x, ours, axis), picked)
                and np.diff(np.sort(ours, axis), axis=axis).all()
                and _are_extremes(picked, x, axis)
            ):
                return True
    return False


def _are_extremes(picked: Array, x: Array, axis: int) -> bool:
    rising, first = np.sort(x, axis), range(picked.shape[axis])
    return any(
        np.array_equal(np.sort(picked, axis), np.sort(order.take(first, axis), axis))
        for order in (rising, np.flip(rising, axis))
    )
