"""Bahdanau's additive attention score, whose intermediate is far larger than its inputs."""

from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn


@register_benchmark_class
class Bahdanau(BuiltIn):
    name = family = "attention"
    configs = ([1280, 1, 66, 1024], [128, 10, 128, 1024])

    def __init__(
        self, mode: str, device: str, dtype: str, b: int, t_q: int, t_k: int, n: int
    ) -> None:
        super().__init__(mode, device, dtype)
        # Scaled so that tanh does not saturate, which would leave no gradient to check.
        terms = [self._normal(*shape) * 0.5 for shape in ([b, t_q, n], [b, t_k, n], [n])]
        self.inputs = [*terms, self._normal(n) * n**-0.5]
        self.written, self.n = b * t_q * t_k, n

    def forward(self, query: Tensor, keys: Tensor, bias: Tensor, v: Tensor) -> Tensor:
        return self.matmul(self.tanh(query[:, :, None] + keys[:, None] + bias), v)

    def small_config(self) -> list[int]:
        return [4, 3, 10, 64]

    def memory_workload(self) -> dict[str, float]:
        # Unless the product is fused, tanh's result is written and read, and so is its gradient.
        intermediate = self.written * self.n
        return self._traffic(self.written, fwd=2 * intermediate, both=4 * intermediate)
