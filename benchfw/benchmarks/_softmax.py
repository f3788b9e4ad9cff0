"""Softmax over the rows of a matrix, after an addition that a compiler can fuse into it."""

from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn


@register_benchmark_class
class Softmax(BuiltIn):
    name = family = "softmax"
    configs = ([480, 20], [2**15, 32], [128, 2**16])

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self._normal(M, N)]

    def forward(self, x: Tensor) -> Tensor:
        return self.softmax(x + 0.001, -1)

    def small_config(self) -> list[int]:
        return [96, 80]

    def memory_workload(self) -> dict[str, float]:
        n = self.inputs[0].numel()
        return self._traffic(n, fwd=2 * n, both=4 * n)
