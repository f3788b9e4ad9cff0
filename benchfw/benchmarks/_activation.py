"""The activations of transformers' MLPs: GELU and SwiGLU."""

import math
from typing import Any

from benchfw.benchmark import Benchmark, Tensor, one_of, register_benchmark_class
from benchfw.tensor_engine import require_fused

_SQRT_HALF = math.sqrt(0.5)


@register_benchmark_class
class Gelu(Benchmark):
    name = "gelu"
    family = "activation"
    configs = ([4096, 3072, "fused"], [4096, 3072, "composed"])  # GPT-2 small.

    def __init__(
        self, mode: str, device: str, dtype: str, tokens: int, width: int, impl: str = "fused"
    ) -> None:
        super().__init__(mode, device, dtype)
        self.impl = one_of("impl", impl, ("fused", "composed"))
        self.inputs = [self.randn([tokens, width], requires_grad=True)]

    def forward(self, x: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.gelu(x)
        return x * 0.5 * (1 + self.erf(x * _SQRT_HALF))

    def is_supported(self) -> bool:
        if self.impl == "fused":
            require_fused(self.gelu)
        return True

    def small_config(self) -> list[Any]:
        return [48, 128, self.impl]

    def memory_workload(self) -> dict[str, float]:
        size = self.inputs[0].nbytes  # The backward pass reads the input again.
        return {"outputs": size, "extra": size if self.requires_grad else 0}


@register_benchmark_class
class SwiGlu(Benchmark):
    name = "swiglu"
    family = "activation"
    configs = ([1024, 14336],)  # Llama-3 8B.

    def __init__(self, mode: str, device: str, dtype: str, tokens: int, width: int) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [
            self.randn([tokens, width], requires_grad=True),
            self.randn([tokens, width], requires_grad=True),
        ]

    def forward(self, gate: Tensor, up: Tensor) -> Tensor:
        return self.silu(gate) * up

    def small_config(self) -> list[int]:
        return [48, 128]

    def memory_workload(self) -> dict[str, float]:
        size = self.inputs[0].nbytes  # The backward pass reads both inputs again.
        return {"outputs": size, "extra": 2 * size if self.requires_grad else 0}
