"""Max and average pooling with stride 1, unpadded."""

from typing import Any

from benchfw.benchmark import (
    Benchmark,
    Tensor,
    UsageError,
    one_of,
    register_benchmark_class,
    require_counts,
)


class _Pooling(Benchmark):
    family = "pooling"
    configs = ([3, 16, 32, 256, 256],)

    def __init__(
        self,
        mode: str,
        device: str,
        dtype: str,
        k: int,
        N: int,
        C: int,
        H: int,
        W: int,
        layout: str = "NCHW",
    ) -> None:
        super().__init__(mode, device, dtype)
        self.k, self.layout = k, one_of("layout", layout, ("NCHW", "NHWC"))
        shape = [N, C, H, W] if layout == "NCHW" else [N, H, W, C]
        self.inputs = [self.randn(shape, requires_grad=True)]
        require_counts(k=k)
        if k > min(H, W):
            raise UsageError(f"a {k}x{k} window does not fit in a {H}x{W} image")
        self.written = N * C * (H - k + 1) * (W - k + 1)

    def small_config(self) -> list[Any]:
        return [self.k, 2, 8, self.k + 13, self.k + 17, self.layout]

    def memory_workload(self) -> dict[str, float]:
        return {"outputs": self.written * self.dtype_to_bytes()}


@register_benchmark_class
class MaxPool(_Pooling):
    name = "maxpool"

    def forward(self, x: Tensor) -> Tensor:
        return self.max_pool2d(x, self.k, 1, self.layout)

    def memory_workload(self) -> dict[str, float]:
        # The backward pass reads the image again to find where each maximum was.
        again = self.inputs[0].nbytes if self.requires_grad else 0
        return super().memory_workload() | {"extra": again}


@register_benchmark_class
class AvgPool(_Pooling):
    name = "avgpool"

    def forward(self, x: Tensor) -> Tensor:
        return self.avg_pool2d(x, self.k, 1, self.layout)
