"""The NumPy engine."""

from benchfw.engines._engine import FRAMEWORKS, Engine, FrameworkInfo, register_engine

_BLAS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
FRAMEWORKS["numpy"] = FrameworkInfo(
    "NumPy", f"{__package__}.framework:NumPy", "numpy", "run: pip install numpy", _BLAS
)


@register_engine
class NumPyEager(Engine):
    """Calls NumPy op by op."""

    name = "numpy"
    framework = "numpy"
