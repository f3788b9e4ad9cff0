"""Reads ONNX files, and names their dtypes."""

import ast
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchfw._core.errors import Unsupported

#: The numbers of `onnx.TensorProto.DataType`.
_CODES = {"float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7}
_CODES |= {"bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13, "bfloat16": 16}
DTYPES = {code: name for name, code in _CODES.items()}
#: By an input's place.
Shapes = dict[int, list[int]]
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN", "Einsum")


class ProductWeights(NamedTuple):
    """The elements of a graph's weights in float32 that products read."""

    of_convolutions: int
    of_others: int

    @property
    def are_convolutional(self) -> bool:
        return self.of_convolutions > self.of_others


def code_of(dtype: str) -> int:
    if dtype not in _CODES:
        raise Unsupported(f"an input or output of an ONNX graph cannot be {dtype} here")
    return _CODES[dtype]


def dtype_named(text: str) -> str:
    """From a type as ONNX spells it, such as `tensor(float)`."""
    name = text.removeprefix("tensor(").removesuffix(")")
    return DTYPES[code_of({"float": "float32", "double": "float64"}.get(name, name))]


def read(path: str) -> Any:
    """The model in an ONNX file, without its external data."""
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


def _weights_of_products(graph: Any) -> Iterator[tuple[Any, Any]]:
    """Each product that has a weight in float32, and that weight."""
    weights = {w.name: w for w in graph.initializer if w.data_type == _CODES["float32"]}
    for node in graph.node:
        if node.op_type == "Transpose" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]]
        if node.op_type in _PRODUCTS:
            found = (weights[x] for x in node.input[1:] if x in weights)
            yield from ((node, weight) for weight in found if len(weight.dims) > 1)


def product_weights(path: str) -> ProductWeights:
    counts: Counter[bool] = Counter()
    for node, weight in _weights_of_products(read(path).graph):
        counts[node.op_type.startswith("Conv")] += math.prod(weight.dims)
    return ProductWeights(counts[True], counts[False])


def layers_by_output(path: str) -> dict[str, str]:
    """The layer of each product with a weight, by the names of its output and of what follows it.

    Runtimes fuse a bias or an activation into the product, whose own output is then gone.
    """
    graph, found = read(path).graph, {}
    layers = {node.output[0]: _layer_of(node) for node, _ in _weights_of_products(graph)}
    for node in graph.node:
        if node.output and node.output[0] in layers:
            found[node.output[0]] = layers[node.output[0]]
        elif node.op_type in ("Add", "Relu") and (before := layers.keys() & set(node.input)):
            found[node.output[0]] = layers[min(before)]
    return found


def _layer_of(node: Any) -> str:
    """PyTorch's exporter notes the modules that a node is in, and then the node's own name."""
    facts = {entry.key: entry.value for entry in node.metadata_props}
    *_, module, _ = ast.literal_eval(facts.get("pkg.torch.onnx.name_scopes", "['', '']"))
    return re.sub(r"^module(\.layers\.\d+)?\.?", "", module) or node.name or node.output[0]


def text(path: str) -> str:
    """The graph's nodes as text. Large weights appear with their types alone."""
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
    listing = onnx.printer.to_text(graph)
    return f"{listing}\n# constant: {names}" if names else listing
