"""Writes an open case as code that needs no benchfw, and proves that it computes the same."""

import ast
import hashlib
import importlib
import inspect
import itertools
import linecache
import os
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from benchfw._binding.binding import Binding
from benchfw._binding.feed import Feed, cotangent_spec
from benchfw._binding.kernels import kernels_of
from benchfw._binding.open_case import OpenCase
from benchfw._binding.program import CHECKED, Program
from benchfw._bug_report import source_code
from benchfw._bug_report.privacy import anonymous
from benchfw._bug_report.source_code import NotStandalone, SourceWriter, literal
from benchfw._core.arrays import Stored, store
from benchfw._core.errors import Unsupported, explain
from benchfw._core.ops import Ops
from benchfw._core.ops.weights import kernel_order, stand_in
from benchfw._core.specs import Composite, Distribution, Layout, TensorSpec
from benchfw._protocol import Reproduction
from benchfw._sources import expressions
from benchfw._sources.definitions import Definition, definition_of
from benchfw._sources.functions import call_with, slots_in
from benchfw._verify import closeness
from benchfw.engines._engine import Function
from benchfw.engines._framework import Framework, flatten


def _attributes(tree: ast.AST, owner: str) -> list[str]:
    """What is read from the variable `owner`."""
    found = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return [node.attr for node in found if getattr(node.value, "id", None) == owner]


class BodyWriter:
    """Writes the body of a function that returns the benchmark as a function of its inputs."""

    def __init__(self, program: Program, framework: Framework, layers: Sequence[str] = ()) -> None:
        """`layers` has the code for each of those that the benchmark holds."""
        self.program, self.framework = program, framework
        self.constants: dict[str, str] = {}
        self.source = SourceWriter(["inputs", "Benchmark", "Ops"])
        bound, feed = Binding(program, framework), Feed(program, framework)
        for identity, code in zip(bound.layer_ids, layers, strict=False):
            self.source.know(identity, code)
            self.source.reserve(code.partition("[")[0])
        #: The attributes and methods that a call reaches.
        self._read: set[str]
        with bound.watching() as self._read:
            types = framework.output_types(bound, feed.inputs)
        self.kernels = kernels_of(feed, self._read, program.specs_under(self._read), types)

    def body(self) -> str:
        definition = definition_of(self.program.cls)
        own = self._function(definition) if definition else self._benchmark()
        if self.kernels:
            each = f"{self.source.code_for(stand_in)}(x) if i in {sorted(self.kernels)} else x"
            own[-1] = own[-1].replace("return", "_forward =", 1)
            own += [f"return lambda *xs: _forward(*[{each} for i, x in enumerate(xs)])"]
        return "\n".join([*sorted(self.source.imports), *self.source.definitions, *own])

    def _function(self, definition: Definition) -> list[str]:
        inputs, source = definition.inputs, self.source
        values = dict(zip(inputs.sets, self.program.benchmark.config(), strict=False))
        scope: dict[str, Any] = {"_function": definition.function}
        for name in {*definition.names} - {"ops", *inputs.names}:
            if name in values and (text := literal(values[name])):
                self.constants[name] = text
            elif name in values:
                scope[name] = values[name]
            elif name in expressions.MODULES:
                scope[name] = importlib.import_module(expressions.MODULES[name])
        for name in [*self.constants, "ops"]:
            source.reserve(name)
        code = definition.code
        if definition.build:
            code = code.replace(
                "_self._built", source.code_for(vars(self.program.benchmark)["_built"])
            )
        call = f"lambda {', '.join(inputs.names)}: (\n{code}\n)"
        tree: Any = ast.parse(call, mode="eval")
        if definition.function is not None:
            tree.body.body.func.id = self._callable(scope.pop("_function"))
        source.rewrite(tree, scope)
        lines = []
        if "ops" in definition.names:
            used = sorted(self._read.intersection(expressions.OPS))
            lines = [self._class("Ops", self.framework.ops(), used), "ops = Ops()"]
        return [*lines, f"return {ast.unparse(tree)}"]

    def _callable(self, function: Any) -> str:
        """Code for the function. From `benchfw.model`, it is a model with its fixed arguments."""
        if not (isinstance(function, partial) and function.func is call_with):
            return self.source.code_for(function)
        model, args, kwargs = function.args
        for slot in slots_in([args, kwargs]):
            self.source.know(id(slot), f"inputs[{slot.index}]")
        words = [*map(self.source.code_for, args)]
        words += [f"{name}={self.source.code_for(value)}" for name, value in kwargs.items()]
        return f"(lambda *inputs: {self.source.code_for(model)}({', '.join(words)}))"

    def _benchmark(self) -> list[str]:
        benchmark = self.program.benchmark
        spread = bool(inspect.signature(benchmark.forward).parameters)
        spread = spread and hasattr(benchmark, "inputs")
        used = sorted(name for name in self._read if not name.startswith("__"))
        cls = self._class("Benchmark", benchmark, used, follow=False)
        call = "(b := Benchmark(inputs)).forward(*b.inputs)"
        return [cls, f"return lambda *inputs: {call if spread else 'Benchmark(inputs).forward()'}"]

    def _class(
        self, title: str, instance: object, wanted: Iterable[str], follow: bool = True
    ) -> str:
        """A class with just those of the instance's attributes and methods that calls reach."""
        methods, fields = [], []
        classes = [type(instance), self.framework.ops]
        pending, seen = list(wanted), set()
        while pending:
            if (name := pending.pop(0)) in seen:
                continue
            seen.add(name)
            if name in vars(instance):
                fields.append(f"self.{name} = {self._field(name, vars(instance)[name])}")
                continue
            # As in binding, the framework's ops stand behind the benchmark's own classes.
            owners = [c for cls in classes for c in cls.__mro__ if name in vars(c)]
            owners.sort(key=lambda owner: owner is Ops)
            if not owners:
                continue
            member = vars(owners[0])[name]
            function = getattr(member, "fget", None) or getattr(member, "__func__", member)
            if not isinstance(function, FunctionType):
                fields.append(f"self.{name} = {self.source.code_for(getattr(owners[0], name))}")
                continue
            decorator = "" if function is member else f"@{type(member).__name__}\n"
            methods.append(decorator + self.source.definition(function, name))
            tree = source_code.syntax_of(function)
            if follow and tree.args.args and not isinstance(member, staticmethod):
                pending += _attributes(tree, tree.args.args[0].arg)
        if title != "Ops":
            methods.insert(0, "def __init__(self, inputs):\n" + _indented(fields or ["pass"]))
        return f"class {title}:\n{_indented(methods or ['pass'])}"

    def _field(self, name: str, value: Any) -> str:
        if (text := literal(value)) and self.source.reserve(name):
            self.constants[name] = text
            return name
        return self._value(value)

    def _value(self, value: Any) -> str:
        if id(value) in self.program.slots:
            return f"inputs[{self.program.slots[id(value)]}]"
        if isinstance(value, Composite):
            title = type(value).__name__.lstrip("_")
            cls = self._class(title, value, ["__call__"])
            return f"{self.source.name_for(value, title, lambda _: cls)}(inputs)"
        if type(value) not in (list, tuple):
            return self.source.code_for(value)
        slots = [self.program.slots.get(id(item)) for item in value]
        if slots and slots == list(range(len(self.program.slots))):
            return f"{type(value).__name__}(inputs)"
        return source_code.sequence(value, self._value)


def _indented(blocks: Sequence[str]) -> str:
    return textwrap.indent("\n".join(blocks), "    ")


def scaling(spec: TensorSpec) -> str:
    """The code that follows a random draw to give it the spec's scale and shift."""
    scale = f" * {spec.scale}" if spec.scale != 1 else ""
    shift = f" + {spec.shift}" if spec.shift != 0 else ""
    return scale + shift


def _values(program: Program, spec: TensorSpec, arrays: dict[str, Stored]) -> str:
    if spec.data is not None:
        stored = store(program.values(spec, CHECKED), "an input")
        key = hashlib.sha256(repr(stored).encode() + stored.content).hexdigest()[:8]
        arrays[key] = stored
        text = f"given({key!r})"
    else:
        text = {
            Distribution.UNIFORM: f"rng.random({spec.shape})",
            Distribution.NORMAL: f"rng.standard_normal({spec.shape})",
            Distribution.INTEGERS: f"rng.integers(0, {int(spec.parameter)}, {spec.shape})",
            Distribution.MASK: f"rng.random({spec.shape}) < {spec.parameter}",
        }[spec.distribution]
        text += scaling(spec)
    if spec.layout is not Layout.CONTIGUOUS:
        text = f"stored_as({text}, {spec.layout.order(spec.ndim)})"
    return text


def _feed(
    program: Program, framework: Framework, kernels: Collection[int], arrays: dict[str, Stored]
) -> str:
    specs = list(program.specs)
    if program.backward:
        types = framework.output_types(Binding(program, framework), Feed(program, framework).inputs)
        specs += [cotangent_spec(output) for output in types if output.is_differentiable]
    inputs = []
    for index, spec in enumerate(specs):
        text = _values(program, spec, arrays)
        text = f"({text}).transpose({kernel_order(spec.ndim)})" if index in kernels else text
        strides = f", {spec.strides}" if spec.strides else ""
        inputs.append(f"({text}, {spec.dtype!r}, {spec.requires_grad}{strides})")
    runs = [(text, len(list(same))) for text, same in itertools.groupby(inputs)]
    return f"[{', '.join(t if n == 1 else f'*({t} for _ in range({n}))' for t, n in runs)}]"


def made(body: str, constants: Mapping[str, str], namespace: dict[str, Any]) -> Function:
    exec(f"def make({', '.join(constants)}):\n{_indented([body])}", namespace)
    return namespace["make"](**{name: eval(text) for name, text in constants.items()})


def prove(function: Function, writer: BodyWriter) -> None:
    """Raises `NotStandalone` unless it gives the results of the writer's benchmark."""
    program, framework = writer.program, writer.framework
    feed = Feed(program, framework)
    feed.hold_as_kernels(writer.kernels)

    def outputs(call: Any) -> list[Any]:
        tensors = [feed.tensor(*pair) for pair in enumerate(program.inputs(CHECKED))]
        return [framework.numpy(y) for y in flatten(call(*tensors)) if framework.type_of(y)]

    theirs = Binding(program, framework, writer.kernels).function
    want, got = outputs(theirs), outputs(function)
    same_types = [(y.shape, y.dtype) for y in got] == [(y.shape, y.dtype) for y in want]
    # Values that differ from call to call anyway can only be held to their types.
    if not same_types or (
        not closeness.identical(got, want) and closeness.identical(outputs(theirs), want)
    ):
        raise NotStandalone("its code computes something else outside benchfw")


def know_cells(sources: Mapping[str, Sequence[str]]) -> None:
    for name, lines in sources.items():
        linecache.cache.setdefault(name, (0, None, list(lines), name))


def reproduce(opened: OpenCase, sources: Mapping[str, Sequence[str]]) -> Reproduction:
    """`sources` has the text of a notebook's cells. Raises `Unsupported` with the cause."""
    know_cells(sources)
    program, framework, arrays = opened.program, opened.framework, dict[str, Stored]()
    try:
        if program.backward_alone:
            raise NotStandalone("a script times whole calls; use --mode=both")
        if program.eager_only:
            raise NotStandalone(f"it {program.eager_only}, which cannot be written as code")
        if (bound := Binding(program, framework)).layers:
            raise NotStandalone("it holds a layer object, which cannot be written as code")
        writer = BodyWriter(program, framework)
        body = anonymous(writer.body())
        constants = {anonymous(name): anonymous(text) for name, text in writer.constants.items()}
        prove(made(body, constants, {}), writer)
    except NotStandalone as reason:
        raise Unsupported(str(reason)) from None
    except Exception as error:
        raise Unsupported(f"its code does not run outside benchfw ({explain(error)})") from None
    feeds = tuple(_feed(variant, framework, writer.kernels, arrays) for variant in opened.variants)
    parts = framework.script_parts(bound, Feed(program, framework).inputs)
    if "gradients" in parts:
        parts["inputs"] = len(program.specs)
    source = SourceWriter(os=os, np=np, partial=partial)
    engine = {key: source.code_for(part) for key, part in parts.items()}
    return Reproduction(body, constants, feeds, arrays, engine, source.imports, source.definitions)
