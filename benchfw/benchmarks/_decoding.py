"""One step of generating text: attention over a cache, and the next token's log-probabilities."""

from functools import partial
from typing import Any

from benchfw.benchmark import (
    Benchmark,
    Tensor,
    UsageError,
    register_benchmark_class,
    require_counts,
)


def _filled(context: int, position: int) -> Any:
    import numpy as np

    return np.arange(context)[None] <= position


@register_benchmark_class
class GroupedQueryAttention(Benchmark):
    """Llama-3 8B writes a token's key and value into its cache, and attends to all so far.

    The cache has a fixed size, as compilers need. It is three quarters full, and a mask hides the
    rest. The call changes no input: it returns the new cache.
    """

    name = "gqa_decode"
    family = "decoding"
    configs = ([1, 32, 8, 8192, 128], [8, 32, 8, 1024, 128])

    def __init__(
        self,
        mode: str,
        device: str,
        dtype: str,
        batch: int,
        heads: int,
        kv_heads: int,
        context: int,
        width: int,
    ) -> None:
        super().__init__(mode, device, dtype)
        require_counts(batch=batch, heads=heads, kv_heads=kv_heads, context=context, width=width)
        if heads % kv_heads:
            raise UsageError(f"{heads} query heads cannot share {kv_heads} key heads equally")
        self.position = context * 3 // 4
        shapes = [(heads, 1), *[(kv_heads, 1)] * 2, *[(kv_heads, context)] * 2]
        self.inputs = [self.randn([batch, *shape, width], requires_grad=True) for shape in shapes]
        filled = partial(_filled, context, self.position)
        self.inputs.append(self.from_numpy(filled, shape=[1, context], dtype=bool))

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, keys: Tensor, values: Tensor, mask: Tensor
    ) -> tuple[Tensor, ...]:
        keys = self.slice_scatter(keys, key, 2, self.position, self.position + 1)
        values = self.slice_scatter(values, value, 2, self.position, self.position + 1)
        y = self.scaled_dot_product_attention(query, keys, values, attn_mask=mask, enable_gqa=True)
        return y, keys, values

    def small_config(self) -> list[int]:
        return [2, 6, 2, 40, 16]

    def memory_workload(self) -> dict[str, float]:
        # Attention reads the new cache, and does so again for its gradients.
        query, cache = self.inputs[0].nbytes, 2 * self.inputs[3].nbytes
        return {"outputs": query + cache, "extra": cache * (2 if self.requires_grad else 1)}

    def compute_workload(self) -> int:
        # Two products over the keys that are not masked. The backward pass is twice that again.
        return 4 * self.inputs[0].numel() * (self.position + 1) * (3 if self.requires_grad else 1)


@register_benchmark_class
class LogSoftmax(Benchmark):
    """Over the vocabularies of GPT-2 and of Llama 3."""

    name = "log_softmax"
    family = "decoding"
    configs = ([256, 50257], [64, 128256])

    def __init__(self, mode: str, device: str, dtype: str, tokens: int, vocabulary: int) -> None:
        super().__init__(mode, device, dtype)
        self.inputs = [self.randn([tokens, vocabulary], requires_grad=True) * 2]

    def forward(self, logits: Tensor) -> Tensor:
        return self.log_softmax(logits, -1)

    def small_config(self) -> list[int]:
        return [16, 200]

    def memory_workload(self) -> dict[str, float]:
        # One pass finds the maxima and one the sums. The backward pass sums the cotangent first,
        # and reads the output.
        size = self.inputs[0].nbytes
        return {"outputs": size, "extra": size * (4 if self.requires_grad else 2)}
