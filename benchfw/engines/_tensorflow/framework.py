"""TensorFlow's tensors, gradients and devices."""

import ctypes
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks

from benchfw._core.dtypes import is_float8
from benchfw._core.errors import Unsupported
from benchfw._core.specs import LayerSpec, Layout, Tensor, TensorSpec, TensorType
from benchfw.engines._engine import Engine, Function
from benchfw.engines._framework import (
    Array,
    Bound,
    Call,
    Framework,
    Recipe,
    Setup,
    Step,
    Survey,
    flatten,
    only_tensors,
)
from benchfw.engines._ledger import Work
from benchfw.engines._profiles import OpTime, hlo_shapes
from benchfw.engines._tensorflow import counting, layers
from benchfw.engines._tensorflow.dlpack import address
from benchfw.engines._tensorflow.kernels import TARGET
from benchfw.engines._tensorflow.ops import TensorFlowOps

#: How eager execution and graphs say that an op has no kernel for a dtype on a device.
_NO_KERNEL = (
    re.compile(r"Could not find device for node: .*? = (?P<op>\w+)\[.*?\bT=DT_(?P<dtype>\w+)"),
    re.compile(r"No OpKernel was registered to support Op '(?P<op>\w+)'.*?\bT=DT_(?P<dtype>\w+)"),
    re.compile(
        r"attr 'T' of (?P<dtype>half|bfloat16|float|double) is not in the list of allowed values"
        r".*?Op<name=(?P<op>\w+)",
        re.DOTALL,
    ),
)


class TensorFlow(Framework):
    """TensorFlow in a worker. An engine that compiles gets the gradients' code, too."""

    ops = TensorFlowOps
    kernel_ops = ("linear", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d")

    def __init__(self, setup: Setup, engine: Engine) -> None:
        super().__init__(setup, engine)
        visible = []
        if self.on_gpu:
            gpus = tf.config.list_physical_devices("GPU")
            index = int(setup.device.partition(":")[2])
            if index >= len(gpus):
                raise Unsupported(f"no {setup.device}: TensorFlow sees {len(gpus)} CUDA devices")
            visible = [gpus[index]]
        tf_set_up(setup.threads, visible)
        for gpu in visible:
            tf.config.experimental.set_memory_growth(gpu, True)
        tf.config.experimental.enable_tensor_float_32_execution(self._wants_tf32)
        self.wait = tf_wait
        if visible:
            self._wait_for_whole_gpu(lambda result: tf.test.experimental.sync_devices())
        # No tf.random.set_seed: with it, an eager random op builds a new kernel on every call.
        TARGET.on_gpu, TARGET.notes = self.on_gpu, self.notes
        self._packages: dict[str, str] = {}

    def versions(self) -> Mapping[str, str]:
        versions = {"tensorflow": tf.__version__} | self._packages
        if self.on_gpu:
            details = tf.config.experimental.get_device_details(
                tf.config.get_visible_devices("GPU")[0]
            )
            cuda = str(tf.sysconfig.get_build_info().get("cuda_version"))
            versions |= {"gpu": details.get("device_name", "GPU"), "cuda": cuda}
        return versions

    def await_launches(self) -> None:
        tf_wait(None)

    def _allows_tf32(self) -> bool:
        return tf.config.experimental.tensor_float_32_execution_enabled()

    def threads(self) -> int:
        return tf.config.threading.get_intra_op_parallelism_threads() or self.setup.threads

    def tensor(self, values: Array, spec: TensorSpec) -> Tensor:
        if spec.layout is not Layout.CONTIGUOUS and not spec.dense_elsewhere:
            raise Unsupported(f"TensorFlow has no {spec.layout} tensors: all are row-major")
        tensor = tf_tensor(values, spec.dtype, on_gpu=self.on_gpu)
        self.wait(tensor)
        return tensor

    def _own_numpy(self, tensor: Tensor) -> Array:
        values = np.asarray(tf.convert_to_tensor(tensor).numpy())
        lacking = tensor.dtype == tf.bfloat16 or is_float8(tensor.dtype.name)
        return values.astype(np.float32) if lacking else values

    def _own_type_of(self, tensor: Tensor) -> TensorType | None:
        if not isinstance(tensor, tf.Tensor | tf.Variable):
            return None
        return TensorType(tuple(tensor.shape), tensor.dtype.name)

    def _own_span(self, tensor: Tensor) -> tuple[int, int] | None:
        tensor = tf.convert_to_tensor(tensor)
        size = tensor.shape.num_elements() * tensor.dtype.size
        return (address(tf.experimental.dlpack.to_dlpack(tensor)), size) if size else None

    def refill(self, tensor: Tensor, values: Array, spec: TensorSpec) -> bool:
        span = None if self.on_gpu else self.span(tensor)
        if span:
            source = np.ascontiguousarray(values, tensor.dtype.as_numpy_dtype)
            ctypes.memmove(span[0], source.ctypes.data, span[1])
        return span is not None

    @contextmanager
    def as_reference(
        self, bound: Bound, dtype: str | None, weights: Sequence[Array], seed: int
    ) -> Iterator[None]:
        with ExitStack() as stack:
            tf.random.set_seed(seed)
            stack.callback(tf.random.set_seed, None)
            for weight, values in zip(bound.held_weights, weights, strict=True):
                stack.callback(weight.assign, weight.numpy())
                weight.assign(values.astype(weight.dtype.as_numpy_dtype))
            # A Keras 3 layer draws from a state of its own, which is none of its weights.
            held = (layer.func if isinstance(layer, partial) else layer for layer in bound.layers)
            variables = [v for layer in held for v in getattr(layer, "variables", ())]
            for state in (v for v in variables if v.name == "seed_generator_state"):
                stack.callback(state.assign, state.numpy())
                state.assign([seed, 0])
            yield

    def survey(self, bound: Bound, inputs: Sequence[Tensor]) -> Survey:
        ops, dtypes = set[str](), set[str]()

        def watch(op: str, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any) -> None:
            ops.add(op)
            dtypes.update(y.dtype.name for y in outputs)

        op_callbacks.add_op_callback(watch)
        try:
            bound.eager(inputs)()
        finally:
            op_callbacks.remove_op_callback(watch)
        return Survey(frozenset(dtypes), "StopGradient" in ops)

    def count(
        self, bound: Bound, forward: Call, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]
    ) -> Work:
        sources = [*(inputs[index] for index in bound.wanted), *bound.weights]
        backward = partial(tf_pullback, sources=sources, cotangents=list(cotangents))
        return counting.count(forward, backward if bound.backward else None, inputs)

    def device_memory_peak(self, step: Step, spare: int = 0) -> int:
        return tf.config.experimental.get_memory_info("GPU:0")["peak"] - spare

    def reset_device_memory_peak(self) -> None:
        tf.config.experimental.reset_memory_stats("GPU:0")

    def translate(self, error: Exception) -> Exception:
        if isinstance(error, tf.errors.OpError):
            for pattern in _NO_KERNEL:
                if found := pattern.search(error.message):
                    dtype = tf.as_dtype(found["dtype"].lower()).name
                    where = "GPU" if self.on_gpu else "CPU"
                    return Unsupported(f"TensorFlow has no {dtype} {found['op']} on the {where}")
        return super().translate(error)

    def layer(self, spec: LayerSpec, weights: Mapping[str, Array]) -> Callable[..., Tensor]:
        layer: Callable[..., Tensor]
        if spec.kind == "addons_instance_norm":
            layer = layers.AddonsInstanceNorm(self.setup.dtype, **spec.arguments)
            self._record("tensorflow_addons", "tf_keras")
            return layer
        keras = layers.import_keras(self.engine.options.get("keras", "3"))
        self._record(keras.__name__)
        return layers.build(keras, spec, weights, self.setup.dtype)

    def _record(self, *packages: str) -> None:
        self._packages |= {name: sys.modules[name].__version__ for name in packages}

    def adopt(self, value: object, backward: bool) -> Sequence[Tensor] | None:
        package = layers.package_of(value)
        if package is None:
            return None
        self._record(package)
        layer: Any = value
        if layer.compute_dtype != self.setup.dtype:
            note = f"{type(layer).__name__} computes in {layer.compute_dtype}, by its dtype policy"
            if note not in self.notes:
                self.notes.append(note)
        # A Keras 3 variable wraps the tf.Variable that a tape watches.
        frozen = {id(weight) for weight in layer.non_trainable_weights}
        return [
            weight if isinstance(weight, tf.Variable) else weight.value
            for weight in layer.weights
            if id(weight) not in frozen
        ]

    def output_types(self, bound: Bound, inputs: Sequence[Tensor]) -> list[TensorType]:
        if self.compiles and not bound.layers:
            # An eager call can take more memory than the compiled one. It is still what settles
            # shapes that depend on values, and it words any error better.
            with suppress(Exception):
                traced = tf.function(bound.function, autograph=False).get_concrete_function(*inputs)
                if all(y.shape.is_fully_defined() for y in traced.structured_outputs):
                    return [t for y in traced.structured_outputs if (t := self.type_of(y))]
        return super().output_types(bound, inputs)

    def recipe(self, bound: Bound, inputs: Sequence[Tensor]) -> Recipe:
        set_up, count = [partial(tf_set_up, self.threads(), gpus=[])], len(inputs)
        if bound.backward_alone:  # A tape compiles a graph's backward pass as the graph was.
            wrap = only_tensors if self.compiles else None
            return Recipe(tf_tensor, set_up, wrap, gradients=tf_pullback)
        if not self.compiles:
            return Recipe(tf_tensor, set_up, gradients=tf_gradients if bound.backward else None)
        both = partial(tf_with_gradients, count=count, wanted=bound.wanted, weights=bound.weights)
        return Recipe(tf_tensor, set_up, both if bound.backward else only_tensors)

    def profile(self, run: Call, trace: Path, step: Step) -> Iterable[OpTime]:
        from benchfw.engines._tensorflow.profiler import node_shapes, profile

        if not hasattr(step.compiled, "get_concrete_function"):
            return profile(run, trace, {})
        if step.compiled._jit_compile:
            return profile(run, trace, hlo_shapes(self.kernel(step) or ""))
        graph = step.compiled.get_concrete_function(*step.arguments).graph
        return profile(run, trace, node_shapes(graph))


def tf_set_up(threads: int, gpus: list[Any]) -> None:
    # The one visible GPU is GPU:0, where ops go by default; a CPU case must see none.
    tf.config.set_visible_devices(gpus, "GPU")
    # With every core, the pools stay as a user's process has them.
    if threads != os.cpu_count() or any(name.startswith("TF_NUM_") for name in os.environ):
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(threads)


def tf_tensor(values: Array, dtype: str, requires_grad: bool = False, on_gpu: bool = False) -> Any:
    with tf.device("/GPU:0" if on_gpu else "/CPU:0"):
        # tf.constant may share the array's memory, and leaves it on the host.
        tensor = tf.constant(np.asarray(values, tf.as_dtype(dtype).as_numpy_dtype))
        return tf.identity(tensor) if on_gpu else tf.raw_ops.DeepCopy(x=tensor)


def tf_wait(result: Any) -> None:
    if context.is_async():
        context.async_wait()  # What sync_devices ends with, without an op of its own.


def tf_with_gradients(
    function: Function, count: int, wanted: Sequence[int], weights: Sequence[Tensor]
) -> Function:
    def step(*arguments: Tensor) -> Any:
        sources = [*(arguments[index] for index in wanted), *weights]
        return tf_gradients(partial(function, *arguments[:count]), sources, [*arguments[count:]])

    return step


def tf_gradients(forward: Call, sources: list[Tensor], cotangents: list[Tensor]) -> Any:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        result = forward()
    return tf_backward(tape, result, sources, cotangents)


def tf_pullback(forward: Call, sources: list[Tensor], cotangents: list[Tensor]) -> Call:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        result = forward()
    return partial(tf_backward, tape, result, sources, cotangents)


def tf_backward(tape: Any, result: Any, sources: list[Tensor], cotangents: list[Tensor]) -> Any:
    tensors = filter(tf.is_tensor, flatten(result))
    floats = [y for y in tensors if y.dtype.is_floating or y.dtype.is_complex]
    if not floats:
        return result, [None] * len(sources)
    gradients = tape.gradient(floats, sources, cotangents)
    # A gather's gradient is left as indices and rows; every other engine pays to add them up.
    return result, [
        tf.convert_to_tensor(g) if isinstance(g, tf.IndexedSlices) else g for g in gradients
    ]
