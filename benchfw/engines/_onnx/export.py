"""PyTorch code as an ONNX file. Importing this does the exporter's slow imports."""

import random
import re
from collections.abc import Collection, Sequence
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
from benchfw.engines._torch.checking import dtype_of

_OP = re.compile(r"(?:op='|target=torch\.ops\.)(\w+\.\w+)")
#: Each export would build this table of translations anew, which is most of a small one's time.
_translations = cache(ONNXRegistry.from_torchlib)
with suppress(TypeError):  # Older versions have one table for all opsets.
    _translations(opset_version=torch.onnx._constants.ONNX_DEFAULT_OPSET)


class _OnCopies(torch.nn.Module):
    """A graph cannot write to its inputs. The exporter takes these copies out again."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *inputs: Tensor) -> Sequence[Tensor]:
        return self.module(*[x.clone() for x in inputs])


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
        program = torch.export.export(
            _OnCopies(module),
            examples,
            dynamic_shapes=(shapes,) if any(shapes) else None,
            strict=False,
        )
        outputs = next(node for node in program.graph.nodes if node.op == "output").args[0]
        for x in [*examples, *(node.meta["val"] for node in outputs)]:
            graphs.code_of(dtype_of(x))
        with patch.object(ONNXRegistry, "from_torchlib", staticmethod(_translations)):
            graph = torch.onnx.export(program, input_names=list(inputs), dynamo=True, verbose=False)
        _settle_randomness(graph.model.graph)
        graph.save(path)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise Unsupported(f"it cannot be exported to ONNX: {_cause(error)}") from error


def _settle_randomness(graph: Any) -> None:
    """ONNX Runtime numbers the seeds that are not given, and the draws then follow one another.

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
