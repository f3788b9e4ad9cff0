"""Tiny cases that check an engine: outputs, gradients, randomness, shapes and every op.

This member of the family runs the cases in the ops' declarations. Those are not public, so it
stands outside `benchmarks/`.
"""

from benchfw._core.ops import GROUPS
from benchfw._core.ops.declaring import CASES, Indices, Shape
from benchfw.benchmark import Benchmark, Tensor, one_of, register_benchmark_class


@register_benchmark_class
class EveryOp(Benchmark):
    """Each case has its own inputs, so that one wrong gradient is not lost in a sum of others."""

    name = "conformance_ops"
    family = "conformance"
    configs = tuple([group] for group in GROUPS)

    def __init__(self, mode: str, device: str, dtype: str, group: str) -> None:
        super().__init__(mode, device, dtype)
        self.group = one_of("group", group, GROUPS)
        cases = [case for op in GROUPS[group] for case in CASES.get(op, ())]
        self.calls = [(call, len(shapes)) for call, shapes in cases]
        self.inputs = [self.input_of(shape) for _, shapes in cases for shape in shapes]

    def input_of(self, shape: Shape) -> Tensor:
        if isinstance(shape, Indices):
            return self.randint(0, shape.below, shape.shape)
        return self.randn(shape, requires_grad=True)

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        outputs, start = [], 0
        for call, count in self.calls:
            outputs.append(call(self, *inputs[start : start + count]))
            start += count
        return outputs

    def small_config(self) -> list[str]:
        return [self.group]
