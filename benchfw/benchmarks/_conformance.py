"""Tiny cases that check an engine: outputs, gradients, randomness, shapes and every op."""

from benchfw.benchmark import Benchmark, Tensor, register_benchmark_class


class _Conformance(Benchmark):
    family = "conformance"
    configs = ([12, 20],)

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int) -> None:
        super().__init__(mode, device, dtype)
        self.M, self.N = M, N
        self.inputs = self.make_inputs(M, N)

    def make_inputs(self, M: int, N: int) -> list[Tensor]:
        return [self.randn([M, N], requires_grad=True) for _ in range(2)]

    def small_config(self) -> list[int]:
        return [12, 20]


@register_benchmark_class
class SeveralOutputs(_Conformance):
    name = "conformance_outputs"

    def forward(self, x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        return x * y, self.argmax(x, 1), self.tanh(x - y), self.sum(y * y)


@register_benchmark_class
class UnusedInput(_Conformance):
    """An input that is not used, and one that gets no gradient, lie between the others."""

    name = "conformance_unused"

    def make_inputs(self, M: int, N: int) -> list[Tensor]:
        x, unused, y = (self.randn([M, N], requires_grad=True) for _ in range(3))
        return [x, unused.reading(0), self.randn([M, N]), y]

    def forward(self, x: Tensor, unused: Tensor, constant: Tensor, y: Tensor) -> Tensor:
        return x * constant + self.sin(y)


@register_benchmark_class
class IntegerInputs(_Conformance):
    name = "conformance_integers"

    def make_inputs(self, M: int, N: int) -> list[Tensor]:
        table = self.randn([M, N], requires_grad=True).reading(1 - (1 - 1 / M) ** M)
        return [self.randint(0, M, [M], "int32"), table, self.randint(0, N, [M])]

    def forward(self, rows: Tensor, table: Tensor, columns: Tensor) -> tuple[Tensor, ...]:
        found = self.embedding(rows, table)
        return found, self.gather(found, columns), rows * 2 + 1


@register_benchmark_class
class Mask(_Conformance):
    name = "conformance_mask"

    def make_inputs(self, M: int, N: int) -> list[Tensor]:
        x, y = self.randn([M, N], requires_grad=True), self.randn([N], requires_grad=True)
        return [self.rand_mask([M, N]), x, y]

    def forward(self, mask: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return self.where(mask, x, y)


@register_benchmark_class
class Strides(_Conformance):
    name = "conformance_strides"

    def make_inputs(self, M: int, N: int) -> list[Tensor]:
        x = self.randn([M, N], requires_grad=True, layout="transposed")
        return [x, self.randn([2, 3, M, N], requires_grad=True, layout="channels_last")]

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return x * y


@register_benchmark_class
class FreshRandomness(_Conformance):
    name = "conformance_random"
    configs = ([64, 96],)

    def make_inputs(self, M: int, N: int) -> list[Tensor]:
        return [*super().make_inputs(M, N), self.randn([M * N], requires_grad=True)]

    def forward(self, x: Tensor, y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        # Two draws that were the same would cancel.
        return x * y + (self.rand_like(x) - self.rand_like(x)), self.dropout(z, 0.3)

    def small_config(self) -> list[int]:
        return [64, 96]


@register_benchmark_class
class ChangingShapes(_Conformance):
    name = "conformance_shapes"

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.mean(x * y, 1)

    def dynamic_configs(self) -> list[list[int]]:
        return [[self.M, self.N], [self.M + 1, self.N], [self.M, self.N + 3]]
