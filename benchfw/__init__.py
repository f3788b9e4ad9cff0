"""Checked microbenchmarks of tensor operations.

The public API is `__all__`, `benchfw.benchmark` and `benchfw.tensor_engine`. Everything whose name
starts with an underscore is internal.
"""

from benchfw._core.errors import UsageError
from benchfw._core.version import VERSION as __version__  # noqa: F401
from benchfw.benchmark import Benchmark, register_benchmark_class
from benchfw.engines._engine import Engine, register_engine

__all__ = ["Benchmark", "Engine", "UsageError", "register_benchmark_class", "register_engine"]
