"""PyTorch's tensors, gradients and devices."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchfw._core.dtypes import is_float8, roundoff
from benchfw._core.errors import Unsupported
from benchfw._core.precisions import HALVES
from benchfw._core.specs import LayerSpec, Tensor, TensorSpec, TensorType
from benchfw.engines._engine import Engine, Function
from benchfw.engines._framework import (
    Array,
    Bound,
    Call,
    Framework,
    Recipe,
    Repeated,
    Setup,
    Step,
    Survey,
    flatten,
    some_values,
)
from benchfw.engines._kernels import Kernel, Operands
from benchfw.engines._ledger import Work
from benchfw.engines._profiles import OpTime, shapes_text
from benchfw.engines._torch import checking, layers, tf32
from benchfw.engines._torch.ops import TorchOps
from benchfw.engines._torch.tensors import torch_dtype

_NO_KERNEL = re.compile(r""""(\w+)" not implemented for '(\w+)'""")


class Torch(Framework):
    """PyTorch in a worker. Autograd differentiates whatever the engine compiled."""

    ops = TorchOps
    mutable = strided = own_methods = True

    def __init__(self, setup: Setup, engine: Engine) -> None:
        super().__init__(setup, engine)
        self.device = torch.device(setup.device)
        if self.on_gpu:
            count = torch.cuda.device_count() if torch.cuda.is_available() else 0
            if self.device.index >= count:
                raise Unsupported(f"no {setup.device}: PyTorch sees {count} CUDA devices")
            torch.cuda.set_device(self.device)
            tf32.allow(self._wants_tf32)
            # TensorFlow and XLA pick their convolutions by trying them, too.
            torch.backends.cudnn.benchmark = True
            self.wait = lambda result: torch.cuda.synchronize(self.device)
        torch_set_threads(setup.threads)
        torch.manual_seed(setup.seed)

    def versions(self) -> Mapping[str, str]:
        versions = {"torch": str(torch.__version__)}
        if self.on_gpu:
            name = torch.cuda.get_device_name(self.device)
            versions |= {"gpu": name, "cuda": str(torch.version.cuda)}
        return versions

    def stream(self) -> int | None:
        return torch.cuda.current_stream(self.device).cuda_stream

    def late_notes(self) -> list[str]:
        interprets = "triton.runtime.interpreter" in sys.modules and (
            os.environ.get("TRITON_INTERPRET") == "1"
        )
        note = "TRITON_INTERPRET is set, so the time of a Triton kernel is the interpreter's"
        return [*super().late_notes(), *[note] * interprets]

    def _allows_tf32(self) -> bool:
        return tf32.is_allowed()

    def host_buffer(self, size: int) -> object:
        # Builds for Arm have mimalloc. An ONNX runtime allocates its results itself.
        if self.engine._runs_onnx:
            return super().host_buffer(size)
        return torch.empty(size, dtype=torch.uint8, device="cpu")

    def threads(self) -> int:
        return torch.get_num_threads()

    def cache_compiled_code(self, folder: str, filled: bool) -> None:
        # Here and not in an engine, because a benchmark may call torch.compile itself.
        if "TORCHINDUCTOR_CACHE_DIR" in self.setup.own_variables:
            return
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        os.environ["TRITON_CACHE_DIR"] = os.path.join(folder, "triton")
        if codecache := sys.modules.get("torch._inductor.codecache"):
            codecache.CppPythonBindingsCodeCache.cache_clear()
            codecache.PyCodeCache.cache_clear()
            if filled:  # It runs the C++ preprocessor for 0.4 s even when nothing is to be built.
                vars(codecache)["_precompile_header"] = lambda *_, **__: None

    def tensor(self, values: Array, spec: TensorSpec) -> Tensor:
        return torch_view(values, spec.dtype, spec.requires_grad, spec.strides, self.device)

    def _own_numpy(self, tensor: Tensor) -> Array:
        if checking.is_wrapper(tensor):
            tensor = tensor.dequantize()
        tensor = tensor.detach().to_dense()
        lacking = tensor.dtype is torch.bfloat16 or is_float8(checking.dtype_of(tensor))
        return (tensor.float() if lacking else tensor).numpy(force=True)

    def _own_stored(self, tensor: Tensor) -> Array:
        if tensor.layout is torch.sparse_coo:
            return self._own_numpy(tensor._values())
        return self._own_numpy(tensor.values() if "sparse" in str(tensor.layout) else tensor)

    def _own_type_of(self, tensor: Tensor) -> TensorType | None:
        if not isinstance(tensor, torch.Tensor):
            return None
        return TensorType(tuple(tensor.shape), checking.dtype_of(tensor))

    def _own_span(self, tensor: Tensor) -> tuple[int, int] | None:
        if tensor.layout is not torch.strided or checking.is_wrapper(tensor) or not tensor.numel():
            return None
        reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        return tensor.data_ptr(), (reach + 1) * tensor.element_size()

    def _own_overwrite(self, tensor: Tensor) -> None:
        tensor.data.fill_(not bool((tensor == 1).all()))

    def copy_into(self, tensor: Tensor, source: Tensor) -> None:
        tensor.data.copy_(source.data)

    def refill(self, tensor: Tensor, values: Array, spec: TensorSpec) -> bool:
        stored = tuple(slice(None if step else 1) for step in tensor.stride())
        # Through `data`, the tensor's version stays as it is.
        tensor.data[stored] = torch.from_numpy(values)[stored]
        return True

    def as_reference(
        self, bound: Bound, dtype: str | None, weights: Sequence[Array], seed: int
    ) -> AbstractContextManager[object]:
        return checking.as_reference(bound, dtype, weights, seed)

    def restoring(self, values: Sequence[object], most: int) -> AbstractContextManager[object]:
        return checking.restoring(values, most)

    def survey(self, bound: Bound, inputs: Sequence[Tensor]) -> Survey:
        return checking.survey(bound.eager(inputs))

    def count(
        self, bound: Bound, forward: Call, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]
    ) -> Work:
        from benchfw.engines._torch import counting

        sources = [*(inputs[index] for index in bound.wanted), *bound.weights]
        backward = partial(torch_gradients, sources=sources, cotangents=list(cotangents))
        with checking.op_by_op():
            return counting.count(
                forward, backward if bound.backward else None, inputs, bound.held_weights
            )

    def device_memory_peak(self, step: Step, spare: int = 0) -> int:
        return torch.cuda.max_memory_allocated(self.device) - spare

    def reset_device_memory_peak(self) -> None:
        torch.cuda.reset_peak_memory_stats(self.device)

    def adopt(self, value: object, backward: bool) -> Sequence[Tensor] | None:
        if not isinstance(value, torch.nn.Module):
            return None
        casts = self.casts_layers and roundoff(self.setup.dtype)
        dtype, weights = torch_dtype(self.setup.dtype) if casts else None, list(value.parameters())
        is_there = all(w.device == self.device and dtype in (None, w.dtype) for w in weights)
        # `to` swaps quantised weights even for themselves, which fails once they are compiled in.
        if not (is_there and any(map(checking.is_wrapper, weights))):
            value.to(self.device, dtype)
        if not backward:
            value.requires_grad_(False)
        return list(value.parameters())

    def trainable(self, weight: Tensor) -> bool:
        return weight.requires_grad

    def layer(self, spec: LayerSpec, weights: Mapping[str, Array]) -> Callable[..., Tensor]:
        return layers.build(spec, weights, self.device, torch_dtype(self.setup.dtype))

    def translate(self, error: Exception) -> Exception:
        if type(error).__name__ in ("FailOnRecompileLimitHit", "RecompileLimitExceeded"):
            limit = torch._dynamo.config.cache_size_limit  # The name that every version has.
            return RuntimeError(
                f"torch.compile reached its recompile limit ({limit}), after which it would run "
                "eagerly; for changing shapes, try --opt dynamic=on"
            )
        # NotImplementedError in later versions, which is a RuntimeError too.
        if isinstance(error, RuntimeError) and (found := _NO_KERNEL.match(str(error))):
            return Unsupported(f"PyTorch has no {found[1]} kernel for {found[2]}")
        return super().translate(error)

    def profile(self, run: Repeated, trace: Path, step: Step) -> Iterable[OpTime] | None:
        kinds = torch.profiler.ProfilerActivity
        activities = [kinds.CPU, kinds.CUDA] if self.on_gpu else [kinds.CPU]
        with torch.profiler.profile(activities=activities, record_shapes=True) as profile:
            run()
        profile.export_chrome_trace(str(trace))
        ops = profile.key_averages(group_by_input_shape=True)
        if self.on_gpu:  # The op that launches a kernel is credited with its time, too.
            kernels = [op for op in ops if op.device_type.name == "CUDA"]
            return [OpTime(k.key, "", k.self_device_time_total, k.count) for k in kernels]
        return [
            OpTime(op.key, shapes_text(op.input_shapes or ()), op.self_cpu_time_total, op.count)
            for op in ops
        ]

    def kernels(self, ops: Sequence[OpTime], logged: Sequence[Kernel], step: Step) -> list[Kernel]:
        from benchfw.engines._torch import evidence

        if self.on_gpu or self.engine._runs_onnx:
            return super().kernels(ops, logged, step)
        precision = self.engine._precision
        own = evidence.own(ops, logged, precision if precision in HALVES else self.setup.dtype)
        return [*evidence.generated(self.kernel(step) or ""), *own, *logged]

    def logging_kernels(self) -> AbstractContextManager[object]:
        mkl = torch.backends.mkl
        return mkl.verbose(mkl.VERBOSE_ON) if mkl.is_available() else nullcontext()

    def operands(self, bound: Bound, inputs: Sequence[Tensor]) -> Operands:
        from benchfw.engines._torch import evidence

        return evidence.operands(bound, inputs)

    def under(self, engine: Engine) -> Any:
        """A plain `Torch`, without what a subclass freezes or converts."""
        other = object.__new__(Torch)
        vars(other).update(vars(self), engine=engine)
        return other

    def layer_outputs(self, bound: Bound, inputs: Sequence[Tensor]) -> Mapping[str, Array]:
        found: dict[str, Array] = {}

        def keep(name: str, _module: Any, _inputs: Any, result: Any) -> None:
            floats = (y for y in flatten(result) if torch.is_tensor(y) and y.is_floating_point())
            if name not in found and (first := next(floats, None)) is not None:
                found[name] = some_values(first.detach()).float().numpy(force=True).copy()

        for root in modules_of(bound):
            for name, module in root.named_modules():
                if next(module.children(), None) is None:
                    module.register_forward_hook(partial(keep, name or type(module).__name__))
        with checking.op_by_op():
            bound.eager(inputs)()
        return found

    def recipe(self, bound: Bound, inputs: Sequence[Tensor]) -> Recipe:
        if bound.backward:  # A file made from an inference script may have turned it off.
            torch.set_grad_enabled(True)
        gradients = torch_pullback if bound.backward_alone else torch_gradients
        return Recipe(
            torch_view if any(spec.strides for spec in bound.specs) else torch_tensor,
            [partial(torch_set_threads, self.threads())],
            wrap=partial(_Holder, bound.layers) if bound.layers and self.compiles else None,
            gradients=gradients if bound.backward else None,
        )


def modules_of(bound: Bound) -> list[Any]:
    return [layer for layer in bound.layers if isinstance(layer, torch.nn.Module)]


class _Holder(torch.nn.Module):
    """A function and its layers as a module: a trace's trainable weights must be its own."""

    def __init__(self, layers: Sequence[Any], function: Function) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(x for x in layers if isinstance(x, torch.nn.Module))
        self.function = function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.function(*inputs)


def torch_set_threads(threads: int) -> None:
    # Setting it also stops MKL from choosing fewer threads, which slows small ops by a fifth.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


def torch_tensor(values: Array, dtype: str, requires_grad: bool, device: Any = "cpu") -> Tensor:
    tensor = torch.from_numpy(values).to(device, getattr(torch, dtype), copy=True)
    return tensor.requires_grad_(requires_grad)


def torch_view(
    values: Array, dtype: str, requires_grad: bool, strides: Any = None, device: Any = "cpu"
) -> Tensor:
    tensor = torch_tensor(values, dtype, False, device)
    if strides is not None:
        view = tensor.new_empty_strided(tensor.shape, strides)
        # A broadcast dimension can be written only once.
        stored = tuple(slice(None if step else 1) for step in strides)
        view[stored] = tensor[stored]
        tensor = view
    return tensor.requires_grad_(requires_grad)


def torch_gradients(forward: Call, sources: list[Tensor], cotangents: list[Tensor]) -> Any:
    # Not backward(), which would also time adding into .grad.
    result = forward()
    if type(result) is torch.Tensor and result.requires_grad:
        return result, torch.autograd.grad(result, sources, cotangents, allow_unused=True)
    tensors = [y for y in flatten(result) if isinstance(y, torch.Tensor)]
    floats = [y for y in tensors if y.is_floating_point() or y.is_complex()]
    live = [pair for pair in zip(floats, cotangents, strict=True) if pair[0].requires_grad]
    if not live:
        return result, [None] * len(sources)
    outputs, seeds = zip(*live, strict=True)
    return result, torch.autograd.grad(outputs, sources, seeds, allow_unused=True)


def torch_pullback(forward: Call, sources: list[Tensor], cotangents: list[Tensor]) -> Call:
    result = forward()
    return partial(torch_gradients, lambda: result, sources, cotangents)
