"""The benchmark that benchfw runs for its own ends: ceilings, overheads and starting a compiler."""

from benchfw._core.specs import Tensor
from benchfw.benchmark import Benchmark


class Probe(Benchmark):
    """The least that an engine can be asked: one pass over `n` elements, or a matrix multiply."""

    name, configs = "probe", ([1],)

    def __init__(self, mode: str, device: str, dtype: str, n: int, square: bool = False) -> None:
        super().__init__(mode, device, dtype)
        self.square = square
        self.x = self.rand([n, n] if square else [n], requires_grad=True)

    def forward(self) -> Tensor:
        # Negation moves what a copy does, and no framework can turn it into a view.
        return self.matmul(self.x, self.x) if self.square else -self.x
