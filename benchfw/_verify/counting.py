"""Finds what a user's code reads, writes and multiplies, by watching one more call."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from benchfw._binding.binding import Binding
from benchfw._binding.feed import Feed
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.program import CHECKED, TIMED
from benchfw._core.dtypes import real_dtype, roundoff
from benchfw._core.specs import TensorSpec
from benchfw._sources import holdings, snapshot
from benchfw._verify import closeness, references
from benchfw.engines._engine import ENGINES
from benchfw.engines._framework import Array, Call, Setup, ready
from benchfw.engines._ledger import Work
from benchfw.engines._numpy import counting
from benchfw.engines._numpy.ops import ReferenceOps

_MOST_PROBED = 8


def watched(prepared: PreparedCase, feed: Feed, on_numpy: bool) -> Work | None:
    """What one call reads, writes and multiplies, or None where the code cannot be watched.

    `on_numpy` says that NumPy can afford this size.
    """
    program, bound = feed.program, prepared.bound
    is_numpy = prepared.framework.engine.framework == "numpy"
    portable = references.is_portable(program) and not references.doubt(program, prepared.framework)
    if (is_numpy or (portable and on_numpy)) and not bound.layers:
        with suppress(Exception):  # It may use what NumPy's arrays lack.
            if work := _on_numpy(feed, is_numpy):
                return work
    with suppress(Exception):  # Not all that an engine compiles also runs op by op.
        framework = prepared.framework.eager()
        own = Binding(program, framework, feed.kernels)
        if program.is_staged:  # A decoding step reads none of its encoder's weights.
            own.held_weights = []
        forward = own.eager(feed.inputs)
        if program.eager_only:  # An optimiser makes its state in its first step.
            forward()
        return framework.count(own, ready(forward), feed.inputs, feed.cotangents)
    return None


def _on_numpy(feed: Feed, is_numpy: bool) -> Work | None:
    """Count a call on NumPy's arrays.

    Every float is float32 there, so the result is None for another engine's products in several
    dtypes.
    """
    program = feed.program.at()
    held = holdings.of(program.benchmark)
    if held.installed - {"numpy"}:  # Another library may take plain arrays out of ours.
        return None
    setup = Setup("cpu", program.threads, "float32", program.seed)
    numpy = counting.CountingNumPy(setup, ENGINES.built_in["numpy"]({}))
    inputs = [numpy.tensor(program.values(spec, TIMED), spec) for spec in program.specs]
    others = {id(x): counting.held(x) for x in held.arrays if type(x) is np.ndarray}
    with snapshot.restored(held.containers):
        holdings.replace(held.containers, others)
        forward = Binding(program, numpy).eager(inputs)
        outputs = [y.nbytes for y in feed.types]
        work = counting.count(forward, inputs, list(others.values()), outputs)
    given = [spec.dtype for spec in program.specs]
    floats = {real_dtype(dtype) for dtype in [*given, *ReferenceOps.casts] if roundoff(dtype)}
    if len(floats) > 1 and work.forward_flops and not is_numpy:
        return None
    own = min(floats, key=roundoff, default="float32")

    def renamed(flops: Mapping[str, float]) -> dict[str, float]:
        return {own if dtype == "float32" else dtype: count for dtype, count in flops.items()}

    return replace(
        work, forward_flops=renamed(work.forward_flops), backward_flops=renamed(work.backward_flops)
    )


def needed_by_gradients(prepared: PreparedCase) -> set[TensorSpec]:
    """The inputs whose values the gradients depend on. Given values cannot be varied, and count."""
    program, feed = prepared.program, prepared.feeds[0]
    if len(prepared.used) > _MOST_PROBED:
        return prepared.used

    def gradients(call: Call) -> list[Array]:
        found = (g for g in prepared.split(prepared.finish(call))[1] if g is not None)
        return [closeness.sample(prepared.framework.numpy(g)) for g in found]

    first, needed = gradients(prepared.calls[0]), set(prepared.used)
    for index, spec in enumerate(program.specs):
        if spec in needed and spec.data is None:
            with suppress(Exception):  # Other values may give other shapes.
                other = feed.tensor(index, program.values(spec, CHECKED))
                inputs = [*feed.inputs[:index], other, *feed.inputs[index + 1 :]]
                if closeness.identical(
                    first, gradients(prepared.step.bind(inputs, feed.cotangents))
                ):
                    needed.discard(spec)
    return needed
