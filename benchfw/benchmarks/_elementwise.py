"""Chains of pointwise ops on long vectors, which a compiler can fuse into one pass."""

import itertools
from collections.abc import Callable
from typing import ClassVar

from benchfw.benchmark import Benchmark, Tensor, changing_shapes, register_benchmark_class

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
# With a shared input these two depend on differences of 0.001, which rounding would swallow if
# the values were near 1.
_SHARED_SCALE = {"sub": 2**-11, "div": 2**-7}


class _Element(Benchmark):
    family = "elementwise"
    configs = ([2**25],)
    op: ClassVar[str]
    #: Whether operands are computed from `d1` instead of being inputs of their own.
    shared: ClassVar[bool]

    def __init__(self, mode: str, device: str, dtype: str, N: int) -> None:
        super().__init__(mode, device, dtype)
        if self.shared and self.op in _SHARED_SCALE:
            self.inputs = [(self.rand([N], requires_grad=True) + 0.5) * _SHARED_SCALE[self.op]]
        else:
            self.inputs = [self.operand(N) for _ in range(1 if self.shared else 4)]

    def operand(self, *shape: int) -> Tensor:
        if self.op == "rand_like":  # Only the shape is used: nothing to read or to differentiate.
            return self.rand(shape).reading(0)
        # Near zero, these two have gradients that overflow float16.
        return self.rand(shape, requires_grad=True) + (0.5 if self.op in ("div", "pow") else 0)

    def forward(self, d1: Tensor, *others: Tensor) -> Tensor:
        d2, d3, d4 = (d1 + 0.001, d1 + 0.002, d1 + 0.003) if self.shared else others
        pair = _PAIRS[self.op]
        return pair(self, d1, d2) + pair(self, d3, d4)

    def small_config(self) -> list[int]:
        return [8192]

    def memory_workload(self) -> dict[str, float]:
        x = self.inputs[0]
        passes = (1 if self.shared else 7) if x.requires_grad else 0
        return {"outputs": x.nbytes, "extra": passes * x.nbytes}


for _inputs, _op in itertools.product(("split", "shared"), _PAIRS):

    @register_benchmark_class
    class Formula(_Element, has_gradient=_op != "rand_like"):
        name = f"element_{_inputs}_{_op}"
        op, shared = _op, _inputs == "shared"


@register_benchmark_class
class SimpleElement(Benchmark):
    name = "simple_element"
    family = "elementwise"
    configs = ([2**25],)

    def __init__(self, mode: str, device: str, dtype: str, N: int) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self.rand([N], requires_grad=True)]

    def forward(self, x: Tensor) -> Tensor:
        return (x + 0.001) + 0.002

    def small_config(self) -> list[int]:
        return [8192]

    def memory_workload(self) -> dict[str, float]:
        return {"outputs": self.inputs[0].nbytes}


@register_benchmark_class
class SimpleDynamicElement(SimpleElement):
    name = "simple_dynamic_element"

    def dynamic_configs(self) -> list[list[int]]:
        return changing_shapes(self.inputs[0].shape)
