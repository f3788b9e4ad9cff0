"""Benchmarks whose true times stand in known ratios."""

from typing import Any

from benchfw import Benchmark, register_benchmark_class


@register_benchmark_class
class Repeated(Benchmark):
    """`passes` layer norms of one input. `twin` changes nothing, so twins are identical code."""

    def __init__(self, mode: str, device: str, dtype: str, rows: int, passes: int, twin: int):
        super().__init__(mode, device, dtype)
        self.x = self.rand([rows, 1024])
        self.passes = passes

    @staticmethod
    def module() -> str:
        return "repeated"

    @staticmethod
    def default_configs() -> list[list[int]]:
        return [[2048, 1, 0]]

    def small_config(self) -> list[int]:
        return [16, self.passes, 0]

    def forward(self) -> Any:
        for _ in range(self.passes - 1):
            self.layer_norm(self.x, [1024])
        return self.layer_norm(self.x, [1024])


@register_benchmark_class
class Norm(Benchmark):
    """One layer norm, with gradients. 256 rows are 1 MiB, and `twin` changes nothing."""

    def __init__(self, mode: str, device: str, dtype: str, rows: int, twin: int):
        super().__init__(mode, device, dtype)
        self.x = self.rand([rows, 1024], requires_grad=self.requires_grad)

    @staticmethod
    def module() -> str:
        return "norm"

    @staticmethod
    def default_configs() -> list[list[int]]:
        return [[4096, 0]]

    def small_config(self) -> list[int]:
        return [16, 0]

    def forward(self) -> Any:
        return self.layer_norm(self.x, [1024])


@register_benchmark_class
class Gated(Norm):
    """Two kernels that every framework spells alike, with a buffer between them."""

    @staticmethod
    def module() -> str:
        return "gated"

    def forward(self) -> Any:
        return self.x * self.sigmoid(self.x)


@register_benchmark_class
class Normalised(Norm):
    """A softmax."""

    @staticmethod
    def module() -> str:
        return "normalised"

    def forward(self) -> Any:
        return self.softmax(self.x, -1)


@register_benchmark_class
class Sine(Benchmark):
    """One kernel that every framework spells alike."""

    def __init__(self, mode: str, device: str, dtype: str, n: int):
        super().__init__(mode, device, dtype)
        self.x = self.rand([n])

    @staticmethod
    def module() -> str:
        return "sine"

    @staticmethod
    def default_configs() -> list[list[int]]:
        return [[1 << 20]]

    def small_config(self) -> list[int]:
        return [4096]

    def forward(self) -> Any:
        return self.sin(self.x)
