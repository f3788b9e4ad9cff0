"""The activations of transformers' MLPs: GELU and SwiGLU."""

import math
from typing import Any

from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn, Fusable, with_impls

_SQRT_HALF = math.sqrt(0.5)


@register_benchmark_class
class Gelu(Fusable):
    name = kernel = "gelu"
    family = "activation"
    configs = with_impls([4096, 3072])  # GPT-2 small.

    def __init__(
        self, mode: str, device: str, dtype: str, tokens: int, width: int, impl: str = "fused"
    ) -> None:
        super().__init__(mode, device, dtype, impl)
        self.inputs = [self._normal(tokens, width)]

    def forward(self, x: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.gelu(x)
        return x * 0.5 * (1 + self.erf(x * _SQRT_HALF))

    def small_config(self) -> list[Any]:
        return [48, 128, self.impl]

    def memory_workload(self) -> dict[str, float]:
        n = self.inputs[0].numel()
        return self._traffic(n, both=n)  # The backward pass reads the input again.


@register_benchmark_class
class SwiGlu(BuiltIn):
    name = "swiglu"
    family = "activation"
    configs = ([1024, 14336],)  # Llama-3 8B.

    def __init__(self, mode: str, device: str, dtype: str, tokens: int, width: int) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self._normal(tokens, width), self._normal(tokens, width)]

    def forward(self, gate: Tensor, up: Tensor) -> Tensor:
        return self.silu(gate) * up

    def small_config(self) -> list[int]:
        return [48, 128]

    def memory_workload(self) -> dict[str, float]:
        n = self.inputs[0].numel()
        return self._traffic(n, both=2 * n)  # The backward pass reads both inputs again.
