"""The pointwise tail of an LSTM cell, at a fixed shape and at changing ones."""

from benchfw.benchmark import Benchmark, Tensor, changing_shapes, register_benchmark_class


@register_benchmark_class
class LstmTail(Benchmark):
    name = "rnn_eltwise"
    family = "rnn"
    configs = ([64, 512],)

    def __init__(self, mode: str, device: str, dtype: str, b: int, hs: int) -> None:
        super().__init__(mode, device, dtype)
        cx = self.randn([b, hs], requires_grad=True)
        x, hx, b_ih, b_hh = (self.randn([b, 4 * hs], requires_grad=True) * 0.5 for _ in range(4))
        self.inputs = [x, hx, cx, b_ih, b_hh]
        self.b, self.hs = b, hs

    def forward(
        self, x: Tensor, hx: Tensor, cx: Tensor, b_ih: Tensor, b_hh: Tensor
    ) -> tuple[Tensor, Tensor]:
        admit, forget, cell, emit = self.split(x + hx + b_ih + b_hh, 4, 1)
        cy = self.sigmoid(forget) * cx + self.sigmoid(admit) * self.tanh(cell)
        return self.sigmoid(emit) * self.tanh(cy), cy

    def small_config(self) -> list[int]:
        return [18, 48]

    def memory_workload(self) -> dict[str, float]:
        return {"outputs": 2 * self.b * self.hs * self.dtype_to_bytes()}


@register_benchmark_class
class DynamicLstmTail(LstmTail):
    name = "dynamic_lstm"

    def dynamic_configs(self) -> list[list[int]]:
        return changing_shapes([self.b, self.hs])
