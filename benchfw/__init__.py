"""Checked microbenchmarks of tensor operations.

The public API is `__all__`, `benchfw.benchmark` and `benchfw.tensor_engine`. Everything whose name
starts with an underscore is internal.
"""

from benchfw import _startup  # noqa: F401

# isort: split
import importlib as _importlib
import typing as _typing

from benchfw._core.errors import UsageError
from benchfw._core.version import VERSION as __version__  # noqa: F401
from benchfw.benchmark import Benchmark, register_benchmark_class
from benchfw.engines._engine import Engine, register_engine
from benchfw.engines._onnx.base import OnnxEngine

if _typing.TYPE_CHECKING:
    from benchfw._api.checking import check
    from benchfw._api.evaluation import Evaluation, evaluate
    from benchfw._api.functions import register_function
    from benchfw._api.models import model
    from benchfw._api.results import Result, Results
    from benchfw._api.running import run
else:
    #: Imported on first use, because every worker imports this package and needs none of them.
    _LAZY = {
        "Evaluation": "evaluation",
        "Result": "results",
        "Results": "results",
        "check": "checking",
        "evaluate": "evaluation",
        "model": "models",
        "register_function": "functions",
        "run": "running",
    }

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'benchfw' has no attribute {name!r}")
        return getattr(_importlib.import_module(f"benchfw._api.{_LAZY[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_LAZY})


__all__ = [
    "Benchmark",
    "Engine",
    "Evaluation",
    "OnnxEngine",
    "Result",
    "Results",
    "UsageError",
    "check",
    "evaluate",
    "model",
    "register_benchmark_class",
    "register_engine",
    "register_function",
    "run",
]
