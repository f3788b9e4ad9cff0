"""Batch, instance and layer norm of images, without affine parameters."""

from benchfw.benchmark import Benchmark, Tensor, register_benchmark_class


class _Normalization(Benchmark):
    family = "normalization"
    configs = ([128, 32, 128, 128],)

    def __init__(self, mode: str, device: str, dtype: str, N: int, C: int, H: int, W: int) -> None:
        super().__init__(mode, device, dtype)
        self.H, self.W = H, W
        self.data = self.rand([N, C, H, W], requires_grad=True)

    def small_config(self) -> list[int]:
        return [4, 8, 16, 32]

    def memory_workload(self) -> dict[str, float]:
        size = self.data.nbytes
        return {"outputs": size, "extra": size * (3 if self.requires_grad else 1)}


@register_benchmark_class
class BatchNorm(_Normalization):
    name = "batchnorm"

    def __init__(self, mode: str, device: str, dtype: str, N: int, C: int, H: int, W: int) -> None:
        super().__init__(mode, device, dtype, N, C, H, W)
        read = int(mode == "fwd")  # Training uses the batch's own statistics.
        self.running_mean = self.rand([C]).reading(read)
        self.running_var = self.rand([C]).reading(read) + 0.5

    def forward(self) -> Tensor:
        training = self.mode == "both"
        return self.batch_norm(self.data, self.running_mean, self.running_var, training)


@register_benchmark_class
class InstanceNorm(_Normalization):
    name = "instance_norm"

    def forward(self) -> Tensor:
        return self.instance_norm(self.data)


@register_benchmark_class
class LayerNorm(_Normalization):
    name = "layernorm"

    def forward(self) -> Tensor:
        return self.layer_norm(self.data, [self.H, self.W])
