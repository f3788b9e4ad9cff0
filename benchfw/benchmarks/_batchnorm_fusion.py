"""Training batch norm: the fused kernel against a composition, in NHWC and NCHW."""

from typing import Any

from benchfw._core.errors import UsageError
from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import Fusable, image_shape

_EPSILON = 1e-3
_SHAPES = (
    (128, 4, 4, 32),
    (32, 8, 8, 32),
    (256, 16, 16, 32),
    (128, 64, 64, 32),
    (128, 16, 16, 128),
)


@register_benchmark_class
class BatchNormTrain(Fusable):
    name = "batchnorm_train"
    family = "batchnorm_fusion"
    kernel = "batch_norm"
    configs = tuple(
        [*shape, impl, layout]
        for shape in _SHAPES
        for layout in ("NHWC", "NCHW")
        for impl in ("composed", "fused")
    )

    def __init__(
        self,
        mode: str,
        device: str,
        dtype: str,
        N: int,
        H: int,
        W: int,
        C: int,
        impl: str = "fused",
        layout: str = "NHWC",
    ) -> None:
        super().__init__(mode, device, dtype, impl)
        self.layout = layout
        x = self._normal(*image_shape(layout, N, C, H, W)) * 10 + 5
        if N * H * W == 1:
            raise UsageError("batch statistics need more than one value per channel")
        self.inputs = [x, self._uniform(C) + 0.5, self._normal(C)]

    def forward(self, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.batch_norm(x, None, None, True, scale, bias, _EPSILON, self.layout)
        dims = (0, 1, 2)
        if self.layout == "NCHW":
            dims, scale, bias = (0, 2, 3), scale[:, None, None], bias[:, None, None]
        x = self._widen(x)
        centred = x - self.mean(x, dims, keepdim=True)
        variance = self.mean(centred * centred, dims, keepdim=True)
        # Folding the scale into the per-channel factor saves a pass over the data.
        factor = self.rsqrt(variance + _EPSILON) * self._widen(scale)
        return self._narrow(centred * factor + self._widen(bias))

    def small_config(self) -> list[Any]:
        return [4, 10, 12, 16, self.impl, self.layout]

    def memory_workload(self) -> dict[str, float]:
        n = self.inputs[0].numel()
        return self._traffic(n, fwd=n, both=3 * n)
