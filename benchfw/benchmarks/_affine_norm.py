"""RMS, layer and group norm with learned weights, fused and composed."""

from typing import Any

from benchfw._core.errors import UsageError
from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import Fusable, require_counts, with_impls

_EPSILON = 1e-5


class _Norm(Fusable):
    family = "affine_norm"

    def memory_workload(self) -> dict[str, float]:
        n = self.inputs[0].numel()
        return self._traffic(n, fwd=n, both=3 * n)


class _TokenNorm(_Norm):
    configs = with_impls([8192, 768], [2048, 4096])  # GPT-2 small; Llama-3 8B.

    def __init__(
        self, mode: str, device: str, dtype: str, tokens: int, width: int, impl: str = "fused"
    ) -> None:
        super().__init__(mode, device, dtype, impl)
        self.width = width
        self.inputs = [self._normal(tokens, width) * 2 + 1, self._uniform(width) + 0.5]
        if self.kernel == "layer_norm":
            self.inputs.append(self._normal(width))

    def small_config(self) -> list[Any]:
        return [48, 128, self.impl]


@register_benchmark_class
class RmsNorm(_TokenNorm):
    name = "rmsnorm"
    kernel = "rms_norm"

    def forward(self, x: Tensor, weight: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.rms_norm(x, weight, _EPSILON)
        x = self._widen(x)
        y = x * self.rsqrt(self.mean(x * x, -1, keepdim=True) + _EPSILON)
        return self._narrow(y * self._widen(weight))


@register_benchmark_class
class AffineLayerNorm(_TokenNorm):
    name = "layernorm_affine"
    kernel = "layer_norm"

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.layer_norm(x, [self.width], weight, bias, _EPSILON)
        return self._scale_and_shift(self._standardise(x, [1], _EPSILON), weight, bias)


@register_benchmark_class
class GroupNorm(_Norm):
    name = "groupnorm"
    kernel = "group_norm"
    configs = with_impls([4, 320, 64, 64, 32])  # The first block of Stable Diffusion's U-Net.

    def __init__(
        self,
        mode: str,
        device: str,
        dtype: str,
        N: int,
        C: int,
        H: int,
        W: int,
        groups: int,
        impl: str = "fused",
    ) -> None:
        super().__init__(mode, device, dtype, impl)
        require_counts(C=C, groups=groups)
        if C % groups:
            raise UsageError(f"{C} channels do not make {groups} equal groups")
        self.extents, self.groups = (N, C, H, W), groups
        self.inputs = [self._normal(N, C, H, W) * 2 + 1, self._uniform(C) + 0.5, self._normal(C)]

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.group_norm(x, self.groups, weight, bias, _EPSILON)
        grouped = self.reshape(x, [self.extents[0], self.groups, -1])
        y = self.reshape(self._standardise(grouped, [2], _EPSILON), self.extents)
        return self._scale_and_shift(y, weight[:, None, None], bias[:, None, None])

    def small_config(self) -> list[Any]:
        return [2, 24, 10, 12, 4, self.impl]
