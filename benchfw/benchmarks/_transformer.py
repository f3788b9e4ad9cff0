"""A language model's embedding, rotary positions, causal attention, linear layer and loss."""

import math
from functools import partial
from typing import Any, ClassVar

from benchfw.benchmark import (
    Benchmark,
    Tensor,
    UsageError,
    one_of,
    register_benchmark_class,
    require_counts,
)
from benchfw.tensor_engine import require_fused

_ROPE_BASE = 500_000  # Llama 3's.
_IMPLS = ("fused", "composed")


def _with_impls(*shapes: list[int]) -> list[list[Any]]:
    return [[*shape, impl] for shape in shapes for impl in _IMPLS]


def _rotations(function: str, length: int, width: int) -> Any:
    import numpy as np

    frequencies = _ROPE_BASE ** (-np.arange(0, width, 2) / width)
    return getattr(np, function)(np.outer(np.arange(length), frequencies))


def _lower_triangle(length: int) -> Any:
    import numpy as np

    return np.tri(length, dtype=bool)


class _FusedOrComposed(Benchmark):
    """Runs an op as the framework's kernel, or built from primitives."""

    family = "transformer"
    #: The op that `impl=fused` calls.
    kernel: ClassVar[str]

    def __init__(self, mode: str, device: str, dtype: str, impl: str) -> None:
        super().__init__(mode, device, dtype)
        self.impl = one_of("impl", impl, _IMPLS)

    def is_supported(self) -> bool:
        if self.impl == "fused":
            require_fused(getattr(self, self.kernel))
        return True


@register_benchmark_class
class Embedding(Benchmark):
    name = "embedding"
    family = "transformer"
    configs = ([8192, 50257, 768],)  # GPT-2 small.

    def __init__(
        self, mode: str, device: str, dtype: str, tokens: int, vocabulary: int, width: int
    ) -> None:
        super().__init__(mode, device, dtype)
        require_counts(tokens=tokens, vocabulary=vocabulary, width=width)
        # The expected share of the rows that at least one token names.
        share = 1 - (1 - 1 / vocabulary) ** tokens
        table = self.randn([vocabulary, width], requires_grad=True).reading(share)
        self.inputs = [self.randint(0, vocabulary, [tokens]), table]
        self.written = tokens * width

    def forward(self, index: Tensor, table: Tensor) -> Tensor:
        return self.embedding(index, table)

    def small_config(self) -> list[int]:
        return [96, 200, 48]

    def memory_workload(self) -> dict[str, float]:
        return {"outputs": self.written * self.dtype_to_bytes()}


@register_benchmark_class
class Rope(Benchmark):
    name = "rope"
    family = "transformer"
    configs = ([1, 32, 2048, 128],)  # Llama-3 8B.

    def __init__(
        self, mode: str, device: str, dtype: str, batch: int, heads: int, length: int, width: int
    ) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self.randn([batch, heads, length, width], requires_grad=True)]
        if width % 2:
            raise UsageError(f"rope rotates pairs of features, so width must be even, not {width}")
        for function in ("cos", "sin"):
            table = partial(_rotations, function, length, width)
            self.inputs.append(self.from_numpy(table, shape=[length, width // 2]))

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        first, second = self.split(x, 2, 3)
        return self.cat([first * cos - second * sin, second * cos + first * sin], 3)

    def small_config(self) -> list[int]:
        return [2, 3, 40, 32]

    def memory_workload(self) -> dict[str, float]:
        return {"outputs": self.inputs[0].nbytes}


@register_benchmark_class
class CausalAttention(_FusedOrComposed):
    name = kernel = "scaled_dot_product_attention"
    configs = _with_impls([1, 12, 1024, 64], [1, 32, 512, 128])  # GPT-2 small; Llama-3 8B.

    def __init__(
        self,
        mode: str,
        device: str,
        dtype: str,
        batch: int,
        heads: int,
        length: int,
        width: int,
        impl: str = "fused",
    ) -> None:
        super().__init__(mode, device, dtype, impl)
        shape = [batch, heads, length, width]
        self.inputs = [self.randn(shape, requires_grad=True) for _ in range(3)]
        self.queries, self.length, self.width = batch * heads * length, length, width
        self.factor = width**-0.5
        if impl == "composed":
            mask = self.from_numpy(partial(_lower_triangle, length), shape=[length] * 2, dtype=bool)
            # The op needs no mask in memory, so both impls are held to the same bytes.
            self.inputs.append(mask.reading(0))

    def forward(self, query: Tensor, key: Tensor, value: Tensor, *mask: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.scaled_dot_product_attention(query, key, value, causal=True)
        scores = self.matmul(query * self.factor, self.permute(key, (0, 1, 3, 2)))
        return self.matmul(self.softmax(self.where(mask[0], scores, -math.inf), -1), value)

    def small_config(self) -> list[Any]:
        return [2, 3, 24, 16, self.impl]

    def memory_workload(self) -> dict[str, float]:
        # Without tiling, the scores and then the weights are written and read.
        scores = self.queries * self.length * self.dtype_to_bytes()
        extra = scores * (8 if self.requires_grad else 4)
        return {"outputs": self.inputs[0].nbytes, "extra": extra}

    def compute_workload(self) -> int:
        # Two products over the keys that are not masked, which average (length + 1) / 2.
        # The backward pass is twice that again.
        return 2 * self.queries * (self.length + 1) * self.width * (3 if self.requires_grad else 1)


@register_benchmark_class
class Linear(_FusedOrComposed):
    name = kernel = "linear"
    configs = _with_impls([1024, 768, 3072], [64, 4096, 14336])  # GPT-2 small; Llama-3 8B.

    def __init__(
        self,
        mode: str,
        device: str,
        dtype: str,
        tokens: int,
        width: int,
        features: int,
        impl: str = "fused",
    ) -> None:
        super().__init__(mode, device, dtype, impl)
        weight = self.randn([features, width], requires_grad=True) * width**-0.5
        x = self.randn([tokens, width], requires_grad=True)
        self.inputs = [x, weight, self.randn([features], requires_grad=True)]
        self.written, self.width = tokens * features, width

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.linear(x, weight, bias)
        return self.linear(x, weight) + bias

    def small_config(self) -> list[Any]:
        return [40, 48, 96, self.impl]

    def memory_workload(self) -> dict[str, float]:
        # The backward pass reads both operands again, and the cotangent twice.
        size = self.written * self.dtype_to_bytes()
        again = size + sum(x.nbytes for x in self.inputs[:2])
        return {"outputs": size, "extra": again if self.requires_grad else 0}

    def compute_workload(self) -> int:
        # The backward pass is two more products of the same size.
        return 2 * self.written * self.width * (3 if self.requires_grad else 1)


@register_benchmark_class
class CrossEntropy(_FusedOrComposed):
    name = kernel = "cross_entropy"
    configs = _with_impls([256, 50257])  # GPT-2 small.

    def __init__(
        self, mode: str, device: str, dtype: str, tokens: int, vocabulary: int, impl: str = "fused"
    ) -> None:
        super().__init__(mode, device, dtype, impl)
        logits = self.randn([tokens, vocabulary], requires_grad=True) * 2
        self.inputs = [logits, self.randint(0, vocabulary, [tokens])]
        self.half = self.dtype_to_bytes() == 2

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.cross_entropy(logits, target)
        if self.half:  # Fused kernels keep their sums in float32, too.
            logits = self.cast(logits, "float32")
        shifted = logits - self.amax(logits, 1, keepdim=True)
        losses = self.log(self.sum(self.exp(shifted), 1)) - self.gather(shifted, target)
        return self.cast(self.mean(losses), self.dtype) if self.half else self.mean(losses)

    def small_config(self) -> list[Any]:
        return [32, 200, self.impl]

    def memory_workload(self) -> dict[str, float]:
        # One pass finds the maxima and one the sums; the backward pass is a third.
        extra = self.inputs[0].nbytes * (2 if self.requires_grad else 1)
        return {"outputs": self.dtype_to_bytes(), "extra": extra}
