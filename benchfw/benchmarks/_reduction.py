"""Sums over the inner, the outer or all dimensions."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from benchfw._core.specs import Tensor
from benchfw.benchmarks._base import BuiltIn, changing_shapes, one_of, register


class _Sum(BuiltIn):
    family = "reduction"
    dims: ClassVar[tuple[int, ...]]

    def __init__(self, mode: str, device: str, dtype: str, shape: Sequence[int], skip: str) -> None:
        super().__init__(mode, device, dtype)
        self.skip = one_of("skip", skip, ("s0", "s1"))
        x = self._uniform(*shape)
        terms = math.prod(shape[dim] for dim in self.dims)
        # Positive, or a sum could cancel to rounding error; scaled, or it could overflow float16.
        self.inputs = [(x + 0.5) * min(1, 2**14 / terms)]
        self.written = x.numel() // terms

    def forward(self, x: Tensor) -> Tensor:
        return self.sum(x + 0.001 if self.skip == "s0" else x, self.dims)

    def memory_workload(self) -> dict[str, float]:
        return self._traffic(self.written)


class _Sum3D(_Sum):
    configs = ([512, 64, 512, "s0"],)

    def __init__(
        self, mode: str, device: str, dtype: str, M: int, N: int, K: int, skip: str
    ) -> None:
        super().__init__(mode, device, dtype, [M, N, K], skip)

    def small_config(self) -> list[Any]:
        return [16, 24, 20, self.skip]


class _Sum1D(_Sum):
    configs = ([2**24, "s1"],)

    def __init__(self, mode: str, device: str, dtype: str, M: int, skip: str) -> None:
        super().__init__(mode, device, dtype, [M], skip)

    def small_config(self) -> list[Any]:
        return [8192, self.skip]


class _Sum2D(_Sum):
    configs = ([640, 524288],)

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int) -> None:
        super().__init__(mode, device, dtype, [M, N], "s0")

    def small_config(self) -> list[int]:
        return [48, 256]


class _DynamicSum2D(_Sum2D):
    def dynamic_configs(self) -> list[list[int]]:
        return changing_shapes(self.inputs[0].shape)


register(_Sum3D, "reduce_row", dims=(1, 2))
register(_Sum3D, "reduce_mid", dims=(0, 2))
register(_Sum3D, "reduce_col", dims=(0, 1))
register(_Sum1D, "reduce_full", dims=(0,))
register(_Sum2D, "reduce2d_inner", dims=(1,))
register(_Sum2D, "reduce2d_outer", dims=(0,))
register(_DynamicSum2D, "reduce2d_dynamic_inner", dims=(1,))
register(_DynamicSum2D, "reduce2d_dynamic_outer", dims=(0,))
