"""What a benchmark's constructor needs when it uses PyTorch, whatever the engine."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from benchfw._core import cuda
from benchfw._core.errors import UsageError
from benchfw._core.specs import Layout, Tensor, TensorSpec
from benchfw.engines._engine import FrameworkInfo

#: What its compiler, exporter and profiler all import. Named in each, they share a template.
DYNAMO = ("torch.fx.experimental.symbolic_shapes", "torch._dynamo")


class TorchInfo(FrameworkInfo):
    """PyTorch's dtypes, generator and strides. It never imports PyTorch."""

    @contextmanager
    def without_cuda(self) -> Iterator[None]:
        # Inductor and others call `torch.cuda.is_available()` on import. NVML can answer that.
        torch: Any = sys.modules.get("torch")
        real = getattr(getattr(torch, "_C", None), "_cuda_getDeviceCount", None)
        if real is None:  # Not imported, or a build without CUDA.
            yield
            return

        def count() -> int:
            found = torch.cuda._device_count_nvml()
            return found if found >= 0 else real() if cuda.is_installed() else 0

        torch._C._cuda_getDeviceCount = count
        try:
            yield
        finally:
            torch._C._cuda_getDeviceCount = real

    def dtype(self, name: str) -> Any:
        # Such a file passes `self.dtype` to torch's own functions.
        return getattr(sys.modules["torch"], name)

    def seed(self, seed: int) -> None:
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed % 2**64)

    def input_spec(self, tensor: Tensor, spec: TensorSpec, backward: bool) -> TensorSpec:
        if str(tensor.layout) != "torch.strided":
            raise UsageError(f"an input must be a dense tensor, not {tensor.layout}")

        def data() -> Any:
            return (tensor.float() if spec.dtype == "bfloat16" else tensor).numpy(force=True)

        spec = replace(spec, data=data, requires_grad=backward and tensor.requires_grad)
        if tensor.is_contiguous():
            return spec
        for layout in [Layout.TRANSPOSED, Layout.CHANNELS_LAST][: spec.ndim - 1]:
            if tensor.permute(layout.order(spec.ndim)).is_contiguous():
                return replace(spec, layout=layout)
        strides = tuple(tensor.stride())
        repeats = math.prod(n for n, step in zip(spec.shape, strides, strict=True) if not step)
        return replace(spec, strides=strides, read_share=1 / repeats)
