"""PyTorch's tensors around an ONNX runtime: exports a case, or takes the user's file."""

import hashlib
import importlib
import importlib.metadata
import importlib.util
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

from benchfw._core.dtypes import ITEMSIZE
from benchfw._core.errors import Unsupported, install_hint
from benchfw._core.files import write_output
from benchfw._core.precisions import NATIVE, bytes_per_weight
from benchfw._core.scratch import scratch_folder
from benchfw._core.specs import Layout, Tensor, TensorSpec
from benchfw.engines._engine import Engine
from benchfw.engines._framework import (
    Array,
    Bound,
    Call,
    Lowered,
    OnnxFile,
    Repeated,
    Setup,
    Step,
    some_values,
)
from benchfw.engines._onnx import graphs
from benchfw.engines._onnx.base import EXPORTER_PACKAGES, Node, OnnxEngine
from benchfw.engines._onnx.engines import RUNTIMES
from benchfw.engines._profiles import OpTime, shapes_text
from benchfw.engines._script_lines import Line, key_line
from benchfw.engines._torch.checking import dtype_of
from benchfw.engines._torch.frozen import Frozen, fingerprint, module_line, with_weights

_MOST_REASON = 240


@dataclass(frozen=True)
class _Loaded:
    #: The file may be gone, unless the framework has a `folder`.
    path: str
    names: Sequence[str]
    session: Any
    #: The ONNX file that `path` was converted from, or else that one itself.
    native: str

    def named(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        return dict(zip(self.names, inputs, strict=True))


def onnx_named(places: Mapping[str, int], inputs: Sequence[Any]) -> dict[str, Any]:
    return {name: inputs[index] for name, index in places.items()}


def onnx_samples(places: Mapping[str, int], sets: Sequence[Sequence[Array]]) -> list[Any]:
    return [onnx_named(places, each) for each in sets]


def _places(bound: Bound) -> dict[str, int]:
    """The index of each of the graph's inputs, by its name."""
    if bound.onnx_file:
        return {name: index for index, name in enumerate(bound.onnx_file.inputs)}
    return {f"input{i}": i for i in range(len(bound.specs)) if i not in bound.constants}


def _require(engine: OnnxEngine, packages: Iterable[str], extra: str | None = None) -> None:
    for name in packages:
        if importlib.util.find_spec(name.partition(".")[0]) is None:
            extra = extra or engine._extra or ("onnx" if name in EXPORTER_PACKAGES else None)
            how = install_hint(extra) if extra else f"run: {sys.executable} -m pip install {name}"
            raise Unsupported(f"{name} is not installed; {how}")


def _set_up(engine: OnnxEngine, setup: Setup, device: str) -> OnnxEngine:
    _require(engine, engine.packages)
    _require(engine, engine._quantiser(), "quantize")
    if engine._precision != NATIVE and setup.dtype != "float32":
        raise Unsupported(f"{engine.name} converts a case from float32, not from {setup.dtype}")
    if not engine.runs_on(device):
        raise Unsupported(f"this build of {engine.name} cannot run on {device}")
    engine.device, engine.dtype, engine.threads = device, setup.dtype, setup.threads
    return engine


def _load(engine: OnnxEngine, path: str, names: Sequence[str]) -> _Loaded:
    if type(engine).load is OnnxEngine.load:
        engine.load(path)  # That is an error, and no reason to skip.
    with _as_skip(engine):
        return _Loaded(path, names, engine.load(path), path)


def _run(engine: OnnxEngine, loaded: _Loaded, inputs: Sequence[Tensor]) -> Sequence[Any]:
    given = [x.to(engine.device).contiguous() for x in inputs]
    with _as_skip(engine):
        return engine.bind(loaded.session, loaded.named(given))()


@contextmanager
def _as_skip(engine: OnnxEngine) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        text = re.sub("|".join(engine._boilerplate), "", str(error))
        why = " ".join(text.split()) or type(error).__name__
        if len(why) > _MOST_REASON:
            why = why[:_MOST_REASON] + "..."
        raise Unsupported(f"{engine.name} cannot run it: {why}") from error


class Exported(Frozen):
    """The `Framework` of an `OnnxEngine`: PyTorch's tensors, and calls in the runtime."""

    engine: OnnxEngine
    strided = False

    def __init__(self, setup: Setup, engine: Engine) -> None:
        assert isinstance(engine, OnnxEngine)
        super().__init__(setup, _set_up(engine, setup, setup.device))
        #: The runtime that gives an ONNX file's eager calls, and the file there.
        self._reference: tuple[OnnxEngine, _Loaded] | None = None

    def versions(self) -> Mapping[str, str]:
        own = (importlib.import_module(name.partition(".")[0]) for name in self.engine.packages)
        found = {each.__name__: str(getattr(each, "__version__", "")) for each in own}
        short = {name: version.partition("-")[0] for name, version in found.items() if version}
        # Not imported, since only a case's first process needs it.
        short |= {name: importlib.metadata.version(name) for name in self.engine._quantiser()}
        return {**super().versions(), **short}

    def threads(self) -> int:
        return self.engine.threads

    def stream(self) -> None:
        return None

    def tensor(self, values: Array, spec: TensorSpec) -> Tensor:
        if spec.layout is not Layout.CONTIGUOUS and not spec.dense_elsewhere:
            raise Unsupported(f"ONNX has no {spec.layout} tensors")
        return super().tensor(values, spec).contiguous()

    def open_onnx_file(self, file: OnnxFile) -> None:
        if self.setup.dtype != file.dtype:
            raise Unsupported(f"an ONNX file has its own dtype, which here is {file.dtype}")
        file.call = partial(self._on_another_runtime, file)

    def _on_another_runtime(self, file: OnnxFile, *inputs: Tensor) -> list[Tensor]:
        """The file's results, on the CPU. Where no other runtime can give any, on this one."""
        if list(map(dtype_of, inputs)) != list(file.inputs.values()):
            raise Unsupported(f"its inputs are {', '.join(file.inputs.values())}")
        if self._reference:
            outputs = _run(*self._reference, inputs)
        else:
            self._reference, outputs = self._first_that_runs(file, inputs)
        return [torch.as_tensor(y).to(self.device) for y in outputs]

    def _first_that_runs(
        self, file: OnnxFile, inputs: Sequence[Tensor]
    ) -> tuple[tuple[OnnxEngine, _Loaded], Sequence[Any]]:
        reasons = []
        for cls in (cls for cls in RUNTIMES if cls.name != self.engine.name):
            try:
                other = _set_up(cls({}), self.setup, "cpu")
                loaded = _load(other, file.path, list(file.inputs))
                return (other, loaded), _run(other, loaded, inputs)
            except Unsupported as reason:
                reasons.append(str(reason))
        self.notes.append(f"no other runtime confirms it: {reasons[0]}")
        loaded = _load(self.engine, file.path, list(file.inputs))
        return (self.engine, loaded), _run(self.engine, loaded, inputs)

    @property
    def eager_name(self) -> str | None:
        if self._reference is None:
            return super().eager_name
        other = self._reference[0]
        return None if other is self.engine else f"the {other.name} engine"

    def constants_among(self, bound: Bound, inputs: Sequence[Tensor]) -> frozenset[int]:
        return frozenset() if bound.onnx_file else super().constants_among(bound, inputs)

    def _native_file(self, bound: Bound, inputs: Sequence[Tensor], folder: str) -> str:
        if bound.onnx_file:
            return bound.onnx_file.path
        # Weights are part of the name, since a process may draw its own.
        weights = fingerprint([*(inputs[i] for i in sorted(bound.constants)), *bound.held_weights])
        name = hashlib.sha256(repr((bound.identity, weights)).encode()).hexdigest()
        if (index := Path(folder, f"{name}.json")).exists():
            path, self.spared_us = json.loads(index.read_bytes())
            return path
        _require(self.engine, EXPORTER_PACKAGES)
        from benchfw.engines._onnx import export

        start, places = perf_counter(), _places(bound)
        changing = [bound.changing.get(place, ()) for place in places.values()]
        # In a race, another process may be exporting the same.
        path = os.path.join(tempfile.mkdtemp(dir=folder), f"{name}.onnx")
        export.write(with_weights(bound, inputs), onnx_named(places, inputs), changing, path)
        write_output(str(index), json.dumps([path, (perf_counter() - start) * 1e6]).encode())
        return path

    def _converted_file(self, bound: Bound, native: str, folder: str) -> str:
        engine = self.engine
        if (converter := engine._converter(lambda: native)) is None:
            return native
        name = f"{Path(native).stem}-{engine.name}-{engine._precision}{converter.suffix}"
        if not os.path.exists(path := os.path.join(folder, name)):
            samples = []
            if converter.calibrates:
                samples.append(onnx_samples(_places(bound), bound.calibration.sets()))
            with _as_skip(engine):
                converter.convert(native, path, *samples)
        return path

    def _compile(self, bound: Bound, inputs: Sequence[Tensor]) -> _Loaded:
        with ExitStack() as stack:
            folder = self.folder or stack.enter_context(scratch_folder())
            native = self._native_file(bound, inputs, folder)
            path = self._converted_file(bound, native, folder)
            return replace(_load(self.engine, path, list(_places(bound))), native=native)

    def lowered(self, bound: Bound, inputs: Sequence[Tensor], step: Step) -> Lowered | None:
        if (precision := self.engine._precision) == NATIVE:
            return None
        loaded = step.compiled
        share, why = self.engine._lowered_share(loaded.native, loaded.path, loaded.session)
        saving = ITEMSIZE["float32"] - bytes_per_weight(precision)
        saved = saving * share * sum(graphs.product_weights(loaded.native))
        converter = self.engine._converter(lambda: loaded.native)
        return Lowered(share, why, saved, is_calibrated=bool(converter and converter.calibrates))

    def layer_outputs(self, bound: Bound, inputs: Sequence[Tensor]) -> Mapping[str, Array]:
        assert self.folder is not None
        native = self._native_file(bound, inputs, self.folder)
        path, layers = (
            self._converted_file(bound, native, self.folder),
            graphs.layers_by_output(native),
        )
        given = onnx_named(_places(bound), [self.numpy(x) for x in inputs])
        found = self.engine._values_of(path, layers, given)
        # Several outputs may be one layer's.
        return {f"{layers[y]}\n{y}": some_values(found[y]).copy() for y in layers if y in found}

    def script_lines(self, bound: Bound, inputs: Sequence[Tensor]) -> list[Line]:
        assert self.folder is not None
        engine, places, path = self.engine, _places(bound), "path"
        lines = [Line("named", onnx_named, [repr(places), "inputs"])]
        if bound.onnx_file:
            lines.append(Line(path, None, [repr(os.path.abspath(bound.onnx_file.path))]))
        else:
            from benchfw.engines._onnx import export

            lines += [module_line("forward", bound), Line(path, None, ["'model.onnx'"])]
            lines += export.lines()
        native = partial(self._native_file, bound, inputs, self.folder)
        if converter := engine._converter(native):
            path, samples = repr(engine._precision + converter.suffix), []
            if converter.calibrates:
                lines.append(Line("samples", onnx_samples, [repr(places), "calibration"]))
                samples.append("samples")
            lines.append(key_line(None, converter.convert, "path", path, *samples))
        return [*lines, *engine._lines(path)]

    def _bind(self, compiled: _Loaded, inputs: Sequence[Tensor]) -> Call:
        return self.engine.bind(compiled.session, compiled.named(inputs))

    def graph(self, step: Step) -> str:
        return graphs.text(step.compiled.native)

    def kernel(self, step: Step) -> str | None:
        return self.engine.optimised_graph(step.compiled.path)

    def nodes(self, step: Step, calls: int) -> list[Node] | None:
        """The nodes, each with its mean time in that many calls. None without a profiler."""
        loaded = step.compiled
        found = self.engine.profile(loaded.path, loaded.named(step.arguments), calls)
        return None if found is None else [Node(*each) for each in found]

    def profile(self, run: Repeated, trace: Path, step: Step) -> Iterable[OpTime] | None:
        if (found := self.nodes(step, run.count)) is None:
            return None
        events, start, nodes = [], 0.0, [node for node in found if node.kind]
        for node in nodes:
            details = {"node": node.name, "kernel": node.kernel, "shapes": shapes_text(node.shapes)}
            place = {"ph": "X", "pid": 0, "tid": 0, "ts": start, "dur": node.us}
            events.append({"name": node.kind, **place, "args": details})
            start += node.us
        trace.write_text(json.dumps({"traceEvents": events}))
        return [
            OpTime(
                f"{n.kind} {n.kernel}".strip(), shapes_text(n.shapes), n.us * run.count, run.count
            )
            for n in nodes
        ]
