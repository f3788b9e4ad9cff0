"""The twelve four-operand formulas of the elementwise and broadcast families."""

from collections.abc import Callable
from typing import ClassVar

from benchfw._core.ops import Ops
from benchfw._core.specs import Tensor
from benchfw.benchmarks._base import BuiltIn, register

#: Each result is `pair(d1, d2) + pair(d3, d4)`.
_PAIRS: dict[str, Callable[[Ops, Tensor, Tensor], Tensor]] = {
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


class Formula(BuiltIn):
    op: ClassVar[str]
    #: Whether operands are computed from `d1` instead of being inputs of their own.
    shared: ClassVar[bool]

    def _operand(self, *shape: int) -> Tensor:
        if self.op == "rand_like":  # Only the shape is used: nothing to read or to differentiate.
            return self.rand(shape).reading(0)
        # Near zero, these two have gradients that overflow float16.
        return self._uniform(*shape) + (0.5 if self.op in ("div", "pow") else 0)

    def _formula(self, d1: Tensor, d2: Tensor, d3: Tensor, d4: Tensor) -> Tensor:
        pair = _PAIRS[self.op]
        return pair(self, d1, d2) + pair(self, d3, d4)


def register_formulas(base: type[Formula], prefix: str) -> None:
    for inputs in ("split", "shared"):
        for op in _PAIRS:
            name = f"{prefix}_{inputs}_{op}"
            register(base, name, op=op, shared=inputs == "shared", _has_gradient=op != "rand_like")
