"""Chains of pointwise ops on long vectors, which a compiler can fuse into one pass."""

from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn, changing_shapes
from benchfw.benchmarks._formulas import Formula, register_formulas

# With a shared input these two depend on differences of 0.001, which rounding would swallow if
# the values were near 1.
_SHARED_SCALE = {"sub": 2**-11, "div": 2**-7}


class _Element(Formula):
    family = "elementwise"
    configs = ([2**25],)

    def __init__(self, mode: str, device: str, dtype: str, N: int) -> None:
        super().__init__(mode, device, dtype)
        self.N = N
        if self.shared and self.op in _SHARED_SCALE:
            self.inputs = [(self._uniform(N) + 0.5) * _SHARED_SCALE[self.op]]
        else:
            self.inputs = [self._operand(N) for _ in range(1 if self.shared else 4)]

    def forward(self, d1: Tensor, *others: Tensor) -> Tensor:
        if self.shared:
            return self._formula(d1, d1 + 0.001, d1 + 0.002, d1 + 0.003)
        return self._formula(d1, *others)

    def small_config(self) -> list[int]:
        return [8192]

    def memory_workload(self) -> dict[str, float]:
        return self._traffic(self.N, both=self.N * (1 if self.shared else 7))


register_formulas(_Element, "element")


@register_benchmark_class
class SimpleElement(BuiltIn):
    name = "simple_element"
    family = "elementwise"
    configs = ([2**25],)

    def __init__(self, mode: str, device: str, dtype: str, N: int) -> None:
        super().__init__(mode, device, dtype)
        self.N = N
        self.inputs = [self._uniform(N)]

    def forward(self, x: Tensor) -> Tensor:
        return (x + 0.001) + 0.002

    def small_config(self) -> list[int]:
        return [8192]

    def memory_workload(self) -> dict[str, float]:
        return self._traffic(self.N)


@register_benchmark_class
class SimpleDynamicElement(SimpleElement):
    name = "simple_dynamic_element"

    def dynamic_configs(self) -> list[list[int]]:
        return changing_shapes([self.N])
