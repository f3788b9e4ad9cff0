"""Batched matrix multiplication."""

from benchfw.benchmark import Benchmark, Tensor, register_benchmark_class


@register_benchmark_class
class BatchMatmul(Benchmark):
    name = "batch_matmul"
    family = "matmul"
    configs = ([128, 64, 128, 256],)

    def __init__(self, mode: str, device: str, dtype: str, B: int, M: int, N: int, K: int) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self.randn(shape, requires_grad=True) for shape in ([B, M, N], [B, N, K])]
        self.written, self.N = B * M * K, N

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.matmul(x, y)

    def small_config(self) -> list[int]:
        return [4, 24, 32, 40]

    def memory_workload(self) -> dict[str, float]:
        # The backward pass reads both operands again, and the cotangent twice.
        size = self.written * self.dtype_to_bytes()
        again = size + sum(x.nbytes for x in self.inputs)
        return {"outputs": size, "extra": again if self.requires_grad else 0}

    def compute_workload(self) -> int:
        # The backward pass is two more products of the same size.
        return 2 * self.written * self.N * (3 if self.requires_grad else 1)
