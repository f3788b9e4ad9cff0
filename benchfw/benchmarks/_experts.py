"""The router of a mixture of experts, which picks a few experts for each token."""

from benchfw.benchmark import (
    Benchmark,
    Tensor,
    UsageError,
    register_benchmark_class,
    require_counts,
)


@register_benchmark_class
class Routing(Benchmark):
    """At the shapes of Mixtral 8x7B and of Qwen3-30B-A3B.

    It returns each token's `k` experts, their weights, which sum to 1, and each expert's load.
    """

    name = "moe_routing"
    family = "experts"
    configs = ([4096, 4096, 8, 2], [4096, 2048, 128, 8])

    def __init__(
        self, mode: str, device: str, dtype: str, tokens: int, width: int, experts: int, k: int
    ) -> None:
        super().__init__(mode, device, dtype)
        require_counts(tokens=tokens, width=width, experts=experts, k=k)
        if k > experts:
            raise UsageError(f"a token cannot go to k={k} of {experts} experts")
        self.tokens, self.experts, self.k = tokens, experts, k
        self.half = self.dtype_to_bytes() == 2
        gate = self.randn([experts, width], requires_grad=True) * width**-0.5
        self.inputs = [self.randn([tokens, width], requires_grad=True), gate]

    def forward(self, x: Tensor, gate: Tensor) -> tuple[Tensor, ...]:
        if self.half:  # Rounded scores would often tie, so routers work in float32.
            x, gate = self.cast(x, "float32"), self.cast(gate, "float32")
        weights, chosen = self.topk(self.softmax(self.linear(x, gate), -1), self.k)
        weights = weights / self.sum(weights, -1, keepdim=True)
        load = self.sum(self.one_hot(chosen, self.experts), (0, 1))
        return self.cast(weights, self.dtype) if self.half else weights, chosen, load

    def small_config(self) -> list[int]:
        return [6, 32, self.k + 4, self.k]

    def memory_workload(self) -> dict[str, float]:
        outputs = self.tokens * self.k * (self.dtype_to_bytes() + 8) + self.experts * 8
        # The scores are written and read. So is their gradient, with both operands read again.
        scores = 2 * self.tokens * self.experts * max(self.dtype_to_bytes(), 4)
        again = scores + sum(x.nbytes for x in self.inputs)
        return {"outputs": outputs, "extra": scores + (again if self.requires_grad else 0)}

    def compute_workload(self) -> int:
        # The gate's product. The backward pass is two more of the same size.
        return 2 * self.inputs[0].numel() * self.experts * (3 if self.requires_grad else 1)
