"""One step of Adam, as a function that returns the new weight and moments."""

from benchfw.benchmark import Benchmark, Tensor, register_benchmark_class

_RATE, _BETA1, _BETA2, _EPSILON = 1e-3, 0.9, 0.999, 1e-8
_STEP = 10


@register_benchmark_class
class AdamStep(Benchmark):
    """On one MLP weight of GPT-2 small and of GPT-2 XL.

    Mode `both` differentiates through the step, as meta-learning does.
    """

    name = "adam_step"
    family = "optimizer"
    configs = ([768, 3072], [1600, 6400])

    def __init__(self, mode: str, device: str, dtype: str, rows: int, columns: int) -> None:
        super().__init__(mode, device, dtype)
        weight, gradient, mean = (self.randn([rows, columns], requires_grad=True) for _ in range(3))
        square = self.rand([rows, columns], requires_grad=True) * 0.01 + 0.005
        # The moments are as large as ten such gradients make them.
        self.inputs = [weight * 0.02, gradient, mean * 0.2, square]

    def forward(
        self, weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor
    ) -> tuple[Tensor, ...]:
        mean = _BETA1 * mean + (1 - _BETA1) * gradient
        square = _BETA2 * square + (1 - _BETA2) * gradient * gradient
        spread = self.sqrt(square) * (1 - _BETA2**_STEP) ** -0.5 + _EPSILON
        return weight - _RATE / (1 - _BETA1**_STEP) * mean / spread, mean, square

    def small_config(self) -> list[int]:
        return [24, 40]

    def memory_workload(self) -> dict[str, float]:
        # The backward pass reads the gradient and both moments again.
        size = self.inputs[0].nbytes
        return {"outputs": 3 * size, "extra": 3 * size if self.requires_grad else 0}
