"""Bilinear upsampling of feature maps by a whole factor."""

from typing import Any

from benchfw.benchmark import Benchmark, Tensor, one_of, register_benchmark_class, require_counts


@register_benchmark_class
class Bilinear(Benchmark):
    """The two upsamplings in the decoder of DeepLabv3+, on 512x512 images of 21 classes."""

    name = "upsample_bilinear"
    family = "upsampling"
    configs = ([2, 256, 32, 32, 4], [2, 21, 128, 128, 4])

    def __init__(
        self,
        mode: str,
        device: str,
        dtype: str,
        N: int,
        C: int,
        H: int,
        W: int,
        factor: int,
        layout: str = "NCHW",
    ) -> None:
        super().__init__(mode, device, dtype)
        require_counts(factor=factor)
        self.factor, self.layout = factor, one_of("layout", layout, ("NCHW", "NHWC"))
        shape = [N, C, H, W] if layout == "NCHW" else [N, H, W, C]
        self.inputs = [self.randn(shape, requires_grad=True)]

    def forward(self, x: Tensor) -> Tensor:
        return self.interpolate(x, scale_factor=self.factor, mode="bilinear", layout=self.layout)

    def small_config(self) -> list[Any]:
        return [2, 3, 5, 7, self.factor, self.layout]

    def memory_workload(self) -> dict[str, float]:
        return {"outputs": self.inputs[0].nbytes * self.factor**2}
