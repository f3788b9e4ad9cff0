"""Softmax over the rows of a matrix, after an addition that a compiler can fuse into it."""

from benchfw.benchmark import Benchmark, Tensor, register_benchmark_class


@register_benchmark_class
class Softmax(Benchmark):
    name = family = "softmax"
    configs = ([480, 20], [2**15, 32], [128, 2**16])

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self.randn([M, N], requires_grad=True)]

    def forward(self, x: Tensor) -> Tensor:
        return self.softmax(x + 0.001, -1)

    def small_config(self) -> list[int]:
        return [96, 80]

    def memory_workload(self) -> dict[str, float]:
        size = self.inputs[0].nbytes
        return {"outputs": size, "extra": size * (4 if self.requires_grad else 2)}
