"""Batch, instance and layer norm of images, without affine parameters."""

from benchfw._core.specs import Tensor
from benchfw.benchmark import Benchmark, register_benchmark_class


class _Normalization(Benchmark):
    family = "normalization"

    def __init__(self, mode: str, device: str, dtype: str, N: int, C: int, H: int, W: int) -> None:
        super().__init__(mode, device, dtype)
        self.C, self.H, self.W = C, H, W
        self.data = self.nchw_rand([N, C, H, W], requires_grad=self.requires_grad)

    @staticmethod
    def default_configs() -> list[list[int]]:
        return [[128, 32, 128, 128]]

    def small_config(self) -> list[int]:
        return [4, 8, 16, 32]

    def memory_workload(self) -> dict[str, float]:
        sol, algorithmic = (2, 3) if self.mode == "fwd" else (4, 7)
        return {"sol": sol * self.data.nbytes, "algorithmic": algorithmic * self.data.nbytes}


@register_benchmark_class
class BatchNorm(_Normalization):
    def __init__(self, mode: str, device: str, dtype: str, N: int, C: int, H: int, W: int) -> None:
        super().__init__(mode, device, dtype, N, C, H, W)
        read = int(mode == "fwd")  # Training uses the batch's own statistics.
        self.running_mean = self.rand([C]).reading(read)
        self.running_var = self.rand([C]).reading(read) + 0.5

    @staticmethod
    def module() -> str:
        return "batchnorm"

    def forward(self) -> Tensor:
        training = self.mode == "both"
        return self.batch_norm(self.data, self.running_mean, self.running_var, training)

    def memory_workload(self) -> dict[str, float]:
        statistics = 2 * self.running_mean.nbytes * self.running_mean.read_share
        return {name: size + statistics for name, size in super().memory_workload().items()}


@register_benchmark_class
class InstanceNorm(_Normalization):
    @staticmethod
    def module() -> str:
        return "instance_norm"

    def forward(self) -> Tensor:
        return self.instance_norm(self.data)


@register_benchmark_class
class LayerNorm(_Normalization):
    @staticmethod
    def module() -> str:
        return "layernorm"

    def forward(self) -> Tensor:
        return self.layer_norm(self.data, [self.H, self.W])
