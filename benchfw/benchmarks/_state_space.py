"""The steps of a state-space model that run along the sequence: a short convolution and a scan."""

from benchfw.benchmark import Benchmark, Tensor, register_benchmark_class, require_counts


@register_benchmark_class
class CausalConvolution(Benchmark):
    """Each channel sees its last `k` values, and then a SiLU, as in Mamba 130M and 2.8B."""

    name = "causal_conv1d"
    family = "state_space"
    configs = ([2, 1536, 2048, 4], [1, 5120, 1024, 4])

    def __init__(
        self, mode: str, device: str, dtype: str, batch: int, channels: int, length: int, k: int
    ) -> None:
        super().__init__(mode, device, dtype)
        require_counts(batch=batch, channels=channels, length=length, k=k)
        self.channels, self.k = channels, k
        self.inputs = [
            self.randn([batch, channels, length], requires_grad=True),
            self.randn([channels, 1, k], requires_grad=True) * k**-0.5,
            self.randn([channels], requires_grad=True),
        ]

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        history = self.pad(x, (self.k - 1, 0))
        return self.silu(self.conv1d(history, weight, bias, groups=self.channels))

    def small_config(self) -> list[int]:
        return [2, 8, 40, self.k]

    def memory_workload(self) -> dict[str, float]:
        # A fused kernel makes one pass each way, and reads the input again on the way back.
        size = self.inputs[0].nbytes
        return {"outputs": size, "extra": size if self.requires_grad else 0}

    def compute_workload(self) -> int:
        # The backward pass is two more convolutions of the same size.
        return 2 * self.inputs[0].numel() * self.k * (3 if self.requires_grad else 1)


@register_benchmark_class
class Scan(Benchmark):
    """How much of the state is left at each step of a chunk: `exp(cumsum(log_decay))`.

    Mamba-2 2.7B has 80 heads and chunks of 256 steps; 512 chunks are 64 sequences of 2,048 tokens.
    """

    name = "decay_scan"
    family = "state_space"
    configs = ([512, 80, 256],)

    def __init__(
        self, mode: str, device: str, dtype: str, chunks: int, heads: int, length: int
    ) -> None:
        super().__init__(mode, device, dtype)
        require_counts(chunks=chunks, heads=heads, length=length)
        # At any length, the state decays to about 1/e and no result underflows.
        self.inputs = [self.rand([chunks, heads, length], requires_grad=True) * (-2 / length)]

    def forward(self, log_decay: Tensor) -> Tensor:
        return self.exp(self.cumsum(log_decay, -1))

    def small_config(self) -> list[int]:
        return [3, 4, 80]

    def memory_workload(self) -> dict[str, float]:
        # The backward pass reads the output.
        size = self.inputs[0].nbytes
        return {"outputs": size, "extra": size if self.requires_grad else 0}
