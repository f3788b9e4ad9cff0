"""PyTorch code as an ONNX file. Importing this does the exporter's slow imports."""

import random
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any
from unittest.mock import patch

import onnxscript.function_libs.torch_lib.ops
import onnxscript.optimizer  # noqa: F401
import torch
import torch._dynamo
import torch.export._trace
import torch.onnx._internal.exporter._compat
from onnxscript import ir
from torch.onnx._internal.exporter._registration import ONNXRegistry

from benchfw._core.errors import Unsupported, explain
from benchfw._core.specs import Tensor
from benchfw.engines._onnx import graphs
from benchfw.engines._onnx.base import CANNOT_EXPORT
from benchfw.engines._script_lines import Line, key_line
from benchfw.engines._torch.checking import dtype_of

_OP = re.compile(r"(?:op='|target=torch\.ops\.)(\w+\.\w+)")
#: Each export would build this table of translations anew, which is most of a small one's time.
_translations = cache(ONNXRegistry.from_torchlib)
with suppress(TypeError):  # Older versions have one table for all opsets.
    _translations(opset_version=torch.onnx._constants.ONNX_DEFAULT_OPSET)


def torch_on_copies(module: Any) -> Any:
    """Run `module` on copies, since a graph cannot write to its inputs.

    The exporter removes these copies again.
    """

    class OnCopies(torch.nn.Module):
        def forward(self, *inputs: Tensor) -> Sequence[Tensor]:
            return self.module(*[x.clone() for x in inputs])

    outer = OnCopies()
    outer.module = module
    return outer


def torch_program(module: Any, inputs: Mapping[str, Tensor], shapes: Any = None) -> Any:
    return torch.export.export(module, tuple(inputs.values()), dynamic_shapes=shapes, strict=False)


def onnx_graph(program: Any, inputs: Mapping[str, Tensor]) -> Any:
    return torch.onnx.export(program, input_names=list(inputs), dynamo=True, verbose=False)


def onnx_save(graph: Any, path: str) -> None:
    graph.save(path)


def lines() -> list[Line]:
    """`write`, for a script that has `module`, `named` and `path`."""
    return [
        Line("module", torch_on_copies, ["module"]),
        key_line("program", torch_program, "module", "named"),
        key_line("exported", onnx_graph, "program", "named"),
        key_line(None, onnx_save, "exported", "path"),
    ]


def write(
    module: torch.nn.Module,
    inputs: dict[str, Tensor],
    changing: Sequence[Collection[int]],
    path: str,
) -> None:
    """`changing` has each input's dimensions whose extents are not fixed."""
    examples = tuple(inputs.values())
    shapes = tuple(dict.fromkeys(dims, torch.export.Dim.AUTO) for dims in changing)
    try:
        program = torch_program(torch_on_copies(module), inputs, (shapes,) if any(shapes) else None)
        outputs = next(node for node in program.graph.nodes if node.op == "output").args[0]
        for x in [*examples, *(node.meta["val"] for node in outputs)]:
            graphs.code_of(dtype_of(x))
        with patch.object(ONNXRegistry, "from_torchlib", staticmethod(_translations)):
            graph = onnx_graph(program, inputs)
        _settle_randomness(graph.model.graph)
        onnx_save(graph, path)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise Unsupported(f"{CANNOT_EXPORT}: {_cause(error)}") from error


def _settle_randomness(graph: Any) -> None:
    """Give each random node a seed, and refuse dropout.

    ONNX Runtime gives consecutive seeds to nodes that have none, and their draws are then
    correlated. It does the same for each call of a dropout, which no seed mends. OpenVINO has no
    dropout.

    It does so for each call of a dropout too, which no seed mends. OpenVINO has no dropout.
    """
    seeds = random.Random(0)
    for node in graph:
        if node.op_type == "Dropout":
            raise Unsupported("it has dropout in training mode; a model needs .eval()")
        if node.op_type.startswith("Random"):
            node.attributes["seed"] = ir.AttrFloat32("seed", float(seeds.randrange(1, 2**24)))


def _cause(error: BaseException) -> str:
    """The exporter's own errors are pages of advice around the one that caused them."""
    op = None
    while error.__cause__ and type(error).__module__.startswith(("torch.onnx", "onnx")):
        op = _OP.search(str(error)) or op
        error = error.__cause__
    if op := op or _OP.search(str(error)):
        return f"the exporter cannot translate {op[1]}"
    return explain(error, 160)
