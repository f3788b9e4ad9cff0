"""Bahdanau's additive attention score, whose intermediate is far larger than its inputs."""

from benchfw.benchmark import Benchmark, Tensor, register_benchmark_class


@register_benchmark_class
class Bahdanau(Benchmark):
    name = family = "attention"
    configs = ([1280, 1, 66, 1024], [128, 10, 128, 1024])

    def __init__(
        self, mode: str, device: str, dtype: str, b: int, t_q: int, t_k: int, n: int
    ) -> None:
        super().__init__(mode, device, dtype)
        # Scaled so that tanh does not saturate, which would leave no gradient to check.
        shapes = ([b, t_q, n], [b, t_k, n], [n])
        terms = [self.randn(shape, requires_grad=True) * 0.5 for shape in shapes]
        self.inputs = [*terms, self.randn([n], requires_grad=True) * n**-0.5]
        self.scores, self.n = b * t_q * t_k, n

    def forward(self, query: Tensor, keys: Tensor, bias: Tensor, v: Tensor) -> Tensor:
        return self.matmul(self.tanh(query[:, :, None] + keys[:, None] + bias), v)

    def small_config(self) -> list[int]:
        return [4, 3, 10, 64]

    def compute_workload(self) -> float:
        return 2 * self.scores * self.n * (3 if self.requires_grad else 1)

    def memory_workload(self) -> dict[str, float]:
        # Unless the product is fused, tanh's result is written and read, and so is its gradient.
        size = self.scores * self.dtype_to_bytes()
        return {"outputs": size, "extra": size * self.n * (4 if self.requires_grad else 2)}
