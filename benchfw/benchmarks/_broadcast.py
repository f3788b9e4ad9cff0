"""Pointwise ops whose small inputs are broadcast to a large output."""

import itertools
import math
from collections.abc import Callable
from typing import ClassVar

from benchfw.benchmark import Benchmark, Tensor, register_benchmark_class

#: Each result is `pair(d1, d2) + pair(d3, d4)`.
_PAIRS: dict[str, Callable[[Benchmark, Tensor, Tensor], Tensor]] = {
    "mul": lambda ops, a, b: a * b,
    "add": lambda ops, a, b: a + b,
    "sub": lambda ops, a, b: a - b,
    "div": lambda ops, a, b: a / (b + 1e-4),
    "pow": lambda ops, a, b: ops.pow(a, b),
    "max": lambda ops, a, b: ops.maximum(a, b),
    "min": lambda ops, a, b: ops.minimum(a, b),
    "erf": lambda ops, a, b: ops.erf(a) + ops.erf(b),
    "exp": lambda ops, a, b: ops.exp(a) + ops.exp(b),
    "sin": lambda ops, a, b: ops.sin(a) + ops.sin(b),
    "cos": lambda ops, a, b: ops.cos(a) + ops.cos(b),
    "rand_like": lambda ops, a, b: ops.rand_like(a) + ops.rand_like(b),
}


class _Broadcast(Benchmark):
    family = "broadcast"
    configs = ([256, 128, 512],)
    op: ClassVar[str]
    #: Whether operands are computed from `d1` instead of being inputs of their own.
    shared: ClassVar[bool]

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int, K: int) -> None:
        super().__init__(mode, device, dtype)
        self.extents = (M, N, K)
        self.inputs = [self.operand(M, N), self.operand(K, 1, N), self.operand(K, M, 1)]
        if not self.shared:
            self.inputs.insert(2, self.operand(M, N))

    def operand(self, *shape: int) -> Tensor:
        if self.op == "rand_like":  # Only the shape is used: nothing to read or to differentiate.
            return self.rand(shape).reading(0)
        # Near zero, these two have gradients that overflow float16.
        return self.rand(shape, requires_grad=True) + (0.5 if self.op in ("div", "pow") else 0)

    def forward(self, d1: Tensor, d2: Tensor, *others: Tensor) -> Tensor:
        # Only d3 has d1's shape; without d2 and d4 nothing would be broadcast.
        d3, d4 = (d1 + 0.001, *others) if self.shared else others
        pair = _PAIRS[self.op]
        return pair(self, d1, d2) + pair(self, d3, d4)

    def small_config(self) -> list[int]:
        return [16, 24, 20]

    def memory_workload(self) -> dict[str, float]:
        return {"outputs": math.prod(self.extents) * self.dtype_to_bytes()}


for _inputs, _op in itertools.product(("split", "shared"), _PAIRS):

    @register_benchmark_class
    class Formula(_Broadcast, has_gradient=_op != "rand_like"):
        name = f"broadcast_{_inputs}_{_op}"
        op, shared = _op, _inputs == "shared"


class _Pair(Benchmark):
    family = "broadcast"
    configs = ([128, 256, 128],)
    shapes: ClassVar[tuple[str, str]]

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int, K: int) -> None:
        super().__init__(mode, device, dtype)
        self.extents = {"M": M, "N": N, "K": K, "1": 1}
        shapes = ([self.extents[n] for n in shape] for shape in self.shapes)
        self.inputs = [self.rand(shape, requires_grad=True) for shape in shapes]

    def forward(self, d1: Tensor, d2: Tensor) -> Tensor:
        return d1 + d2

    def small_config(self) -> list[int]:
        return [16, 24, 20]

    def memory_workload(self) -> dict[str, float]:
        # Each gradient sums the cotangent afresh.
        size = math.prod(self.extents.values()) * self.dtype_to_bytes()
        return {"outputs": size, "extra": size if self.requires_grad else 0}


for _kind, _shapes in {"row": ("MN1", "M1K"), "mid": ("MN1", "1NK"), "col": ("M1K", "1NK")}.items():

    @register_benchmark_class
    class Pair(_Pair):
        name, shapes = f"broadcast_{_kind}", _shapes


@register_benchmark_class
class ThreeArguments(Benchmark):
    name = "broadcast_3args"
    family = "broadcast"
    configs = ([32, 16, 64, 128],)

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int, K: int, L: int) -> None:
        super().__init__(mode, device, dtype)
        shapes = ([M, N], [K, M, 1], [L, K, 1, 1])
        self.inputs = [self.rand(shape, requires_grad=True) for shape in shapes]
        self.written = M * N * K * L

    def forward(self, d1: Tensor, d2: Tensor, d3: Tensor) -> Tensor:
        return d1 + d2 + d3

    def small_config(self) -> list[int]:
        return [8, 12, 10, 6]

    def memory_workload(self) -> dict[str, float]:
        size = self.written * self.dtype_to_bytes()
        return {"outputs": size, "extra": 2 * size if self.requires_grad else 0}
