"""Copying and transposing a matrix: memory traffic without arithmetic."""

from benchfw.benchmark import Benchmark, Tensor, register_benchmark_class


class _Movement(Benchmark):
    family = "movement"
    configs = ([768, 3072], [4096, 14336])  # An MLP weight of GPT-2 small; of Llama-3 8B.

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self.randn([M, N], requires_grad=True)]

    def small_config(self) -> list[int]:
        return [48, 128]

    def memory_workload(self) -> dict[str, float]:
        return {"outputs": self.inputs[0].nbytes}


@register_benchmark_class
class Copy(_Movement):
    name = "copy"

    def forward(self, x: Tensor) -> Tensor:
        return self.copy(x)


@register_benchmark_class
class Transpose(_Movement):
    name = "transpose"

    def forward(self, x: Tensor) -> Tensor:
        return self.contiguous(self.permute(x, (1, 0)))
