"""The PyTorch engines."""

from collections.abc import Sequence

from benchfw.engines._engine import Engine, register_engine


@register_engine
class TorchEager(Engine):
    name = "pt"
    framework = "torch"

    def _preload(self) -> Sequence[str]:
        # autograd.grad imports this on its first call, which takes longer than most cases.
        return ["torch.fx.experimental.symbolic_shapes"]
