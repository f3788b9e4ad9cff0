"""RMS, layer and group norm with learned weights, fused and composed."""

from typing import Any, ClassVar

from benchfw.benchmark import (
    Benchmark,
    Tensor,
    UsageError,
    one_of,
    register_benchmark_class,
    require_counts,
)
from benchfw.tensor_engine import require_fused

_EPSILON = 1e-5
_IMPLS = ("fused", "composed")


class _Norm(Benchmark):
    family = "affine_norm"
    #: The op that `impl=fused` calls.
    kernel: ClassVar[str]
    inputs: list[Tensor]

    def __init__(self, mode: str, device: str, dtype: str, impl: str) -> None:
        super().__init__(mode, device, dtype)
        self.impl = one_of("impl", impl, _IMPLS)
        self.half = self.dtype_to_bytes() == 2

    def is_supported(self) -> bool:
        if self.impl == "fused":
            require_fused(getattr(self, self.kernel))
        return True

    # Fused kernels keep their statistics in float32. A composition that did not would be wrong.
    def widen(self, x: Tensor) -> Tensor:
        return self.cast(x, "float32") if self.half else x

    def narrow(self, x: Tensor) -> Tensor:
        return self.cast(x, self.dtype) if self.half else x

    def standardise(self, x: Tensor, dim: int) -> Tensor:
        x = self.widen(x)
        centred = x - self.mean(x, [dim], keepdim=True)
        return centred * self.rsqrt(self.mean(centred * centred, [dim], keepdim=True) + _EPSILON)

    def scale_and_shift(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return self.narrow(x * self.widen(weight) + self.widen(bias))

    def memory_workload(self) -> dict[str, float]:
        size = self.inputs[0].nbytes
        return {"outputs": size, "extra": size * (3 if self.requires_grad else 1)}


class _TokenNorm(_Norm):
    # GPT-2 small; Llama-3 8B.
    configs = tuple([*shape, impl] for shape in ([8192, 768], [2048, 4096]) for impl in _IMPLS)

    def __init__(
        self, mode: str, device: str, dtype: str, tokens: int, width: int, impl: str = "fused"
    ) -> None:
        super().__init__(mode, device, dtype, impl)
        self.width = width
        x = self.randn([tokens, width], requires_grad=True) * 2 + 1
        self.inputs = [x, self.rand([width], requires_grad=True) + 0.5]
        if self.kernel == "layer_norm":
            self.inputs.append(self.randn([width], requires_grad=True))

    def small_config(self) -> list[Any]:
        return [48, 128, self.impl]


@register_benchmark_class
class RmsNorm(_TokenNorm):
    name = "rmsnorm"
    kernel = "rms_norm"

    def forward(self, x: Tensor, weight: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.rms_norm(x, weight, _EPSILON)
        x = self.widen(x)
        y = x * self.rsqrt(self.mean(x * x, -1, keepdim=True) + _EPSILON)
        return self.narrow(y * self.widen(weight))


@register_benchmark_class
class AffineLayerNorm(_TokenNorm):
    name = "layernorm_affine"
    kernel = "layer_norm"

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.layer_norm(x, [self.width], weight, bias, _EPSILON)
        return self.scale_and_shift(self.standardise(x, 1), weight, bias)


@register_benchmark_class
class GroupNorm(_Norm):
    name = "groupnorm"
    kernel = "group_norm"
    # The first block of Stable Diffusion's U-Net.
    configs = tuple([4, 320, 64, 64, 32, impl] for impl in _IMPLS)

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
        x = self.randn([N, C, H, W], requires_grad=True) * 2 + 1
        weight, bias = self.rand([C], requires_grad=True) + 0.5, self.randn([C], requires_grad=True)
        self.inputs = [x, weight, bias]

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.group_norm(x, self.groups, weight, bias, _EPSILON)
        grouped = self.reshape(x, [self.extents[0], self.groups, -1])
        y = self.reshape(self.standardise(grouped, 2), self.extents)
        return self.scale_and_shift(y, weight[:, None, None], bias[:, None, None])

    def small_config(self) -> list[Any]:
        return [2, 24, 10, 12, 4, self.impl]
