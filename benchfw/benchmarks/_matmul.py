"""Batched matrix multiplication."""

from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn


@register_benchmark_class
class BatchMatmul(BuiltIn):
    name = "batch_matmul"
    family = "matmul"
    configs = ([128, 64, 128, 256],)

    def __init__(self, mode: str, device: str, dtype: str, B: int, M: int, N: int, K: int) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self._normal(B, M, N), self._normal(B, N, K)]
        self.written, self.N = B * M * K, N

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.matmul(x, y)

    def small_config(self) -> list[int]:
        return [4, 24, 32, 40]

    def memory_workload(self) -> dict[str, float]:
        # The backward pass reads both operands again, and the cotangent twice.
        return self._traffic(self.written, both=self.written + sum(x.numel() for x in self.inputs))

    def compute_workload(self) -> int:
        return self._flops(2 * self.written * self.N)
