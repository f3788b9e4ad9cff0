"""A program with tensors on an engine, ready to be called."""

import copy
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from benchfw._binding import in_place, results, rewriting, values
from benchfw._binding.binding import Binding
from benchfw._binding.feed import Feed
from benchfw._binding.kernels import kernels_of
from benchfw._binding.results import Values
from benchfw._core import machine
from benchfw._core.errors import Unsupported, UsageError
from benchfw._core.ops.weights import kernel_order
from benchfw._core.specs import Tensor, TensorSpec, TensorType
from benchfw._protocol import Footprint
from benchfw.engines._framework import Array, Call, Framework, Staged, flatten, ready

_MOST_PROBED = 8
#: From this many elements on, mapping fresh memory for inputs takes far longer than filling it.
_LARGE = 1 << 23
#: On a GPU an allocator holds more than its tensors, and a process has its context and libraries.
_CACHED, _GPU_PROCESS_BYTES = 1.5, 1 << 30


class PreparedCase:
    """A case with its tensors, compiled by its engine and called once."""

    def __init__(
        self,
        feeds: Sequence[Feed],
        types: Sequence[Sequence[TensorType]] | None = None,
        kernels: frozenset[int] = frozenset(),
        constants: frozenset[int] = frozenset(),
    ) -> None:
        """`feeds` has one entry, or one for each shape of a dynamic benchmark.

        Unless `types` is given, it is found by a call, and so are `kernels` and `constants`.
        """
        self.feeds = feeds
        first = feeds[0]
        self.program, self.framework = first.program, first.framework
        self.bound = Binding(self.program, self.framework)
        #: The inputs that `forward` looks at.
        self.used = set(self.program.specs)
        if types is None or self.bound.layers:
            with self.bound.watching() as names:
                types = [self.framework.output_types(self.bound, feed.inputs) for feed in feeds]
            if not (types[0] or self.program.results_in):
                in_place.find_results([feed.program for feed in feeds], self.framework)
                self.bound = Binding(self.program, self.framework)
                types = [self.framework.output_types(self.bound, feed.inputs) for feed in feeds]
            if "__dict__" not in names:
                self.used = self.program.specs_under(names)
            self.bound.collect_weights()
            kernels = kernels_of(first, names, self.used, types[0])
            constants = self.framework.constants_among(self.bound, first.inputs)
        self.bound.kernels, self.bound.constants = kernels, constants
        self.bound.changing = _changing(feeds)
        self._require_results(types[0])
        for feed, outputs in zip(feeds, types, strict=True):
            feed.expect(outputs)
            feed.hold_as_kernels(kernels)
            feed.program.constants = {feed.program.specs[index] for index in constants}
        start = time.perf_counter()
        self.step = rewriting.step(self.bound, first.inputs, first.cotangents)
        self.calls = [self.step.bind(feed.inputs, feed.cotangents) for feed in feeds]
        #: On an eager engine: the copy of the benchmark that holds what those calls store.
        self.instance = self.bound.instance
        #: False where the mode is `both` and yet no backward pass runs.
        self.has_gradients = any(g is not None for g in self.split(self.finish(self.calls[0]))[1])
        #: When the first call began and ended.
        self.span = start, time.perf_counter()
        self.first_call_us = (self.span[1] - start) * 1e6
        self._compiled = self.framework.compilations(self.step)
        #: The size of the copies that changed inputs are restored from.
        self.spare_bytes = 0
        self._reused: list[Tensor] = []

    def _require_results(self, types: Sequence[TensorType]) -> None:
        if not types and self.program.backward:
            raise Unsupported("no gradient: forward returns no tensor of this engine's")
        if not types:
            raise UsageError(
                "forward returns no tensor and changes no input, so nothing shows that the work is "
                "done; return every result"
            )
        if not self.program.backward:
            return
        if not any(output.is_differentiable for output in types):
            raise Unsupported("no gradient: no output is floating-point")
        if not self.bound.weights and not any(s.requires_grad for s in self.program.specs):
            raise Unsupported("no gradient: no input has requires_grad=True")

    def last_shape(self) -> "PreparedCase":
        """The same step, seen as if the last of a dynamic benchmark's shapes were its only one."""
        view = copy.copy(self)
        view.feeds, view.calls = self.feeds[-1:], self.calls[-1:]
        view.program, view._reused = self.feeds[-1].program, []
        return view

    def keep_restoring(self, indices: Sequence[int]) -> None:
        """From now on, these inputs get their first values back before each timed call."""
        if indices:
            self.calls = [
                self._restoring(*pair, indices) for pair in zip(self.feeds, self.calls, strict=True)
            ]

    def _restoring(self, feed: Feed, call: Call, indices: Sequence[int]) -> Call:
        framework = self.framework
        pairs = [(feed.inputs[i], feed.tensor(i)) for i in indices]
        self.spare_bytes += sum(feed.program.specs[i].nbytes for i in indices)

        def prepare() -> Call:
            for tensor, source in pairs:
                framework.copy_into(tensor, source)
            framework.wait(None)
            return ready(call)

        return Staged(prepare)

    def drop_ignored_inputs(self) -> None:
        """Take out of `used` the inputs that `forward` is handed but does without."""
        inputs = self.feeds[0].inputs
        for index, spec in enumerate(self.program.specs):
            if spec in self.used and 1 < len(self.used) <= _MOST_PROBED:
                with suppress(Exception):
                    result = self.finish(
                        self.bound.eager([*inputs[:index], object(), *inputs[index + 1 :]])
                    )
                    if all(self.framework.type_of(y) for y in flatten(result)):
                        self.used.discard(spec)

    @property
    def recompiles(self) -> int | None:
        """Compilations since the first call, where the shapes change."""
        now = self.framework.compilations(self.step)
        if len(self.feeds) == 1 or now is None or self._compiled is None:
            return None
        return now - self._compiled

    def footprint(self) -> Footprint:
        """The most that this process has taken, since its peaks were last reset."""
        framework = self.framework
        if not framework.on_gpu:
            return Footprint(machine.peak_memory())
        tensors = framework.device_memory_peak(self.step)
        return Footprint(machine.peak_memory(), round(tensors * _CACHED) + _GPU_PROCESS_BYTES)

    def finish(self, call: Call) -> Any:
        result = call()
        self.framework.wait(result)
        return result

    def split(self, result: Any) -> tuple[list[Tensor], list[Tensor]]:
        """The outputs and the gradients in what a call returned."""
        outputs, gradients = result if self.program.backward else (result, ())
        return [y for y in flatten(outputs) if self.framework.type_of(y)], list(gradients)

    def on_host(self, result: Any) -> Values:
        outputs, gradients = result if self.program.backward else (result, ())
        found = results.on_host(self.framework, outputs, gradients, self.bound.keys)
        restored = list(found.gradients)
        for place, (index, g) in enumerate(zip(self.bound.wanted, restored, strict=False)):
            if g is not None and index in self.bound.kernels:
                restored[place] = g.transpose(np.argsort(kernel_order(g.ndim)))
        return Values(found.results, restored)

    def tensors(self, inputs: Sequence[Array]) -> list[Tensor]:
        """Tensors with these values, apart from the timed ones. Large ones are reused next time."""
        framework, specs = self.framework, self.program.specs
        if self._reused and all(map(framework.refill, self._reused, inputs, specs)):
            return self._reused
        made = [self.feeds[0].tensor(index, x) for index, x in enumerate(inputs)]
        if framework.mutable and self.program.elements >= _LARGE:
            self._reused = made
        return made

    def free_tensors(self) -> None:
        """Free the tensors that `tensors` keeps for reuse."""
        self._reused = []

    def seeded_cotangents(self, inputs: Sequence[Array]) -> list[Tensor]:
        """Cotangents that fit the outputs for these inputs, whose shapes may depend on values."""
        feed = self.feeds[0]
        if not (self.program.backward and self.program.is_users):
            return feed.cotangents
        types = self.framework.output_types(self.bound, self.tensors(inputs))
        return feed.cotangents if list(types) == list(feed.types) else feed.cotangents_for(types)

    def call_on(self, inputs: Sequence[Array], cotangents: Sequence[Array] | None = None) -> Call:
        """The timed call's code, bound to other values."""
        if cotangents is None:
            seeded = self.seeded_cotangents(inputs)  # First, since its call may change the inputs.
            return self.step.bind(self.tensors(inputs), seeded)
        dtypes = [output.dtype for output in self.feeds[0].types if output.is_differentiable]
        seeds = [
            tensor_of(self.framework, c, TensorSpec(c.shape, dtype))
            for c, dtype in zip(cotangents, dtypes, strict=True)
        ]
        return self.step.bind(self.tensors(inputs), seeds)

    def evaluate(
        self, inputs: Sequence[Array], cotangents: Sequence[Array] | None = None
    ) -> Values:
        return self.on_host(self.finish(self.call_on(inputs, cotangents)))


def _changing(feeds: Sequence[Feed]) -> dict[int, list[int]]:
    """By an input's index, the dimensions in which the feeds differ."""
    found = {}
    for index, specs in enumerate(zip(*(feed.program.specs for feed in feeds), strict=False)):
        extents = zip(*(spec.shape for spec in specs), strict=False)
        found[index] = [dim for dim, each in enumerate(extents) if len(set(each)) > 1]
    return found


def tensor_of(framework: Framework, array: Array, spec: TensorSpec) -> Tensor:
    """A tensor of that spec, from values of any dtype and layout."""
    return framework.tensor(values.in_layout(values.rounded(array, spec.dtype), spec.layout), spec)
