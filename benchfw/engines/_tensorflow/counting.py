"""Counts the work of TensorFlow code by watching its eager ops.

The FLOPs that TensorFlow registers for a graph's nodes leave out einsum, and know no loops.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks

from benchfw._core.specs import Tensor
from benchfw.engines._framework import Call, flatten
from benchfw.engines._ledger import OUTSIDE, Ledger, Reads, Work, einsum_flops

#: These read as much of their first operand as they return.
_PICKING = ("GatherV2", "GatherNd", "ResourceGather", "ResourceGatherNd", "Slice", "StridedSlice")
_READING_NOTHING = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
#: Their result is their operand's memory.
_ALIASING = ("ReadVariableOp", "Identity", "StopGradient")
#: The ops that multiply much, or call a function. Without a formula, the FLOPs are unknown.
_MULTIPLYING = re.compile(
    r"MatMul|Conv[123D]|Einsum|LSTM|GRU|RNN|FFT|Cholesky|Solve|Inverse|Determinant|Eig|Svd|Qr|^Lu$"
    r"|Call$|PyFunc|While|If$|^Xla|^__"
)
Shape = Sequence[int]


def _nbytes(tensor: Tensor) -> int:
    return math.prod(tensor.shape) * int(tensor.dtype.size)


def _flops(
    op: str, attributes: Mapping[str, Any], given: Sequence[Shape], result: Shape
) -> float | None:
    """None for an op that has no formula here."""
    if op == "MatMul" or op.startswith("BatchMatMul"):
        is_transposed = attributes.get("transpose_a") or attributes.get("adj_x")
        return 2 * math.prod(result) * given[0][-2 if is_transposed else -1]
    if op == "Einsum":
        equation = tf.compat.as_text(attributes["equation"])
        return einsum_flops(equation, given[0], given[1], math.prod(result)) if given[1:] else 0
    if re.fullmatch(r"(Conv[23]D|DepthwiseConv2dNative)(Backprop.*)?", op):
        image = given[2] if "Backprop" in op else result
        kernel = result if "Filter" in op else given[1]
        return 2 * math.prod(image) * math.prod(kernel[: -2 if "Depthwise" in op else -1])
    return None if _MULTIPLYING.search(op) else 0


class _Watcher:
    def __init__(self) -> None:
        self.ledger = Ledger()
        #: By a tensor's id, which is never reused: that of its memory, or None if an op made it.
        self.origins: dict[int, int | None] = {}
        self.reads = Reads()

    def __call__(
        self, op: str, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        op, inputs, outputs = tf.compat.as_text(op), flatten(inputs), flatten(outputs)
        attributes = attributes or ()
        if not all(hasattr(x, "_id") and tf.executing_eagerly() for x in outputs):
            return
        tensors = [x for x in inputs if tf.is_tensor(x)]
        origins = [self.origins.get(x._id, x._id) for x in tensors]
        for y in outputs:
            self.origins[y._id] = origins[0] if op in _ALIASING else None
        if op not in (*_ALIASING, *_READING_NOTHING) and not self.ledger.in_backward:
            for index, (x, origin) in enumerate(zip(tensors, origins, strict=True)):
                self._touch(x, origin, outputs[0] if op in _PICKING and index == 0 else x)
        if outputs and tensors:
            named = dict(zip(attributes[::2], attributes[1::2], strict=True))
            flops = _flops(op, named, [x.shape for x in tensors], outputs[0].shape)
            if flops is None:
                self.ledger.opaque.add(op)
            else:
                self.ledger.multiply(flops, tensors[-1 if "Input" in op else 0].dtype.name)

    def _touch(self, x: Tensor, origin: int | None, part: Tensor) -> None:
        if origin is not None and part.shape.rank:
            size = math.inf if x.dtype == tf.resource else _nbytes(x)
            self.reads.add(origin, _nbytes(part), size)


def count(
    forward: Call, prepare_backward: Callable[[Call], Call] | None, inputs: Sequence[Tensor]
) -> Work:
    """`prepare_backward` runs the forward pass that it is given, and returns the backward one."""
    watcher = _Watcher()
    with ExitStack() as stack:
        stack.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
        tf.config.run_functions_eagerly(True)
        op_callbacks.add_op_callback(watcher)
        stack.callback(op_callbacks.remove_op_callback, watcher)
        if prepare_backward:
            backward = prepare_backward(forward)
            watcher.ledger.in_backward = True
            results = flatten(backward()[0])
        else:
            results = flatten(forward())
    ledger = watcher.ledger
    outputs = [y for y in results if isinstance(y, tf.Tensor)]
    known = {*watcher.origins, *(x._id for x in inputs)}
    if not outputs or any(y._id not in known for y in outputs):
        ledger.opaque.add(OUTSIDE)
    return Work(
        *watcher.reads.split([x._id for x in inputs]),
        sum(map(_nbytes, outputs)),
        dict(ledger.forward_flops),
        dict(ledger.backward_flops),
        frozenset(ledger.opaque),
    )
