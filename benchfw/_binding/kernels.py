"""Finds the weights that a framework can hold in its own order; see `_core/ops/weights.py`."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from benchfw._binding.binding import Binding
from benchfw._binding.feed import Feed
from benchfw._core.specs import Composite, TensorSpec, TensorType

_CONVERTED = (
    "a weight of {} is converted from PyTorch's layout in every call, because it is no input or "
    "has other uses"
)


def kernels_of(
    feed: Feed, read: Collection[str], used: Collection[TensorSpec], types: Sequence[TensorType]
) -> frozenset[int]:
    """The indices of the inputs for which `forward` works with a stand-in.

    `read` are the attributes that a call has read, and `types` those of its outputs.
    """
    program, framework = feed.program, feed.framework
    attributes = vars(program.benchmark)
    ops = sorted(name for name in framework.kernel_ops if name in read and name not in attributes)
    layers = any(isinstance(attributes.get(name), Composite) for name in read)
    if not (ops or (layers and framework.kernel_ops)):
        return frozenset()
    found = set()
    for index, spec in enumerate(program.specs):
        if spec in used and spec.is_differentiable and spec.ndim > 1:
            with suppress(Exception):  # Any other use of a stand-in raises.
                inputs = list(feed.inputs)
                inputs[index] = feed.as_kernel(index)
                trial = Binding(program, framework, [index])
                if list(framework.output_types(trial, inputs)) == list(types):
                    found.add(index)
    if ops and not found and (note := _CONVERTED.format(" or ".join(ops))) not in framework.notes:
        framework.notes.append(note)
    return frozenset(found)
