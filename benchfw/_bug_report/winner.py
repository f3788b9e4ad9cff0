"""`--script`: a case as it stands and on its engine, as a program that needs no benchfw."""

import importlib.util
import io
import math
import pickle
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from benchfw._binding import values
from benchfw._binding.open_case import OpenCase
from benchfw._binding.program import TIMED, Program
from benchfw._bug_report import extraction
from benchfw._bug_report.source_code import NotStandalone, SourceWriter
from benchfw._bug_report.statements import statement
from benchfw._core.dtypes import roundoff
from benchfw._core.errors import Unsupported, explain
from benchfw._core.ops.weights import kernel_order
from benchfw._core.specs import Distribution, Layout, TensorSpec
from benchfw._protocol import Script
from benchfw._sources import pickling
from benchfw.engines._framework import Array, Framework, OnnxFile, only_tensors
from benchfw.engines._script_lines import Line

#: The template's own names, and those that engines' lines set.
_TAKEN = (
    *("DATA", "arrays", "calibration", "call", "compiled", "example", "folder", "forward"),
    *(
        "graph",
        "inputs",
        "make",
        "model",
        "module",
        "named",
        "path",
        "net",
        "reference",
        "samples",
        "spec",
    ),
)


def drawn(key: tuple[int, ...], shape: tuple[int, ...], draw: Callable[..., Array]) -> Array:
    count = math.prod(shape)
    chunks = range(count // values.CHUNK + 1)
    parts = [draw(np.random.Generator(np.random.SFC64((*key, i))), values.CHUNK) for i in chunks]
    return np.concatenate(parts)[:count].reshape(shape)


def stored_as(x: Array, order: Sequence[int]) -> Array:
    return x.transpose(order).copy().transpose(np.argsort(order))


def _drawing(program: Program, spec: TensorSpec) -> str | None:
    """Code for its values in the variable `draw`, unless a few words would not give them."""
    is_float = bool(roundoff(spec.dtype)) and not spec.dtype.startswith("complex")
    call = {
        Distribution.UNIFORM: "rng.random(n, 'float32')" if is_float else None,
        Distribution.NORMAL: "rng.standard_normal(n, 'float32')" if is_float else None,
        Distribution.INTEGERS: f"rng.integers(0, {int(spec.parameter)}, n)",
        Distribution.MASK: f"rng.random(n) < {spec.parameter}",
    }.get(spec.distribution)
    if not call or spec.data is not None or spec.strides:
        return None
    call += extraction.scaling(spec)
    seed, _, origin = program.key(spec, TIMED)
    key = f"({seed}, {TIMED if spec in program.constants else 'draw'}, {origin})"
    dtype = values.host_dtype(spec.dtype)
    return f"drawn({key}, {spec.shape}, lambda rng, n: {call}).astype({dtype!r})"


class _WithoutBenchfw(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "benchfw":
            raise NotStandalone(f"its layers hold benchfw's {name}")
        return super().find_class(module, name)


class _Writer:
    def __init__(self, opened: OpenCase) -> None:
        self._program, self._framework = opened.program, opened.framework
        self._bound, self._inputs = opened.uncompiled()
        self._source = SourceWriter(_TAKEN, np=np)
        #: What the script reads from the file beside it.
        self.data: dict[str, Any] = {}
        self._kernels: frozenset[int] = frozenset()

    def parts(self) -> dict[str, str]:
        """The script's parts, by their names in the template."""
        source, framework = self._source, self._framework
        file = self._program.onnx_file
        model = _from_onnx(file) if file else self._model()
        lines = framework.script_lines(self._bound, self._inputs)
        recipe = framework.recipe(self._bound, self._inputs)
        steps = [*recipe.set_up, *framework.engine._switches()]
        set_up = [statement(Line(None, step), source) for step in steps]
        if framework.engine.framework == "torch":
            set_up.append(
                f"{source.code_for(importlib.import_module('torch'))}.set_grad_enabled(False)"
            )
        calibrates = any("calibration" in line.arguments for line in lines)
        return {
            "set_up": "\n".join(set_up),
            "model": model,
            "inputs": self._arrays(calibrates) + self._tensors(recipe.tensor),
            "way": "\n".join(statement(line, source) for line in lines),
            "wait": ""
            if framework.waits_for_nothing
            else f"\n    {source.code_for(framework.wait)}(result)",
            "on_host": "y.float()" if framework.engine.framework == "torch" and not file else "y",
            "threads": str(framework.setup.threads),
            "flat": source.code_for(only_tensors),
            "imports": "\n".join(sorted(source.imports)),
            "definitions": "\n\n".join(source.definitions),
        }

    def _model(self) -> str:
        """Sets `forward`, and `model` if there are layers."""
        layers, eager = self._bound.layers, self._framework.eager()
        names = ["model"] if len(layers) == 1 else [f"model[{i}]" for i in range(len(layers))]
        writer = extraction.BodyWriter(self._program, eager, names)
        body, self._kernels = writer.body(), writer.kernels

        def proved(namespace: dict[str, Any]) -> None:
            extraction.prove(extraction.made(body, writer.constants, namespace), writer)

        constants = ", ".join(f"{name}={text}" for name, text in writer.constants.items())
        make = f"def make({constants}):\n{textwrap.indent(body, '    ')}"
        if not layers:
            proved({})
            return make
        if loading := self._loading_code():
            with suppress(Exception):  # Its weights may come out otherwise, and are then stored.
                exec(f"import sys, torch\n{loading}", namespace := dict[str, Any]())
                proved(namespace)
                return f"{loading}\n\n{make}"
        self.data["model"] = _together(layers, eager)
        proved({"model": _WithoutBenchfw(io.BytesIO(_pickled(self.data["model"]))).load()})
        return f'model = DATA["model"]\n\n{make}'

    def _loading_code(self) -> str | None:
        if (code := self._program.benchmark._loading_code) is None:
            return None
        *before, constructor = code.split("\n")
        return "\n".join(
            [
                *before,
                f"torch.manual_seed({self._program.seed})",
                constructor,
                f"model.to(torch.{self._framework.setup.dtype}).requires_grad_(False)",
            ]
        )

    def _arrays(self, calibrates: bool) -> str:
        program, calibration = self._program, self._bound.calibration
        drawings = [_drawing(program, spec) for spec in program.specs]
        if None in drawings:
            self.data["inputs"] = list(map(np.array, program.judged_inputs()))
            lines = ['arrays = DATA["inputs"]']
            if calibrates:
                self.data["calibration"] = [list(map(np.array, xs)) for xs in calibration.sets()]
                lines.append('calibration = DATA["calibration"]')
        else:
            self._source.code_for(drawn)
            listed = "".join(f"        {each},\n" for each in drawings)
            lines = [
                f"def example(draw):\n    return [\n{listed}    ]\n",
                f"arrays = example({TIMED})",
            ]
            if calibrates:
                lines.append(f"calibration = [example(draw) for draw in {calibration.draws}]")
        return "\n".join(lines)

    def _tensors(self, tensor: Callable[..., Any]) -> str:
        made = []
        for index, spec in enumerate(self._program.specs):
            text = f"arrays[{index}]"
            if spec.layout is not Layout.CONTIGUOUS and self._framework.strided:
                text = f"{self._source.code_for(stored_as)}({text}, {spec.layout.order(spec.ndim)})"
            if index in self._kernels:
                text += f".transpose({kernel_order(spec.ndim)})"
            strides = f", {spec.strides}" if spec.strides and self._framework.strided else ""
            made.append(f"{self._source.code_for(tensor)}({text}, {spec.dtype!r}, False{strides})")
        return f"\ninputs = [{', '.join(made)}]"


def _pickled(value: object) -> bytes:
    return pickling.pickled(value, "its layers", for_script=True)


def _together(layers: Sequence[Any], framework: Framework) -> Any:
    if len(layers) == 1:
        return layers[0]
    is_torch = framework.engine.framework == "torch"
    return importlib.import_module("torch.nn").ModuleList(layers) if is_torch else list(layers)


def _from_onnx(file: OnnxFile) -> str:
    """Code that runs an ONNX file on the default runtime."""
    given = f"{{name: x.numpy() for name, x in zip({list(file.inputs)}, inputs)}}"
    if importlib.util.find_spec("onnxruntime"):
        load = f"import onnxruntime\n    session = onnxruntime.InferenceSession({file.path!r})"
        call = f"session.run(None, {given})"
    else:
        exact = {"EXECUTION_MODE_HINT": "ACCURACY"}
        load = f"import openvino\n    run = openvino.compile_model({file.path!r}, 'CPU', {exact})"
        call = f"run({given}).to_tuple()"
    return f"def make():\n    {load}\n    return lambda *inputs: {call}"


def script(
    opened: OpenCase, cells: Mapping[str, Sequence[str]], about: str, data_file: str
) -> Script:
    """Raises `Unsupported` with the cause."""
    extraction.know_cells(cells)
    try:
        if effect := opened.program.eager_only:
            raise NotStandalone(f"it {effect}, which cannot be written as code")
        if len(opened.variants) > 1:
            raise NotStandalone("its shapes change from call to call")
        writer = _Writer(opened)
        parts = writer.parts()
    except NotStandalone as reason:
        raise Unsupported(str(reason)) from None
    except Unsupported:
        raise
    except Exception as error:
        raise Unsupported(f"its code does not run outside benchfw ({explain(error)})") from None
    load = f"with open(os.path.join(os.path.dirname(__file__), {data_file!r}), 'rb') as file:\n"
    parts["data"] = f"{load}    DATA = pickle.load(file)\n" if writer.data else ""
    template = Template(files(__package__).joinpath("winner.txt").read_text("utf-8"))
    text = template.substitute(parts, about=about.replace("\\", "/").replace('"', "'"))
    return Script(text, _pickled(writer.data) if writer.data else None)
