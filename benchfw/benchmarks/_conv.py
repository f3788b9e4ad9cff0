"""Unpadded 2-D convolutions with a bias, dense and depthwise."""

from typing import Any, ClassVar

from benchfw._core.errors import UsageError
from benchfw._core.specs import Tensor
from benchfw.benchmarks._base import (
    BuiltIn,
    image_shape,
    register,
    require_counts,
    window_positions,
)


class _Convolution(BuiltIn):
    family = "conv"
    configs = ([3, 64, 32, 128, 128, 64],)
    depthwise: ClassVar[bool]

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
        require_counts(N=N, iC=iC, oC=oC)
        self.k, self.layout, self.groups = k, layout, iC if self.depthwise else 1
        if oC % self.groups:
            raise UsageError(f"a depthwise conv needs oC to be a multiple of iC={iC}, not {oC}")
        self.multiplier = min(oC // iC, 2)
        self.written = N * oC * window_positions(k, H, W)
        self.fan_in = iC // self.groups * k * k
        self.inputs = [
            self._normal(*image_shape(layout, N, iC, H, W)),
            self._normal(oC, iC // self.groups, k, k) * self.fan_in**-0.5,
            self._normal(oC),
        ]

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return self.conv2d(x, weight, bias, groups=self.groups, layout=self.layout)

    def small_config(self) -> list[Any]:
        # Frameworks have other kernels for one filter per channel than for several.
        oC = 8 * self.multiplier if self.depthwise else 12
        return [self.k, 2, 8, self.k + 13, self.k + 17, oC, self.layout]

    def memory_workload(self) -> dict[str, float]:
        # The backward pass reads the image and the weight again, and the cotangent twice.
        return self._traffic(
            self.written, both=self.written + sum(x.numel() for x in self.inputs[:2])
        )

    def compute_workload(self) -> int:
        return self._flops(2 * self.written * self.fan_in)


register(_Convolution, "conv", depthwise=False)
register(_Convolution, "depthwise_conv", depthwise=True)
