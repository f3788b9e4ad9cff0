"""Training batch norm: the fused kernel against a composition, in NHWC and NCHW."""

from typing import Any

from benchfw.benchmark import Benchmark, Tensor, UsageError, one_of, register_benchmark_class
from benchfw.tensor_engine import require_fused

_EPSILON = 1e-3
_SHAPES = (
    (128, 4, 4, 32),
    (32, 8, 8, 32),
    (256, 16, 16, 32),
    (128, 64, 64, 32),
    (128, 16, 16, 128),
)


@register_benchmark_class
class BatchNormTrain(Benchmark):
    name = "batchnorm_train"
    family = "batchnorm_fusion"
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
        super().__init__(mode, device, dtype)
        self.impl = one_of("impl", impl, ("fused", "composed"))
        self.layout = one_of("layout", layout, ("NCHW", "NHWC"))
        self.half = self.dtype_to_bytes() == 2
        shape = [N, C, H, W] if layout == "NCHW" else [N, H, W, C]
        x = self.randn(shape, requires_grad=True) * 10 + 5
        if N * H * W == 1:
            raise UsageError("batch statistics need more than one value per channel")
        scale, bias = self.rand([C], requires_grad=True) + 0.5, self.randn([C], requires_grad=True)
        self.inputs = [x, scale, bias]

    def forward(self, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.batch_norm(x, None, None, True, scale, bias, _EPSILON, self.layout)
        dims = (0, 1, 2)
        if self.layout == "NCHW":
            dims, scale, bias = (0, 2, 3), scale[:, None, None], bias[:, None, None]
        if self.half:  # Fused kernels keep their statistics in float32, too.
            x, scale, bias = (self.cast(each, "float32") for each in (x, scale, bias))
        centred = x - self.mean(x, dims, keepdim=True)
        variance = self.mean(centred * centred, dims, keepdim=True)
        # Folding the scale into the per-channel factor saves a pass over the data.
        factor = self.rsqrt(variance + _EPSILON) * scale
        y = centred * factor + bias
        return self.cast(y, self.dtype) if self.half else y

    def is_supported(self) -> bool:
        if self.impl == "fused":
            require_fused(self.batch_norm)
        return True

    def small_config(self) -> list[Any]:
        return [4, 10, 12, 16, self.impl, self.layout]

    def memory_workload(self) -> dict[str, float]:
        size = self.inputs[0].nbytes
        return {"outputs": size, "extra": size * (3 if self.requires_grad else 1)}
