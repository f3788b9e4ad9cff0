"""The TensorFlow engines."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, ClassVar

from benchfw._core.errors import install_hint
from benchfw._core.specs import Tensor
from benchfw.engines._engine import FRAMEWORKS, Engine, FrameworkInfo, register_engine

FRAMEWORKS["tensorflow"] = FrameworkInfo(
    "TensorFlow", f"{__package__}.framework:TensorFlow", "tf", install_hint("tensorflow")
)


@register_engine
class TensorFlowEager(Engine):
    name = "tf"
    framework = "tensorflow"
    option_values: ClassVar[Mapping[str, Sequence[str]]] = {"keras": ("3", "2")}

    _synchronous: ClassVar[bool] = True

    def _preload(self) -> Sequence[str]:
        return ["tf_keras"] if self.options["keras"] == "2" and find_spec("tf_keras") else []

    def _configure(self) -> None:
        import tensorflow as tf

        if tf.config.experimental.get_synchronous_execution() != self._synchronous:
            tf.config.experimental.set_synchronous_execution(self._synchronous)


@register_engine
class TensorFlowAsync(TensorFlowEager):
    name = "tf-async"

    _synchronous = False


class _Function(TensorFlowEager):
    _jit_compile: ClassVar[bool]

    def compile(self, function: Callable[..., Any], inputs: Sequence[Tensor]) -> Callable[..., Any]:
        import tensorflow as tf

        if tf.config.functions_run_eagerly():
            raise RuntimeError("tf.config.run_functions_eagerly is on, so nothing would be traced")
        # AutoGraph would rewrite benchfw's own binding code, and count that as compile time.
        return tf.function(function, autograph=False, jit_compile=self._jit_compile)

    def _compilations(self, compiled: Any) -> int | None:
        return compiled.experimental_get_tracing_count()

    def _graph(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        return _listing(compiled.get_concrete_function(*arguments).graph.as_graph_def())


@register_engine
class TensorFlowGraph(_Function):
    name = "tf-graph"
    option_values: ClassVar[Mapping[str, Sequence[str]]] = {
        **TensorFlowEager.option_values,
        "grappler": ("on", "off"),
    }

    _jit_compile = False

    def _configure(self) -> None:
        import tensorflow as tf

        super()._configure()
        off = self.options["grappler"] == "off"
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": off})

    def _kernel(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        """No code is generated; the nearest thing is the graph as it runs, after Grappler."""
        from tensorflow.python.eager import context

        # Graphs are collected when a function is instantiated, which takes one that has not run.
        fresh = self.compile(compiled.python_function, arguments)
        with context.collect_graphs(optimized=True) as graphs:
            fresh(*arguments)
        return _listing(graphs[-1])


@register_engine
class TensorFlowXla(_Function):
    name = "tf-xla"

    _jit_compile = True

    def _kernel(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        return compiled.experimental_get_compiler_ir(*arguments)(stage="optimized_hlo")


def _listing(graph: Any) -> str:
    """A GraphDef at a line per node. Its own text form takes dozens."""
    from tensorflow import as_dtype

    lines = []
    for node in graph.node:
        details = [as_dtype(node.attr[key].type).name for key in ("T", "dtype") if key in node.attr]
        if "fused_ops" in node.attr:
            details += [op.decode() for op in node.attr["fused_ops"].list.s]
        op = f"{node.op}[{', '.join(details)}]" if details else node.op
        lines.append(f"{node.name} = {op}({', '.join(node.input)})")
    return "\n".join(lines)
