"""Instance norm of 3-D volumes in float16, with gamma and beta."""

from collections.abc import Sequence
from typing import Any

from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import UsageError
from benchfw._core.specs import LayerSpec, Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn, one_of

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


@register_benchmark_class
class InstanceNorm3d(BuiltIn):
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
        super().__init__(mode, device, dtype)
        self.impl = one_of("impl", impl, ("native", "addons"))
        if type(epsilon) not in (int, float) or not epsilon >= 0:
            raise UsageError(f"epsilon must be a number of at least 0, not {epsilon!r}")
        self.epsilon = float(epsilon)
        self.x = self._normal(N, C, L) + 0.5
        if L == 1:
            raise UsageError("instance statistics need more than one voxel")
        self.gamma = self._uniform(C) + 0.5
        self.beta = self._normal(C)
        if impl == "addons":
            arguments = {"channels": C, "epsilon": self.epsilon}
            self.addons: Any = LayerSpec("addons_instance_norm", arguments)

    def forward(self) -> Tensor:
        if self.impl == "addons":
            return self.addons(self.x, self.gamma, self.beta)
        return self.instance_norm(self.x, self.gamma, self.beta, self.epsilon)

    def small_config(self) -> list[Any]:
        return [2, 4, 16**3, self.impl, self.epsilon]

    def memory_workload(self) -> dict[str, float]:
        sol, algorithmic = (2, 3) if self.mode == "fwd" else (4, 7)
        affine = (self.gamma.nbytes + self.beta.nbytes) * sol // 2
        volume = self.x.nbytes
        return {"sol": sol * volume + affine, "algorithmic": algorithmic * volume + affine}

    def _notes(self) -> Sequence[str]:
        stored = dtype_name(self.dtype)
        if self.impl == "addons":
            inner = self.addons.compute_dtype
            casts = "" if inner == stored else f"; the time includes casts from {stored} and back"
            return [f"tensorflow-addons computed in {inner}{casts}"]
        return [f"stored in {stored}, computed in float32"] if self.dtype_to_bytes() == 2 else []
