"""Pointwise ops whose small inputs are broadcast to a large output."""

import math
from typing import ClassVar

from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn, register
from benchfw.benchmarks._formulas import Formula, register_formulas


class _Broadcast(Formula):
    family = "broadcast"
    configs = ([256, 128, 512],)

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int, K: int) -> None:
        super().__init__(mode, device, dtype)
        self.extents = (M, N, K)
        self.inputs = [self._operand(M, N), self._operand(K, 1, N), self._operand(K, M, 1)]
        if not self.shared:
            self.inputs.insert(2, self._operand(M, N))

    def forward(self, d1: Tensor, d2: Tensor, *others: Tensor) -> Tensor:
        if self.shared:  # Only d3 has d1's shape; without d2 and d4 nothing would be broadcast.
            return self._formula(d1, d2, d1 + 0.001, *others)
        return self._formula(d1, d2, *others)

    def small_config(self) -> list[int]:
        return [16, 24, 20]

    def memory_workload(self) -> dict[str, float]:
        return self._traffic(math.prod(self.extents))


register_formulas(_Broadcast, "broadcast")


class _Pair(BuiltIn):
    family = "broadcast"
    configs = ([128, 256, 128],)
    shapes: ClassVar[tuple[str, str]]

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int, K: int) -> None:
        super().__init__(mode, device, dtype)
        self.extents = {"M": M, "N": N, "K": K, "1": 1}
        self.inputs = [self._uniform(*(self.extents[n] for n in shape)) for shape in self.shapes]

    def forward(self, d1: Tensor, d2: Tensor) -> Tensor:
        return d1 + d2

    def small_config(self) -> list[int]:
        return [16, 24, 20]

    def memory_workload(self) -> dict[str, float]:
        output = math.prod(self.extents.values())
        return self._traffic(output, both=output)  # Each gradient sums the cotangent afresh.


register(_Pair, "broadcast_row", shapes=("MN1", "M1K"))
register(_Pair, "broadcast_mid", shapes=("MN1", "1NK"))
register(_Pair, "broadcast_col", shapes=("M1K", "1NK"))


@register_benchmark_class
class ThreeArguments(BuiltIn):
    name = "broadcast_3args"
    family = "broadcast"
    configs = ([32, 16, 64, 128],)

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int, K: int, L: int) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self._uniform(M, N), self._uniform(K, M, 1), self._uniform(L, K, 1, 1)]
        self.written = M * N * K * L

    def forward(self, d1: Tensor, d2: Tensor, d3: Tensor) -> Tensor:
        return d1 + d2 + d3

    def small_config(self) -> list[int]:
        return [8, 12, 10, 6]

    def memory_workload(self) -> dict[str, float]:
        return self._traffic(self.written, both=2 * self.written)
