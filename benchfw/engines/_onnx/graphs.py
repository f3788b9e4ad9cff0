"""Reads ONNX files, and names their dtypes."""

from typing import Any

from benchfw._core.errors import Unsupported

#: The numbers of `onnx.TensorProto.DataType`.
_CODES = {"float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7}
_CODES |= {"bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13, "bfloat16": 16}
DTYPES = {code: name for name, code in _CODES.items()}
#: By an input's place.
Shapes = dict[int, list[int]]


def code_of(dtype: str) -> int:
    if dtype not in _CODES:
        raise Unsupported(f"an input or output of an ONNX graph cannot be {dtype} here")
    return _CODES[dtype]


def dtype_named(text: str) -> str:
    """From a type as ONNX spells it, such as `tensor(float)`."""
    name = text.removeprefix("tensor(").removesuffix(")")
    return DTYPES[code_of({"float": "float32", "double": "float64"}.get(name, name))]


def read(path: str) -> Any:
    """Without its external data."""
    import onnx

    return onnx.load(path, format="protobuf", load_external_data=False)


def weights_of_nodes(path: str) -> dict[str, Shapes]:
    """By a node's name, the shapes of those of its inputs that are constants."""
    graph = read(path).graph
    shapes = {weight.name: list(weight.dims) for weight in graph.initializer}
    return {
        node.name: {i: shapes[x] for i, x in enumerate(filter(None, node.input)) if x in shapes}
        for node in graph.node
    }


def text(path: str) -> str:
    """Its nodes. Of weights it has only the types."""
    import onnx

    model = read(path)
    graph = model.graph
    weights = [w for w in graph.initializer if len(w.dims) > 1 or sum(w.dims) > 8]
    for weight in weights:
        value = onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        graph.input.append(value)
        graph.initializer.remove(weight)
    del graph.value_info[:]
    names = ", ".join(weight.name for weight in weights)
    return onnx.printer.to_text(graph) + f"\n# constant: {names}" * bool(names)
