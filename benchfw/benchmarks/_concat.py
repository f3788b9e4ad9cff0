"""Concatenation of two matrices, and of hundreds."""

import random
from typing import Any

from benchfw.benchmark import (
    Benchmark,
    Tensor,
    UsageError,
    one_of,
    register_benchmark_class,
    require_counts,
)

_MANY_SHAPES = (
    (2000, 8),
    (8, 2000),
    (100, 18),
    (1000, 18),
    (100, 97),
    (1000, 97),
    (10000, 1),
    (1, 10000),
)
_ROWS_AND_WIDTHS = (
    (1, 160, 14),
    (1, 580, 174),
    (20, 160, 14),
    (20, 580, 174),
    (8, 512, 512),
    (2**13, 1060, 1040),
    (2**13, 2000, 1074),
    (2**15, 1060, 2670),
    (2**15, 5120, 2512),
)


@register_benchmark_class
class ConcatMany(Benchmark):
    name = "concat_many"
    family = "concat"
    configs = tuple(
        [*shape, axis, variable, 256]
        for shape in _MANY_SHAPES
        for axis in (0, 1)
        for variable in (False, True)
    )

    def __init__(
        self,
        mode: str,
        device: str,
        dtype: str,
        rows: int,
        columns: int,
        axis: int,
        variable: bool = False,
        num_inputs: int = 256,
    ) -> None:
        super().__init__(mode, device, dtype)
        require_counts(rows=rows, columns=columns, num_inputs=num_inputs)
        self.axis = one_of("axis", axis, (0, 1))
        if variable not in (False, True):
            raise UsageError(f"variable is true or false, not {variable!r}")
        self.variable = variable
        draw, n = random.Random(0), (rows, columns)[axis]
        extents = [draw.randint(max(1, n - 5), n + 5) if variable else n for _ in range(num_inputs)]
        shapes = ([rows, extent] if axis else [extent, columns] for extent in extents)
        self.inputs = [self.randn(shape, requires_grad=True) for shape in shapes]

    def forward(self, *xs: Tensor) -> Tensor:
        return self.cat(xs, self.axis)

    def small_config(self) -> list[Any]:
        return [24, 18, self.axis, self.variable, min(len(self.inputs), 12)]

    def memory_workload(self) -> dict[str, float]:
        return {"outputs": sum(x.nbytes for x in self.inputs)}


@register_benchmark_class
class ConcatTwo(Benchmark):
    name = "concat2d2input"
    family = "concat"
    configs = tuple([rows, w1, rows, w2, 1] for rows, w1, w2 in _ROWS_AND_WIDTHS)

    def __init__(
        self, mode: str, device: str, dtype: str, rows1: int, w1: int, rows2: int, w2: int, dim: int
    ) -> None:
        super().__init__(mode, device, dtype)
        self.dim = one_of("dim", dim, (0, 1))
        a = self.randn([rows1, w1], requires_grad=True)
        b = self.randn([rows2, w2], requires_grad=True)
        self.inputs = [a, b]
        if a.shape[1 - dim] != b.shape[1 - dim]:
            raise UsageError(f"{list(a.shape)} and {list(b.shape)} cannot be joined on dim {dim}")

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self.cat([a + 1e-5, b + 1e-5], self.dim)

    def small_config(self) -> list[int]:
        return [48, 100, 48, 28, 1] if self.dim else [100, 48, 28, 48, 0]

    def memory_workload(self) -> dict[str, float]:
        size = sum(x.nbytes for x in self.inputs)
        return {"outputs": size, "extra": size * (4 if self.requires_grad else 2)}


@register_benchmark_class
class ConcatThenRelu(ConcatTwo):
    name = "concatGraphOpt"

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self.relu(self.cat([a + 1e-5, b + 1e-5], self.dim))
