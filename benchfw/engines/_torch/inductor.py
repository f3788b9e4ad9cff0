"""`torch.compile`, held to compiling the whole function or failing."""

import os
from collections.abc import Sequence
from typing import Any

import torch
import torch._dynamo
import torch._inductor.compile_fx
from torch._inductor.graph import GraphLowering

from benchfw._core.specs import Tensor
from benchfw.engines._engine import Function


class Inductor:
    """The default backend, keeping each graph that it is given and the code that it generates."""

    def __init__(self, freezes: bool = False) -> None:
        if freezes:
            torch_freeze()
        self.graphs: list[Any] = []
        self.code: list[str] = []
        GraphLowering.save_output_code = self.code.append

    def __call__(self, graph: Any, inputs: Sequence[Tensor], mode: str = "default") -> Function:
        self.graphs.append(graph)
        settings = torch._inductor.list_mode_options(mode)
        return torch._inductor.compile_fx.compile_fx(graph, inputs, config_patches=settings)

    @property
    def skipped_cuda_graphs(self) -> bool:
        return bool(torch._dynamo.utils.counters["inductor"]["cudagraph_skips"])


def torch_freeze() -> None:
    # Dynamo reads it too, so it cannot be one of the backend's settings.
    torch._inductor.config.freezing = True


def torch_compile(
    function: Function,
    inputs: Sequence[Tensor],
    dynamic: bool | None,
    mode: str,
    backend: Any = "inductor",
) -> Function:
    if torch._dynamo.config.disable or os.environ.get("TORCHDYNAMO_DISABLE") == "1":
        raise RuntimeError(
            "TORCH_COMPILE_DISABLE or TORCHDYNAMO_DISABLE is set, so torch.compile would run "
            "eagerly; unset it"
        )
    # Every benchmark enters through one code object. Dynamo would take this one's shapes for
    # changes of the last one's, and compile for dynamic shapes.
    torch._dynamo.reset()
    torch._dynamo.config.suppress_errors = False
    # A pool of compile workers would outlive the compilation, and run beside the timing.
    torch._inductor.config.compile_threads = 1
    return torch.compile(function, backend=backend, fullgraph=True, dynamic=dynamic, mode=mode)
