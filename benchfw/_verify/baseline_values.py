"""Holds one side of a comparison against the baseline's values, which pass through a file."""

import pickle

import numpy as np

from benchfw._binding.prepared import CHECKED, PreparedCase, Values
from benchfw._protocol import Mismatch
from benchfw._verify.check import require_agreement
from benchfw.engines._framework import Array

# Not NumPy's own pickles, which another interpreter's NumPy may not read.
Packed = tuple[str, tuple[int, ...], bytes]


def _pack(x: Array) -> Packed:
    return x.dtype.str, x.shape, x.tobytes()


def _unpack(packed: Packed) -> Array:
    dtype, shape, content = packed
    return np.frombuffer(content, dtype).reshape(shape)


def _values(prepared: PreparedCase) -> Values:
    program = prepared.program
    return prepared.evaluate([program.values(spec, CHECKED) for spec in program.specs])


def save(prepared: PreparedCase, path: str) -> None:
    """Store the results, unless they differ from call to call."""
    found = _values(prepared)
    try:
        require_agreement(prepared, found, _values(prepared))
    except Mismatch:
        return
    gradients = [None if g is None else _pack(g) for g in found.gradients]
    with open(path, "wb") as file:
        pickle.dump(([_pack(y) for y in found.outputs], gradients), file)


def match(prepared: PreparedCase, path: str) -> None:
    """Raises `Mismatch` unless the results are the stored ones."""
    with open(path, "rb") as file:
        outputs, gradients = pickle.load(file)
    stored = Values([_unpack(y) for y in outputs], [g and _unpack(g) for g in gradients])
    with np.errstate(all="ignore"):
        require_agreement(prepared, _values(prepared), stored)
