"""A language model's embedding, rotary positions, causal attention, linear layer and loss."""

import math
from functools import partial
from typing import Any

from benchfw._core.errors import UsageError
from benchfw._core.specs import Distribution, Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn, Fusable, require_counts, with_impls

_ROPE_BASE = 500_000  # Llama 3's.


def _rotations(function: str, length: int, width: int) -> Any:
    import numpy as np

    frequencies = _ROPE_BASE ** (-np.arange(0, width, 2) / width)
    return getattr(np, function)(np.outer(np.arange(length), frequencies))


def _lower_triangle(length: int) -> Any:
    import numpy as np

    return np.tri(length, dtype=bool)


@register_benchmark_class
class Embedding(BuiltIn):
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
        table = self._normal(vocabulary, width).reading(share)
        self.inputs = [self.randint(0, vocabulary, [tokens]), table]
        self.written = tokens * width

    def forward(self, index: Tensor, table: Tensor) -> Tensor:
        return self.embedding(index, table)

    def small_config(self) -> list[int]:
        return [96, 200, 48]

    def memory_workload(self) -> dict[str, float]:
        return self._traffic(self.written)


@register_benchmark_class
class Rope(BuiltIn):
    name = "rope"
    family = "transformer"
    configs = ([1, 32, 2048, 128],)  # Llama-3 8B.

    def __init__(
        self, mode: str, device: str, dtype: str, batch: int, heads: int, length: int, width: int
    ) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self._normal(batch, heads, length, width)]
        if width % 2:
            raise UsageError(f"rope rotates pairs of features, so width must be even, not {width}")
        for function in ("cos", "sin"):
            data = partial(_rotations, function, length, width)
            self.inputs.append(
                self._input(Distribution.GIVEN, [length, width // 2], None, data=data)
            )

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        first, second = self.split(x, 2, 3)
        return self.cat([first * cos - second * sin, second * cos + first * sin], 3)

    def small_config(self) -> list[int]:
        return [2, 3, 40, 32]

    def memory_workload(self) -> dict[str, float]:
        return self._traffic(self.inputs[0].numel())


@register_benchmark_class
class CausalAttention(Fusable):
    name = kernel = "scaled_dot_product_attention"
    family = "transformer"
    configs = with_impls([1, 12, 1024, 64], [1, 32, 512, 128])  # GPT-2 small; Llama-3 8B.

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
        self.inputs = [self._normal(batch, heads, length, width) for _ in range(3)]
        self.queries, self.length, self.width = batch * heads * length, length, width
        self.factor = width**-0.5
        if impl == "composed":
            data = partial(_lower_triangle, length)
            mask = self._input(Distribution.GIVEN, [length, length], "bool", data=data)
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
        scores = self.queries * self.length
        return self._traffic(self.queries * self.width, fwd=4 * scores, both=8 * scores)

    def compute_workload(self) -> int:
        # Two products over the keys that are not masked, which average (length + 1) / 2.
        return self._flops(2 * self.queries * (self.length + 1) * self.width)


@register_benchmark_class
class Linear(Fusable):
    name = kernel = "linear"
    family = "transformer"
    configs = with_impls([1024, 768, 3072], [64, 4096, 14336])  # GPT-2 small; Llama-3 8B.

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
        weight = self._normal(features, width) * width**-0.5
        self.inputs = [self._normal(tokens, width), weight, self._normal(features)]
        self.written, self.width = tokens * features, width

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.linear(x, weight, bias)
        return self.linear(x, weight) + bias

    def small_config(self) -> list[Any]:
        return [40, 48, 96, self.impl]

    def memory_workload(self) -> dict[str, float]:
        # The backward pass reads both operands again, and the cotangent twice.
        again = sum(x.numel() for x in self.inputs[:2])
        return self._traffic(self.written, both=self.written + again)

    def compute_workload(self) -> int:
        return self._flops(2 * self.written * self.width)


@register_benchmark_class
class CrossEntropy(Fusable):
    name = kernel = "cross_entropy"
    family = "transformer"
    configs = with_impls([256, 50257])  # GPT-2 small.

    def __init__(
        self, mode: str, device: str, dtype: str, tokens: int, vocabulary: int, impl: str = "fused"
    ) -> None:
        super().__init__(mode, device, dtype, impl)
        self.inputs = [self._normal(tokens, vocabulary) * 2, self.randint(0, vocabulary, [tokens])]

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        if self.impl == "fused":
            return self.cross_entropy(logits, target)
        logits = self._widen(logits)
        shifted = logits - self.amax(logits, 1, keepdim=True)
        losses = self.log(self.sum(self.exp(shifted), 1)) - self.gather(shifted, target)
        return self._narrow(self.mean(losses))

    def small_config(self) -> list[Any]:
        return [32, 200, self.impl]

    def memory_workload(self) -> dict[str, float]:
        # One pass finds the maxima and one the sums; the backward pass is a third.
        n = self.inputs[0].numel()
        return self._traffic(1, fwd=n, both=2 * n)
