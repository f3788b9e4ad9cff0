"""The cost of calling a Keras or torch.nn layer object on one element."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from benchfw.benchmark import Benchmark, LayerSpec, Tensor, register_benchmark_class

_EPSILON = 1e-3
_AFFINE = ("weight", "bias")


class _Layer(Benchmark, min_calls=10_000):
    family = "layers"
    configs = ((),)

    kind: ClassVar[str]
    shape: ClassVar[Sequence[int]]
    arguments: ClassVar[Mapping[str, Any]]
    #: By torch.nn's names, in Keras's order.
    weights: ClassVar[Sequence[str]]

    def __init__(self, mode: str, device: str, dtype: str) -> None:
        super().__init__(mode, device, dtype)
        if self.kind == "embedding":
            self.x = self.randint(0, 1, self.shape, "int32")
        else:
            # Negative, because there an activation differs from no layer at all.
            self.x = -0.5 - self.rand(self.shape, requires_grad=True)
        # Away from 0 and 1, which a layer that had not been given its weights would hold.
        weights = {name: self.rand([1]) / 2 + 0.25 for name in self.weights}
        self.layer = LayerSpec(self.kind, {"shape": self.shape, **self.arguments}, weights)

    def forward(self) -> Tensor:
        return self.layer(self.x)

    def small_config(self) -> list[Any]:
        return []

    def memory_workload(self) -> dict[str, None]:
        return {"sol": None, "algorithmic": None}


def _add(title: str, of: str = "", rank: int = 2, holds: Sequence[str] = (), **more: Any) -> None:
    @register_benchmark_class
    class Layer(_Layer):
        name, kind = f"layer_{title}", of or title
        shape, weights, arguments = (1,) * rank, holds, more


for _plain in ("empty", "elu", "softmax", "relu", "masking"):
    _add(_plain)
_add("leaky_relu", slope=0.3)
_add("prelu", holds=["weight"])
_add("thresholded_relu", threshold=1.0)
_add("dropout", rate=0.5, training=True)
_add("dense", holds=_AFFINE)
_add("normalization", "layer_norm", holds=_AFFINE, epsilon=_EPSILON, training=True)
_add("flatten", rank=3)
for _dimensions in (1, 2, 3):
    _add(f"conv{_dimensions}d", "conv", _dimensions + 2, _AFFINE)
_add("embedding", holds=["weight"])
for _fusion in ("fused", "unfused"):
    for _phase in ("inference", "training"):
        _add(
            f"batchnorm_{_fusion}_{_phase}",
            "batch_norm",
            rank=4,
            holds=[*_AFFINE, "running_mean", "running_var"],
            epsilon=_EPSILON,
            fused=_fusion == "fused",
            training=_phase == "training",
        )
