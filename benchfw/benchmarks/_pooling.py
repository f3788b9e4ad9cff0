"""Max and average pooling with stride 1, unpadded."""

from typing import Any

from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn, image_shape, window_positions


class _Pooling(BuiltIn):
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
        self.k, self.layout = k, layout
        self.inputs = [self._normal(*image_shape(layout, N, C, H, W))]
        self.written = N * C * window_positions(k, H, W)

    def small_config(self) -> list[Any]:
        return [self.k, 2, 8, self.k + 13, self.k + 17, self.layout]

    def memory_workload(self) -> dict[str, float]:
        return self._traffic(self.written)


@register_benchmark_class
class MaxPool(_Pooling):
    name = "maxpool"

    def forward(self, x: Tensor) -> Tensor:
        return self.max_pool2d(x, self.k, 1, self.layout)

    def memory_workload(self) -> dict[str, float]:
        # The backward pass reads the image again to find where each maximum was.
        return self._traffic(self.written, both=self.inputs[0].numel())


@register_benchmark_class
class AvgPool(_Pooling):
    name = "avgpool"

    def forward(self, x: Tensor) -> Tensor:
        return self.avg_pool2d(x, self.k, 1, self.layout)
