"""Hard swish, composed from a clamp and three arithmetic ops."""

from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn


@register_benchmark_class
class Swish(BuiltIn):
    name = family = "swish"
    configs = ([128, 2**16],)

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self._normal(M, N) * 3]  # Both ends of the clamp are reached.

    def forward(self, x: Tensor) -> Tensor:
        return x * self.clamp(x + 3, 0, 6) / 6

    def small_config(self) -> list[int]:
        return [96, 80]

    def memory_workload(self) -> dict[str, float]:
        n = self.inputs[0].numel()
        return self._traffic(n, fwd=2 * n, both=4 * n)
