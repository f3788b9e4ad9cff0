"""Whether NumPy's version of a portable call gives the model's own result, but for rounding."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchfw._capture.values import array_of
from benchfw._core.dtypes import coarsest, roundoff, widened, with_tf32
from benchfw._core.ops import Ops
from benchfw._core.specs import Tensor
from benchfw._verify import closeness
from benchfw._verify.noise import Noise
from benchfw.engines._framework import Array, flatten
from benchfw.engines._numpy.ops import ReferenceOps
from benchfw.engines._torch.checking import dtype_of

#: Makes the call with these ops, on these inputs.
Run = Callable[[Ops, Sequence[Tensor]], Any]
#: How often the inputs are nudged to find the rounding noise.
_NUDGES = 2


def agrees(run: Run, inputs: Sequence[Tensor], outputs: Sequence[Tensor], draws: bool) -> bool:
    """`outputs` are the model's. Where the call `draws` random values, only their shapes count."""
    point, got = list(map(array_of, inputs)), list(map(array_of, outputs))
    dtype = coarsest(map(dtype_of, [*inputs, *outputs]))
    precision = with_tf32(dtype, any(x.is_cuda for x in inputs))
    tolerance = closeness.tolerance(precision, max(x.size for x in point))

    def compute(point: Sequence[Array], real: str = "float64") -> list[Array]:
        # Copies, since the call may be in place.
        arrays = [x.astype(widened(x.dtype.name, real)) for x in point]
        return [np.asarray(y) for y in flatten(run(ReferenceOps(), arrays))]

    def errors(want: Sequence[Array]) -> list[Array]:
        largest = [np.finfo(y.dtype).max if roundoff(y.dtype.name) else np.inf for y in got]
        triples = zip(got, want, largest, strict=True)
        return [closeness.errors(y, right, float(top), False) for y, right, top in triples]

    with np.errstate(all="ignore"):
        # float32 settles nearly every call, in half of the time and memory.
        want = compute(point, "float64" if dtype == "float64" else "float32")
        if [y.shape for y in want] != [y.shape for y in got]:
            return False
        if draws or all(
            _is_within(tolerance, *pair) for pair in zip(errors(want), want, strict=True)
        ):
            return True

        # A result that cancels to nearly zero is all rounding, so the check's own rule decides.
        want = compute(point)
        units = Noise(compute, point, want, precision, "float64").units(_NUDGES)
        return not any(
            closeness.grade("it", *each, closeness.limits(precision), tolerance).wrong
            for each in zip(got, want, errors(want), units, strict=True)
        )


def _is_within(tolerance: float, error: Array, want: Array) -> bool:
    """Indices and other whole numbers must be equal."""
    bound = tolerance * closeness.largest(want) if roundoff(want.dtype.name) else 0
    return bool(error.max(initial=0) <= bound)
