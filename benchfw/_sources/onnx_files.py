"""An ONNX file as a benchmark. Only workers parse one."""

import hashlib
import keyword
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchfw._core.dtypes import roundoff
from benchfw._core.errors import UsageError, install_hint
from benchfw._protocol import OnnxInputs
from benchfw._sources.definitions import DefinedBenchmark, Definition
from benchfw._sources.inputs import InputSet, input_set, pattern
from benchfw._sources.pretrained import Pretrained
from benchfw.benchmark import register_benchmark_class
from benchfw.engines._framework import OnnxFile
from benchfw.engines._onnx import graphs

SUFFIX = ".onnx"
#: The values of these nodes' first input come out as they went in.
_MOVING = {"Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"}
_USUAL_LENGTH, _USUAL_CHANNELS, _USUAL_SIDE = 128, 3, 224
_UNCOUNTED = "the bytes and FLOPs of an ONNX file are not counted, so it has no rates"


class OnnxBenchmark(DefinedBenchmark):
    """The base of the classes that are made of such files."""

    @property
    def _onnx_file(self) -> OnnxFile:
        return self._built

    def memory_workload(self) -> Mapping[str, None]:
        return {"sol": None}

    def _notes(self) -> Sequence[str]:
        return [*super()._notes(), _UNCOUNTED]


def is_one(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == SUFFIX


def digest(path: str | os.PathLike[str]) -> str:
    """The digest of the file: the graph, and the weights that are not stored beside it."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def definition(name: str, family: str, path: str, digest: str, inputs: InputSet) -> Definition:
    call, build = f"_self._built({', '.join(inputs.names)})", partial(load, path, digest)
    names = tuple(inputs.names)
    return Definition(name, family, inputs, call, names, None, "torch", None, build, OnnxBenchmark)


def register(path: str) -> None:
    declared, name = inputs_of(path), Path(path).stem
    patterns = [pattern(*pair) for pair in declared.patterns.items()]
    inputs = input_set(patterns, {key: [extent] for key, extent in declared.sizes.items()})
    own = definition(name, name, path, "", replace(inputs, dtype=declared.dtype))
    register_benchmark_class(own.benchmark_class())


@cache
def load(path: str, digest: str) -> Pretrained:
    """`digest` is the file's, so that a case of other content has another source."""
    return Pretrained(_described(path)[1])


def inputs_of(path: str) -> OnnxInputs:
    return _described(path)[0]


@cache
def _described(path: str) -> tuple[OnnxInputs, OnnxFile]:
    graph = _graph(path)
    weights = {weight.name: weight for weight in graph.initializer}
    declared = [x for x in graph.input if x.name not in weights]
    dtypes = {x.name: _dtype(x) for x in declared}
    dtype, names = _main_dtype(graph), dict[str, str]()
    for x in declared:
        names[x.name] = _identifier(x.name, names.values())
    patterns, sizes = {}, dict[str, int]()
    for x in declared:
        shape = []
        for extent, dimension in _extents(x):
            name = _identifier(dimension, names.values()) if dimension else None
            if name:
                sizes.setdefault(name, extent)
            shape.append(name or str(extent))
        values = _values(graph, x.name, dtypes[x.name], weights)
        own = "" if dtypes[x.name] in (dtype, "int64") else f":{dtypes[x.name]}"
        patterns[names[x.name]] = f"{','.join(shape) or '()'}{own}{values}"
    return OnnxInputs(patterns, sizes, dtype), OnnxFile(path, dtypes, dtype)


def _graph(path: str) -> Any:
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise UsageError(f"an {SUFFIX} file needs onnx; {install_hint('onnx')}") from None
    try:
        graph = graphs.read(path).graph
    except DecodeError:
        graph = onnx.GraphProto()
    if not graph.output:
        with open(path, "rb") as file:
            is_pointer = file.read(20).startswith(b"version https://git")
        cause = "only a pointer of Git LFS" if is_pointer else "damaged, or no ONNX model"
        raise UsageError(f"it is {cause}")
    for weight in graph.initializer:
        if place := {entry.key: entry.value for entry in weight.external_data}:
            _require_data(Path(path).parent, place)
    return graph


def _require_data(folder: Path, place: Mapping[str, str]) -> None:
    name = place.get("location", "")
    if not (folder / name).is_file():
        raise UsageError(f"its weights are in {name}, which is not beside it")
    if (folder / name).stat().st_size < int(place.get("offset", 0)) + int(place.get("length", 0)):
        raise UsageError(f"its weights are in {name}, which is cut short")


def _dtype(value: Any) -> str:
    if (dtype := graphs.DTYPES.get(value.type.tensor_type.elem_type)) is None:
        raise UsageError(f"its input or output {value.name} is not a tensor of real numbers")
    return dtype


def _main_dtype(graph: Any) -> str:
    """The floating-point dtype of most weights, or else of an input or an output."""
    counts = Counter(
        graphs.DTYPES.get(x.type.tensor_type.elem_type, "") for x in [*graph.input, *graph.output]
    )
    for weight in graph.initializer:
        counts[graphs.DTYPES.get(weight.data_type, "")] += math.prod(weight.dims)
    return next((name for name, _ in counts.most_common() if roundoff(name)), "float32")


def _identifier(text: str, taken: Collection[str]) -> str:
    name = re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")
    if not name[:1].isalpha():
        name = f"x{name}"
    while name in taken or name == "ops" or keyword.iskeyword(name):
        name += "_"
    return name


def _extents(x: Any) -> Iterator[tuple[int, str | None]]:
    """Each extent and None or, for a dynamic one, a default value and its name."""
    if not x.type.tensor_type.HasField("shape"):
        raise UsageError(f"it declares no shape for its input {x.name}")
    dims = x.type.tensor_type.shape.dim
    for axis, dim in enumerate(dims):
        if dim.dim_value > 0:
            yield dim.dim_value, None
            continue
        name = dim.dim_param or (f"{x.name}_{axis}" if axis else "batch")
        if re.search("seq|len|token", name.lower()):
            yield _USUAL_LENGTH, name
        elif not axis or "batch" in name.lower():
            yield 1, name
        elif "channel" in name.lower():
            yield _USUAL_CHANNELS, name
        else:
            yield _USUAL_SIDE if len(dims) == 4 else _USUAL_LENGTH, name


def _values(graph: Any, name: str, dtype: str, weights: Mapping[str, Any]) -> str:
    """The qualifier that says how an input's values are drawn.

    Indices must be valid rows of every table that they are looked up in. Other integers are ones,
    which are right for a mask, a length and a divisor.
    """
    if roundoff(dtype):
        return ""
    if dtype == "bool":
        return ":mask(1)" if "mask" in name.lower() else ""
    users = defaultdict(list)
    for node in graph.node:
        for place, source in enumerate(node.input):
            users[source].append((node, place))
    rows, waiting = [], [name]
    while waiting:
        for node, place in users.pop(waiting.pop(), ()):
            if node.op_type in _MOVING and place == 0:
                waiting += node.output
            elif node.op_type == "Gather" and place == 1 and node.input[0] in weights:
                axis = next((each.i for each in node.attribute if each.name == "axis"), 0)
                rows.append(weights[node.input[0]].dims[axis])
    if rows:
        return f":randint(0,{min(rows)})"
    return "" if dtype.endswith("int8") else ":randint(1,2)"  # Bytes are pixels.
