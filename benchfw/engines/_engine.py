"""An engine is one way of executing a framework's ops."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from benchfw._core.errors import UsageError, unknown
from benchfw._core.precisions import NATIVE
from benchfw._core.registry import Registry
from benchfw._core.specs import Tensor, TensorSpec

Function = Callable[..., Any]
#: The options of every engine that can run on a GPU.
GPU_OPTIONS = {"tf32": ("off", "on")}


@dataclass(frozen=True)
class FrameworkInfo:
    """What can be said about a framework without importing it."""

    title: str
    #: The `Framework` subclass, as "module:class".
    adapter: str
    #: The engine that runs its code unless another is asked for.
    default_engine: str
    install: str
    #: The variables that it reads its thread count from, on import.
    thread_variables: tuple[str, ...] = ()
    #: The slow imports of its profiler.
    profiler_modules: tuple[str, ...] = ()

    def environment(self, threads: int) -> dict[str, str]:
        """What a worker's process must start with."""
        return dict.fromkeys(self.thread_variables, str(threads))

    def without_cuda(self) -> AbstractContextManager[object]:
        """Within this, an import that asks the framework about GPUs does not start CUDA."""
        return nullcontext()

    # A constructor may use this framework whatever the engine, so these three are here.
    def dtype(self, name: str) -> Any:
        """What `self.dtype` is in a benchmark whose file imports this framework."""
        return name

    def seed(self, seed: int) -> None:
        """Seed what a constructor may draw from, if this framework has been imported."""

    def input_spec(self, tensor: Tensor, spec: TensorSpec, backward: bool) -> TensorSpec:
        """Add to `spec`, which has the type and values of a tensor that a constructor made."""
        return spec


#: By the name that each is imported under. Each subpackage's `engines` adds its own.
FRAMEWORKS: dict[str, FrameworkInfo] = {}


class Engine:
    """A way of executing benchmarks. Set `name` and `framework`, and override `compile`.

    Import the framework inside the methods, so that listing engines stays fast.
    """

    #: What `--engine` calls it.
    name: ClassVar[str]
    #: "torch", "tensorflow", "jax" or "numpy": whose ops, tensors and gradients it uses.
    framework: ClassVar[str]
    #: The keys that `--opt` may set, each with its values. The first value is the default.
    option_values: ClassVar[Mapping[str, Sequence[str]]] = {}

    # The underscored members are for the built-in engines, so that a plug-in may use any plain
    # name. Outside this package, `Framework` and the functions below give access to them.
    #: Calls before the steady state.
    _warm_up_calls: ClassVar[int] = 1
    #: Whether it runs the benchmark as an ONNX file.
    _runs_onnx: ClassVar[bool] = False
    #: The lossy precisions that it supports, and the case's precision, which is set before any use.
    _precisions: ClassVar[Sequence[str]] = ()
    _precision = NATIVE

    def __init__(self, options: Mapping[str, str]) -> None:
        #: The value in effect for each key of `option_values`.
        self.options = {key: values[0] for key, values in self.option_values.items()} | {**options}

    def compile(self, function: Callable[..., Any], inputs: Sequence[Tensor]) -> Callable[..., Any]:
        """Return what to call in place of `function`. `inputs` are example arguments.

        `function` takes tensors and returns tensors. On PyTorch it is the forward pass; on
        TensorFlow and JAX it also computes the gradients. Not overriding this means eager.
        """
        return function

    @classmethod
    def _raced_options(cls, on_gpu: bool, gradients: bool) -> Mapping[str, Sequence[str]]:
        """The values that `--fastest` tries."""
        return GPU_OPTIONS if on_gpu and "tf32" in cls.option_values else {}

    def _better_options(self, precision: str) -> Sequence[Mapping[str, str]]:
        """Other options that are surely as fast in this precision, so its own need not race."""
        tf32_has_no_effect = self.options.get("tf32") == "on" and precision != NATIVE
        return [self.options | {"tf32": "off"}] if tf32_has_no_effect else []

    def _adapter(self) -> str:
        """The `Framework` subclass that runs it, as "module:class"."""
        return FRAMEWORKS[self.framework].adapter

    def _compiler(self) -> Function:
        """`compile` as a standalone function; see `Recipe`."""
        return self.compile

    def _preload(self) -> Sequence[str]:
        """Slow imports to do once, before workers are forked. Importing them must run no op."""
        return ()

    def _preload_for_gradients(self) -> Sequence[str]:
        """As `_preload`, for a case that may take gradients."""
        return ()

    def _switches(self) -> Sequence[Callable[[], Sequence[str] | None]]:
        """Standalone calls that follow the framework's own set-up. Each may return notes."""
        return ()

    def _notes(self, on_gpu: bool) -> Sequence[str]:
        """After some calls: a sentence for each option that has had no effect."""
        return ()

    def _compilations(self, compiled: Any) -> int | None:
        """How many times `compiled` has been traced or compiled so far, if that can be known."""
        return None

    def _graph(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        """The graph, for `--print-ir`."""
        return None

    def _kernel(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        """The generated code, for `--print-kernel`."""
        return None


def compiles(engine: type[Engine]) -> bool:
    return engine.compile is not Engine.compile or engine._runs_onnx


def adapter_of(engine: Engine) -> str:
    return engine._adapter()


def eager_engine(like: Engine) -> Engine:
    """An engine of the same framework and options that compiles nothing."""
    members = {"name": "eager", "framework": like.framework}
    return type("Eager", (Engine,), members)(like.options)


def in_precision(engine: Engine, precision: str) -> Engine:
    engine._precision = precision
    return engine


def modules_to_preload(engine: Engine, gradients: bool = True) -> Sequence[str]:
    return [*(engine._preload_for_gradients() if gradients else ()), *engine._preload()]


_E = TypeVar("_E", bound=type[Engine])
ENGINES: Registry[type[Engine]] = Registry("engine")


def register_engine(cls: _E) -> _E:
    """Make an engine known under its name. Use it as a decorator or call it."""
    if not (isinstance(cls, type) and issubclass(cls, Engine)):
        raise UsageError(f"{cls!r} is not a subclass of benchfw.Engine")
    for attribute in ("name", "framework"):
        if not isinstance(getattr(cls, attribute, None), str):
            raise UsageError(f"{cls.__name__} must set `{attribute}` to a string")
    if cls.name == "all" or "," in cls.name:
        raise UsageError(f"--engine could not select an engine named {cls.name!r}")
    if cls.framework not in FRAMEWORKS:
        raise unknown("framework", cls.framework, FRAMEWORKS)
    ENGINES.add(cls.name, cls)
    return cls
