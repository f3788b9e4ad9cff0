"""One call on the user's own arrays. What does not fit is `Unsupported`, with the cause."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from benchfw._binding import values
from benchfw._binding.binding import Binding
from benchfw._binding.feed import Feed
from benchfw._binding.open_case import OpenCase
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.program import CHECKED, Program
from benchfw._core.arrays import Stored, store
from benchfw._core.errors import Unsupported, unknown
from benchfw._core.specs import TensorSpec
from benchfw._protocol import Evaluated, Given
from benchfw.engines._framework import Array

Config = tuple[Any, ...]
Arrays = Mapping[str | int, Stored]


def _matched(program: Program, given: Arrays) -> dict[TensorSpec, Stored]:
    named = program.named()
    names = list(named)
    found = {}
    for key, array in given.items():
        if isinstance(key, int) and key >= len(names):
            raise Unsupported(f"its inputs are {', '.join(names)}, and {len(given)} were given")
        # An input that has an op's name is held under another.
        name = names[key] if isinstance(key, int) else key if key in named else f"_{key}_"
        if name not in named:
            raise Unsupported(str(unknown("input", str(key), names)))
        spec = named[name]
        if array.shape != spec.shape:
            raise Unsupported(
                f"at config {list(program.case.config)}, {name} has the shape {spec.shape}, "
                f"not {array.shape}; pass the config that fits"
            )
        if array.is_float and not spec.is_differentiable:
            raise Unsupported(f"{name} is {spec.dtype}, not {array.dtype}")
        if 0 in (spec.strides or ()):
            raise Unsupported(f"{name} is a broadcast view, which cannot hold other values")
        found[spec] = array
    return found


def _candidates(configs: Sequence[Config], given: Arrays) -> Iterator[Config]:
    yield from configs
    # Most configs start with the first input's shape.
    for array in list(given.values())[:1]:
        yield from ((*array.shape, *config[len(array.shape) :]) for config in configs)


def _fitting(program: Program, given: Given) -> Program:
    for config in _candidates(given.configs, given.inputs):
        with suppress(Exception):  # Not every config is a valid one.
            _matched(candidate := program.at(config), given.inputs)
            return candidate
    return program


def _cotangents(prepared: PreparedCase, given: Sequence[Stored] | None) -> list[Array] | None:
    if not prepared.program.backward:
        return None
    shapes = [output.shape for output in prepared.feeds[0].types if output.is_differentiable]
    if given is None:
        return [np.ones(shape, np.float32) for shape in shapes]
    if [array.shape for array in given] != shapes:
        raise Unsupported(
            f"the cotangents need the shapes {shapes}, not {[c.shape for c in given]}"
        )
    return [array.array() for array in given]


def evaluate(opened: OpenCase, given: Given) -> Evaluated:
    program = _fitting(opened.program, given)
    own = _matched(program, given.inputs)
    Binding(program, opened.framework).require_support()
    inputs = {
        spec: values.in_layout(values.rounded(own[spec].array(), spec.dtype), spec.layout)
        if spec in own
        else program.values(spec, CHECKED)
        for spec in program.specs
    }
    prepared = PreparedCase([Feed(program, opened.framework)])
    found = prepared.evaluate(list(inputs.values()), _cotangents(prepared, given.cotangents))
    names = {spec: name.strip("_") for name, spec in program.named().items()}
    sources = {names[s]: x for s, x in inputs.items() if s.requires_grad and program.backward}
    for index, weight in enumerate(prepared.bound.weights):
        sources[f"weights[{index}]"] = opened.framework.numpy(weight)
    return Evaluated(
        program.case.config,
        {names[spec]: store(x, "an input") for spec, x in inputs.items()},
        [store(y, "an output") for y in found.outputs],
        {
            name: store(np.zeros_like(x) if gradient is None else gradient, "a gradient")
            for (name, x), gradient in zip(sources.items(), found.gradients, strict=True)
        },
    )
