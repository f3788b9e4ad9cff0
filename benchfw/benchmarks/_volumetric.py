"""Instance norm of 3-D volumes in float16, with gamma and beta."""

from typing import Any

from benchfw.benchmark import (
    Benchmark,
    LayerSpec,
    Tensor,
    UsageError,
    one_of,
    register_benchmark_class,
)

#: Batch, channels and the side of the cube.
_VOLUMES = (
    (2, 32, 128),
    (2, 64, 128),
    (4, 32, 128),
    (4, 64, 64),
    (8, 32, 64),
    (8, 64, 64),
    (8, 128, 64),
    (4, 256, 32),
    (8, 256, 32),
)


def _precision(impl: str, stored: str) -> str:
    inner = "float64" if stored == "float64" else "float32"
    if impl == "addons":
        casts = "" if inner == stored else f"; the time includes casts from {stored} and back"
        return f"tensorflow-addons computed in {inner}{casts}"
    return "" if inner == stored else f"stored in {stored}, computed in {inner}"


@register_benchmark_class
class InstanceNorm3d(Benchmark):
    """Each channel of each volume normalised over its `L` voxels."""

    name = "instance_norm_3d"
    family = "volumetric"
    default_dtype = "float16"
    configs = tuple([N, C, side**3, "native", 1e-3] for N, C, side in _VOLUMES)

    def __init__(
        self,
        mode: str,
        device: str,
        dtype: str,
        N: int,
        C: int,
        L: int,
        impl: str = "native",
        epsilon: float = 1e-3,
    ) -> None:
        super().__init__(mode, device, dtype, note=_precision(impl, dtype))
        self.impl = one_of("impl", impl, ("native", "addons"))
        if type(epsilon) not in (int, float) or not epsilon >= 0:
            raise UsageError(f"epsilon must be a number of at least 0, not {epsilon!r}")
        self.epsilon = float(epsilon)
        self.x = self.randn([N, C, L], requires_grad=True) + 0.5
        if L == 1:
            raise UsageError("instance statistics need more than one voxel")
        self.gamma = self.rand([C], requires_grad=True) + 0.5
        self.beta = self.randn([C], requires_grad=True)
        if impl == "addons":
            arguments = {"channels": C, "epsilon": self.epsilon}
            self.addons = LayerSpec("addons_instance_norm", arguments)

    def forward(self) -> Tensor:
        if self.impl == "addons":
            return self.addons(self.x, self.gamma, self.beta)
        return self.instance_norm(self.x, self.gamma, self.beta, self.epsilon)

    def small_config(self) -> list[Any]:
        return [2, 4, 16**3, self.impl, self.epsilon]

    def memory_workload(self) -> dict[str, float]:
        size = self.x.nbytes
        return {"outputs": size, "extra": size * (3 if self.requires_grad else 1)}
