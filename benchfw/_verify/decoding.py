"""Holds a decoding step, which uses a cache, against a pass over the same tokens without one."""

import numpy as np

from benchfw._binding.prepared import PreparedCase
from benchfw._core.dtypes import roundoff, with_tf32
from benchfw._protocol import Checked, Mismatch

_REFERENCE = "a pass without a cache"
#: The error allowed, in roundoffs of the largest logit and at least as a share of it. The two
#: passes round differently in every layer, which comes to ten roundoffs in a model of 30 layers.
#: One token too many in the cache gives an error of over half of the largest logit.
_ROUNDOFFS, _LEAST_ALLOWED = 16, 1e-4


def check(prepared: PreparedCase, tolerance: float | None) -> Checked:
    framework = prepared.framework
    got = framework.numpy(prepared.split(prepared.finish(prepared.calls[0]))[0][0])
    want = framework.numpy(prepared.instance._without_cache())
    dtype = with_tf32(prepared.program.case.dtype, framework.uses_tf32)
    allowed = tolerance or max(_ROUNDOFFS * roundoff(dtype), _LEAST_ALLOWED)
    kept = want != -np.inf  # A model may rule tokens out.
    if got.shape != want.shape:
        raise Mismatch(f"its logits have the shape {got.shape}, not that of {_REFERENCE}")
    error = np.abs(got - want)[kept].max() / np.abs(want[kept]).max()
    if not error <= allowed:
        raise Mismatch(
            f"its logits differ from those of {_REFERENCE} by {error:.2g} of the largest, and "
            f"rounding explains {allowed:.2g}"
        )
    return Checked(_REFERENCE)
