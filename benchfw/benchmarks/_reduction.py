"""Sums over the inner, the outer or all dimensions."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from benchfw.benchmark import Benchmark, Tensor, changing_shapes, one_of, register_benchmark_class


class _Sum(Benchmark):
    family = "reduction"
    dims: ClassVar[tuple[int, ...]]

    def __init__(self, mode: str, device: str, dtype: str, shape: Sequence[int], skip: str) -> None:
        super().__init__(mode, device, dtype)
        self.skip = one_of("skip", skip, ("s0", "s1"))
        x = self.rand(shape, requires_grad=True)
        terms = math.prod(shape[dim] for dim in self.dims)
        # Positive, or a sum could cancel to rounding error; scaled, or it could overflow float16.
        self.inputs = [(x + 0.5) * min(1, 2**14 / terms)]
        self.written = x.numel() // terms

    def forward(self, x: Tensor) -> Tensor:
        return self.sum(x + 0.001 if self.skip == "s0" else x, self.dims)

    def memory_workload(self) -> dict[str, float]:
        return {"outputs": self.written * self.dtype_to_bytes()}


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


def _add(base: Any, title: str, *over: int) -> None:
    @register_benchmark_class
    class Sum(base):
        name, dims = title, over


_add(_Sum3D, "reduce_row", 1, 2)
_add(_Sum3D, "reduce_mid", 0, 2)
_add(_Sum3D, "reduce_col", 0, 1)
_add(_Sum1D, "reduce_full", 0)
_add(_Sum2D, "reduce2d_inner", 1)
_add(_Sum2D, "reduce2d_outer", 0)
_add(_DynamicSum2D, "reduce2d_dynamic_inner", 1)
_add(_DynamicSum2D, "reduce2d_dynamic_outer", 0)
