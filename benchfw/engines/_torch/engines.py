"""The PyTorch engines."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from benchfw._core.precisions import LOSSY, NATIVE, QUANTISED
from benchfw._core.specs import Tensor
from benchfw.engines._engine import FRAMEWORKS, GPU_OPTIONS, Engine, Function, register_engine
from benchfw.engines._torch.info import DYNAMO, TorchInfo

FRAMEWORKS["torch"] = TorchInfo(
    "PyTorch",
    f"{__package__}.framework:Torch",
    "pt",
    "run: pip install torch",
    profiler_modules=DYNAMO,
)
#: The modes of `torch.compile` that replay CUDA graphs.
_WITH_GRAPHS = ("reduce-overhead", "max-autotune")
_LAYOUTS = {"channels_last": ("off", "on")}


@register_engine
class TorchEager(Engine):
    """Calls PyTorch op by op."""

    name = "pt"
    framework = "torch"
    option_values: ClassVar[Mapping[str, Sequence[str]]] = {**GPU_OPTIONS, **_LAYOUTS}
    _precisions: ClassVar[Sequence[str]] = LOSSY

    @classmethod
    def _raced_options(cls, on_gpu: bool, gradients: bool) -> Mapping[str, Sequence[str]]:
        return {**super()._raced_options(on_gpu, gradients), **_LAYOUTS}

    @property
    def _converts(self) -> bool:
        return self._precision != NATIVE or self.options["channels_last"] == "on"

    def _adapter(self) -> str:
        return f"{__package__}.converted:Converted" if self._converts else super()._adapter()

    def _preload(self) -> Sequence[str]:
        return ["torchao.quantization"] if self._precision in QUANTISED else []

    def _preload_for_gradients(self) -> Sequence[str]:
        # autograd.grad imports this on its first call, which takes longer than most cases.
        return ["torch.fx.experimental.symbolic_shapes"]


def torch_trace(function: Function, inputs: Sequence[Tensor]) -> Function:
    import torch

    if not torch.jit._state._enabled:
        raise RuntimeError("PYTORCH_JIT=0 is set, so nothing would be traced; unset it")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*torch\.jit\.trace.* deprecated")
        # The worker checks the trace itself, on other values than it was made from.
        return torch.jit.trace(function, tuple(inputs), check_trace=False)


@register_engine
class TorchScript(TorchEager):
    """Runs a TorchScript trace."""

    name = "pt-script"
    compile = staticmethod(torch_trace)
    _precisions = ()

    # The executor profiles a graph and then optimises it, and the backward graph after that.
    _warm_up_calls = 5

    def _switches(self) -> Sequence[Function]:
        from benchfw.engines._torch.fuser import torch_set_fuser

        switches = {k: v for k, v in self.options.items() if k not in self.option_values}
        return [partial(torch_set_fuser, switches)] if switches else []

    def _graph(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        return str(compiled.inlined_graph)

    def _kernel(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        """The graph as it runs, with any fusion groups. Python cannot reach their code."""
        import torch

        for _ in range(self._warm_up_calls):
            compiled(*arguments)
        return str(torch.jit.last_executed_optimized_graph())


@register_engine
class TorchCompile(TorchEager):
    """Runs what `torch.compile` generates."""

    name = "pt-compile"
    option_values: ClassVar[Mapping[str, Sequence[str]]] = {
        **GPU_OPTIONS,
        "dynamic": ("auto", "on", "off"),
        "mode": ("default", *_WITH_GRAPHS, "max-autotune-no-cudagraphs"),
        "freeze": ("off", "on"),
        **_LAYOUTS,
    }

    @classmethod
    def _raced_options(cls, on_gpu: bool, gradients: bool) -> Mapping[str, Sequence[str]]:
        own = {"mode": ("default", "reduce-overhead")} if on_gpu else {}
        own |= {} if gradients else {"freeze": ("off", "on")}
        return {**super()._raced_options(on_gpu, gradients), **own}

    def _better_options(self, precision: str) -> Sequence[Mapping[str, str]]:
        """Frozen weights are converted once, and Inductor then chooses their layout itself."""
        better, own = [*super()._better_options(precision)], self.options
        if own["freeze"] == "off" and precision != NATIVE:
            better.append(own | {"freeze": "on"})
        if own["freeze"] == own["channels_last"] == "on":
            better.append(own | {"channels_last": "off"})
        return better

    def _adapter(self) -> str:
        if self.options["freeze"] == "off":
            return super()._adapter()
        name = "converted:FrozenConverted" if self._converts else "frozen:Frozen"
        return f"{__package__}.{name}"

    @property
    def _warm_up_calls(self) -> int:  # type: ignore[override]
        # The first call runs as usual, the second is captured, and the third replays that.
        return 3 if self.options["mode"] in _WITH_GRAPHS else 1

    def _notes(self, on_gpu: bool) -> Sequence[str]:
        mode = self.options["mode"]
        if mode not in _WITH_GRAPHS:
            return ()
        if not on_gpu:
            return [f"mode={mode} runs without CUDA graphs, which need a GPU"]
        skipped = f"Inductor left CUDA graphs out of mode={mode}; --verbose shows why"
        return [skipped] if self._inductor.skipped_cuda_graphs else ()

    def _preload(self) -> Sequence[str]:
        return [*DYNAMO, "benchfw.engines._torch.inductor_start", *super()._preload()]

    def _compiler(self) -> Function:
        from benchfw.engines._torch.inductor import torch_compile

        dynamic = {"auto": None, "on": True, "off": False}[self.options["dynamic"]]
        return partial(torch_compile, dynamic=dynamic, mode=self.options["mode"])

    def compile(self, function: Function, inputs: Sequence[Tensor]) -> Function:
        from benchfw.engines._torch.inductor import Inductor

        self._inductor = Inductor(freezes=self.options["freeze"] == "on")
        return self._compiler()(function, inputs, backend=self._inductor)

    def _compilations(self, compiled: Any) -> int | None:
        return len(self._inductor.graphs)

    def _graph(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        graphs = self._inductor.graphs
        return "\n".join(graph.print_readable(print_output=False) for graph in graphs) or None

    def _kernel(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        return "\n".join(self._inductor.code) or None
