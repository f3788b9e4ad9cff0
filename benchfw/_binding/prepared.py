"""A program with tensors on an engine, ready to be called."""

import copy
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from benchfw._binding import results, values
from benchfw._binding.binding import Binding
from benchfw._binding.program import Program
from benchfw._binding.results import Values
from benchfw._core.errors import Unsupported, UsageError
from benchfw._core.specs import Tensor, TensorSpec, TensorType
from benchfw.engines._framework import Array, Call, Framework, Staged, flatten, ready

#: Engines trace on one set of values, and are checked on another. Further sets follow `UNSEEN`.
TIMED, CHECKED, COTANGENTS, UNSEEN = range(4)
_MOST_PROBED = 8


def cotangent_spec(output: TensorType) -> TensorSpec:
    """It is random, because a constant one would make many gradients zero."""
    return TensorSpec(output.shape, output.dtype, scale=2.0, shift=-1.0)


class Feed:
    """The tensors of one call."""

    def __init__(self, program: Program, framework: Framework) -> None:
        self.program, self.framework = program, framework
        if not framework.strided and any(s.strides for s in program.specs):
            raise Unsupported("an input is a strided PyTorch view, which only PyTorch can hold")
        self.inputs = list(map(self.tensor, program.specs))
        self.cotangents: list[Tensor] = []
        self.types: Sequence[TensorType] = ()

    def tensor(self, spec: TensorSpec) -> Tensor:
        return self.framework.tensor(self.program.values(spec, TIMED), spec)

    def expect(self, types: Sequence[TensorType]) -> None:
        """Make the cotangents for outputs of these types."""
        self.types, self.cotangents = types, self.cotangents_for(types)

    def cotangents_for(self, types: Sequence[TensorType]) -> list[Tensor]:
        program = self.program
        specs = {
            i: cotangent_spec(y)
            for i, y in enumerate(types)
            if program.backward and y.is_differentiable
        }
        return [
            self.framework.tensor(values.draw(s, (program.seed, COTANGENTS, i), program.threads), s)
            for i, s in specs.items()
        ]


class PreparedCase:
    """A case with its tensors, compiled by its engine and called once."""

    def __init__(
        self, feeds: Sequence[Feed], types: Sequence[Sequence[TensorType]] | None = None
    ) -> None:
        """`feeds` has one entry, or one for each shape of a dynamic benchmark."""
        self.feeds = feeds
        first = feeds[0]
        self.program, self.framework = first.program, first.framework
        self.bound = Binding(self.program, self.framework)
        #: The inputs that `forward` looks at.
        self.used = set(self.program.specs)
        if types is None or self.bound.layers:
            with self.bound.watching() as names:
                types = [self.framework.output_types(self.bound, feed.inputs) for feed in feeds]
            if "__dict__" not in names:
                self.used = self.program.specs_under(names)
            self.bound.collect_weights()
        self._require_results(types[0])
        for feed, outputs in zip(feeds, types, strict=True):
            feed.expect(outputs)
        start = time.perf_counter()
        self.step = self.framework.step(self.bound, first.inputs, first.cotangents)
        self.calls = [self.step.bind(feed.inputs, feed.cotangents) for feed in feeds]
        #: False where the mode is `both` and yet no backward pass runs.
        self.has_gradients = any(g is not None for g in self.split(self.finish(self.calls[0]))[1])
        self.first_call_us = (time.perf_counter() - start) * 1e6
        self._compiled = self.framework.compilations(self.step)

    def _require_results(self, types: Sequence[TensorType]) -> None:
        if not types:
            raise UsageError(
                "forward returns no tensor, so nothing shows that the work is done; "
                "return every result"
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
        view.program = self.feeds[-1].program
        return view

    def keep_restoring(self, indices: Sequence[int]) -> None:
        """From now on, these inputs get their first values back before each timed call."""
        if indices:
            self.calls = [
                self._restoring(*pair, indices) for pair in zip(self.feeds, self.calls, strict=True)
            ]

    def _restoring(self, feed: Feed, call: Call, indices: Sequence[int]) -> Call:
        framework = self.framework
        pairs = [(feed.inputs[i], feed.tensor(feed.program.specs[i])) for i in indices]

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
        return results.on_host(self.framework, outputs, gradients, self.bound.keys)

    def tensors(self, inputs: Sequence[Array]) -> list[Tensor]:
        specs = self.program.specs
        return [self.framework.tensor(x, spec) for x, spec in zip(inputs, specs, strict=True)]

    def seeded_cotangents(self, inputs: Sequence[Array]) -> list[Tensor]:
        """Cotangents that fit the outputs for these inputs, whose shapes may depend on values."""
        feed = self.feeds[0]
        if not self.program.backward or self.program.is_built_in:
            return feed.cotangents
        types = self.framework.output_types(self.bound, self.tensors(inputs))
        return feed.cotangents if list(types) == list(feed.types) else feed.cotangents_for(types)

    def call_on(self, inputs: Sequence[Array], cotangents: Sequence[Array] | None = None) -> Call:
        """The timed call's code, bound to other values."""
        if cotangents is None:
            return self.step.bind(self.tensors(inputs), self.seeded_cotangents(inputs))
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


def tensor_of(framework: Framework, array: Array, spec: TensorSpec) -> Tensor:
    """From values of any dtype and layout."""
    return framework.tensor(values.in_layout(values.rounded(array, spec.dtype), spec.layout), spec)
