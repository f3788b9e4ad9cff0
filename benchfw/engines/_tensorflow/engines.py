"""The TensorFlow engines."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, ClassVar

from benchfw._core.errors import install_hint
from benchfw._core.specs import Tensor
from benchfw.engines._engine import (
    FRAMEWORKS,
    GPU_OPTIONS,
    Engine,
    FrameworkInfo,
    Function,
    register_engine,
)

FRAMEWORKS["tensorflow"] = FrameworkInfo(
    "TensorFlow", f"{__package__}.framework:TensorFlow", "tf", install_hint("tensorflow")
)


def tf_set_synchronous(on: bool) -> None:
    import tensorflow as tf

    if tf.config.experimental.get_synchronous_execution() != on:
        tf.config.experimental.set_synchronous_execution(on)


def tf_set_grappler(on: bool) -> None:
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not on})


def tf_function(function: Function, inputs: Sequence[Tensor], jit_compile: bool) -> Function:
    import tensorflow as tf

    if tf.config.functions_run_eagerly():
        raise RuntimeError("tf.config.run_functions_eagerly is on, so nothing would be traced")
    # AutoGraph would rewrite benchfw's own binding code, and count that as compile time.
    return tf.function(function, autograph=False, jit_compile=jit_compile)


@register_engine
class TensorFlowEager(Engine):
    """Calls TensorFlow op by op."""

    name = "tf"
    framework = "tensorflow"
    option_values: ClassVar[Mapping[str, Sequence[str]]] = {**GPU_OPTIONS, "keras": ("3", "2")}
    _synchronous: ClassVar[bool] = True

    def _preload(self) -> Sequence[str]:
        return ["tf_keras"] if self.options["keras"] == "2" and find_spec("tf_keras") else []

    def _switches(self) -> Sequence[Function]:
        return [partial(tf_set_synchronous, self._synchronous)]


@register_engine
class TensorFlowAsync(TensorFlowEager):
    """Queues each op for another thread, without waiting for it."""

    name = "tf-async"
    _synchronous = False


class _Traced(TensorFlowEager):
    """The base of the engines that run a `tf.function`."""

    def _compilations(self, compiled: Any) -> int | None:
        return compiled.experimental_get_tracing_count()

    def _graph(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        return _listing(compiled.get_concrete_function(*arguments).graph.as_graph_def())


@register_engine
class TensorFlowGraph(_Traced):
    """Runs a graph of TensorFlow's own kernels."""

    name = "tf-graph"
    option_values: ClassVar[Mapping[str, Sequence[str]]] = {
        **TensorFlowEager.option_values,
        "grappler": ("on", "off"),
    }
    compile = staticmethod(partial(tf_function, jit_compile=False))

    def _switches(self) -> Sequence[Function]:
        return [*super()._switches(), partial(tf_set_grappler, self.options["grappler"] != "off")]

    def _kernel(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        """No code is generated; the nearest thing is the graph as it runs, after Grappler."""
        from tensorflow.python.eager import context

        # Graphs are collected when a function is instantiated, which takes one that has not run.
        fresh = self.compile(compiled.python_function, arguments)
        with context.collect_graphs(optimized=True) as graphs:
            fresh(*arguments)
        return _listing(graphs[-1])


@register_engine
class TensorFlowXla(_Traced):
    """Runs what XLA generates."""

    name = "tf-xla"
    compile = staticmethod(partial(tf_function, jit_compile=True))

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
