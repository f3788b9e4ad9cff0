"""Finds what a user's code reads, writes and multiplies, by watching one more call."""

from contextlib import suppress

from benchfw._binding.binding import Binding
from benchfw._binding.feed import CHECKED, TIMED, Feed
from benchfw._binding.prepared import PreparedCase
from benchfw._core.specs import TensorSpec
from benchfw._verify import closeness, references
from benchfw.engines._engine import ENGINES
from benchfw.engines._framework import Array, Call, Setup
from benchfw.engines._ledger import Work
from benchfw.engines._numpy import counting

_MOST_PROBED = 8


def watched(prepared: PreparedCase, feed: Feed, on_numpy: bool) -> Work | None:
    """None where the code cannot be watched. `on_numpy` says that NumPy can afford this size."""
    program, bound = feed.program, prepared.bound
    is_numpy = prepared.framework.engine.framework == "numpy"
    portable = references.is_portable(program) and not references.doubt(program, prepared.framework)
    if on_numpy and (is_numpy or portable) and not bound.layers:
        with suppress(Exception):  # It may use what NumPy's arrays lack.
            setup = Setup("cpu", program.threads, "float32", program.seed)
            numpy = counting.CountingNumPy(setup, ENGINES.built_in["numpy"]({}))
            fresh = feed.program.at()
            inputs = [numpy.tensor(fresh.values(spec, TIMED), spec) for spec in fresh.specs]
            forward = Binding(fresh, numpy).eager(inputs)
            return counting.count(forward, inputs, [y.nbytes for y in feed.types])
    with suppress(Exception):  # Not all that an engine compiles also runs op by op.
        framework = prepared.framework.eager()
        own = Binding(program, framework)
        forward = own.eager(feed.inputs)
        if program.eager_only:  # An optimiser makes its state in its first step.
            forward()
        return framework.count(own, forward, feed.inputs, feed.cotangents)
    return None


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
