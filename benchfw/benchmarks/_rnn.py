"""The pointwise tail of an LSTM cell, at a fixed shape and at changing ones."""

from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn, changing_shapes


@register_benchmark_class
class LstmTail(BuiltIn):
    name = "rnn_eltwise"
    family = "rnn"
    configs = ([64, 512],)

    def __init__(self, mode: str, device: str, dtype: str, b: int, hs: int) -> None:
        super().__init__(mode, device, dtype)
        cx = self._normal(b, hs)
        x, hx, b_ih, b_hh = (self._normal(b, 4 * hs) * 0.5 for _ in range(4))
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
        return self._traffic(2 * self.b * self.hs)


@register_benchmark_class
class DynamicLstmTail(LstmTail):
    name = "dynamic_lstm"

    def dynamic_configs(self) -> list[list[int]]:
        return changing_shapes([self.b, self.hs])
