"""Unpadded 2-D convolutions with a bias, dense and depthwise."""

from typing import Any

from benchfw.benchmark import (
    Benchmark,
    Tensor,
    UsageError,
    one_of,
    register_benchmark_class,
    require_counts,
)


@register_benchmark_class
class Convolution(Benchmark):
    name = family = "conv"
    configs = ([3, 64, 32, 128, 128, 64],)
    depthwise = False

    def __init__(
        self,
        mode: str,
        device: str,
        dtype: str,
        k: int,
        N: int,
        iC: int,
        H: int,
        W: int,
        oC: int,
        layout: str = "NCHW",
    ) -> None:
        super().__init__(mode, device, dtype)
        require_counts(N=N, iC=iC, oC=oC, k=k, H=H, W=W)
        self.k, self.groups = k, iC if self.depthwise else 1
        self.layout = one_of("layout", layout, ("NCHW", "NHWC"))
        if oC % self.groups:
            raise UsageError(f"a depthwise conv needs oC to be a multiple of iC={iC}, not {oC}")
        if k > min(H, W):
            raise UsageError(f"a {k}x{k} window does not fit in a {H}x{W} image")
        self.multiplier = min(oC // iC, 2)
        self.written = N * oC * (H - k + 1) * (W - k + 1)
        self.fan_in = iC // self.groups * k * k
        self.inputs = [
            self.randn([N, iC, H, W] if layout == "NCHW" else [N, H, W, iC], requires_grad=True),
            self.randn([oC, iC // self.groups, k, k], requires_grad=True) * self.fan_in**-0.5,
            self.randn([oC], requires_grad=True),
        ]

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return self.conv2d(x, weight, bias, groups=self.groups, layout=self.layout)

    def small_config(self) -> list[Any]:
        # Frameworks have other kernels for one filter per channel than for several.
        oC = 8 * self.multiplier if self.depthwise else 12
        return [self.k, 2, 8, self.k + 13, self.k + 17, oC, self.layout]

    def memory_workload(self) -> dict[str, float]:
        # The backward pass reads the image and the weight again, and the cotangent twice.
        size = self.written * self.dtype_to_bytes()
        again = size + sum(x.nbytes for x in self.inputs[:2])
        return {"outputs": size, "extra": again if self.requires_grad else 0}

    def compute_workload(self) -> int:
        # The backward pass is two more products of the same size.
        return 2 * self.written * self.fan_in * (3 if self.requires_grad else 1)


@register_benchmark_class
class DepthwiseConvolution(Convolution):
    name = "depthwise_conv"
    depthwise = True
