"""Hard swish, composed from a clamp and three arithmetic ops."""

from benchfw.benchmark import Benchmark, Tensor, register_benchmark_class


@register_benchmark_class
class Swish(Benchmark):
    name = family = "swish"
    configs = ([128, 2**16],)

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int) -> None:
        super().__init__(mode, device, dtype)
        # Scaled so that both ends of the clamp are reached.
        self.inputs = [self.randn([M, N], requires_grad=True) * 3]

    def forward(self, x: Tensor) -> Tensor:
        return x * self.clamp(x + 3, 0, 6) / 6

    def small_config(self) -> list[int]:
        return [96, 80]

    def memory_workload(self) -> dict[str, float]:
        size = self.inputs[0].nbytes
        return {"outputs": size, "extra": size * (4 if self.requires_grad else 2)}
