"""JAX's arrays, gradients and devices."""

import gzip
import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from benchfw._core import cuda
from benchfw._core.dtypes import is_float8
from benchfw._core.errors import Unsupported
from benchfw._core.precisions import HALVES
from benchfw._core.scratch import scratch_folder
from benchfw._core.specs import Layout, Tensor, TensorSpec, TensorType
from benchfw.engines._engine import Engine, Function
from benchfw.engines._framework import (
    Array,
    Bound,
    Call,
    Framework,
    Recipe,
    Setup,
    Staged,
    Step,
    Survey,
    only_tensors,
)
from benchfw.engines._jax import counting
from benchfw.engines._jax.ops import JaxOps
from benchfw.engines._jax.tensors import KEYS, Needs64Bits, is_narrowed
from benchfw.engines._ledger import Work
from benchfw.engines._profiles import OpTime, hlo_shapes, own_times

#: The dtypes whose products a GPU may round to TF32.
_ROUNDED_TO_TF32 = frozenset({"float32", "complex64"})
_MIXED_PRODUCTS = (
    "it has products in float32 too, so all get JAX's highest precision, and XLA may fuse fewer "
    "of those in half precision; --opt tf32=on leaves the precision alone"
)


class Jax(Framework):
    """JAX in a worker. The engine gets one pure function, with the gradients in it."""

    ops = JaxOps
    fills_gradients = queues_host_callbacks = True
    kernel_ops = ("linear", "conv1d", "conv2d", "conv3d")

    def __init__(self, setup: Setup, engine: Engine) -> None:
        super().__init__(setup, engine)
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        jax_set_up(setup.threads, x64=False, on_gpu=self.on_gpu)
        self.device = _gpu(setup.device) if self.on_gpu else jax.devices("cpu")[0]
        if self.on_gpu:
            jax.config.update("jax_default_device", self.device)
            if not self._wants_tf32:
                jax.config.update("jax_default_matmul_precision", "highest")
            # A GPU runs a process's calls in order, so the last result is the last to be ready.
            self._wait_for_whole_gpu(jax.block_until_ready)
        self._allow(setup.dtype)

    def _allow(self, dtype: str) -> None:
        """x64 is off unless the case needs it, as it changes what `jnp.zeros` and others make."""
        if is_narrowed(dtype):
            jax.config.update("jax_enable_x64", True)

    def versions(self) -> Mapping[str, str]:
        versions = {"jax": jax.__version__, "jaxlib": jaxlib.__version__}
        if self.on_gpu:
            versions |= {"gpu": self.device.device_kind}
        return versions

    def stream(self) -> int | None:
        """XLA's compute stream, which it tells only to a callback inside a computation."""
        try:
            from jax.experimental.buffer_callback import buffer_callback
        except ImportError:
            return None
        by_thread = {}

        def note_stream(context: Any, _result: Any) -> None:
            with suppress(RuntimeError):
                by_thread[threading.get_ident()] = context.stream

        with suppress(jax.errors.JaxRuntimeError):
            buffer_callback(note_stream, jax.ShapeDtypeStruct((1,), "int32"))().block_until_ready()
        # If XLA launches from another thread, an event could get ahead of a call's kernels.
        return by_thread.get(threading.get_ident())

    def _allows_tf32(self) -> bool:
        precision = jax.config.jax_default_matmul_precision
        return precision not in ("highest", "float32", "F32_F32_F32")

    def cache_compiled_code(self, folder: str, filled: bool) -> None:
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compilation_cache.reset_cache()

    def tensor(self, values: Array, spec: TensorSpec) -> Tensor:
        if spec.layout is not Layout.CONTIGUOUS and not spec.dense_elsewhere:
            raise Unsupported(f"JAX has no {spec.layout} arrays: XLA chooses their memory layout")
        self._allow(spec.dtype)
        return jax_tensor(values, spec.dtype, device=self.device)

    def _own_numpy(self, tensor: Tensor) -> Array:
        values = np.asarray(tensor)
        lacking = values.dtype == jnp.bfloat16 or is_float8(values.dtype.name)
        return values.astype(np.float32) if lacking else values

    def _own_type_of(self, tensor: Tensor) -> TensorType | None:
        if not isinstance(tensor, jax.Array):
            return None
        return TensorType(tensor.shape, tensor.dtype.name)

    def _own_span(self, tensor: Tensor) -> tuple[int, int] | None:
        return (tensor.unsafe_buffer_pointer(), tensor.nbytes) if tensor.size else None

    @contextmanager
    def as_reference(
        self, bound: Bound, dtype: str | None, weights: Sequence[Array], seed: int
    ) -> Iterator[None]:
        self.setup = replace(self.setup, seed=seed)
        x64 = jax.config.jax_enable_x64
        jax.config.update("jax_enable_x64", x64 or dtype == "float64")
        try:
            KEYS.key = jax.random.key(seed)
            yield
        finally:
            jax.config.update("jax_enable_x64", x64)

    def survey(self, bound: Bound, inputs: Sequence[Tensor]) -> Survey:
        text = str(jax.make_jaxpr(_keyed(bound.function))(jax.random.key(0), *inputs))
        # A jaxpr spells bfloat16 as bf16. A scalar may be a mere literal.
        found = re.findall(r"\b(b?)f(\d+\w*)\[\d", text)
        return Survey(frozenset(f"{b}float{bits}" for b, bits in found), "stop_gradient" in text)

    def count(
        self, bound: Bound, forward: Call, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]
    ) -> Work:
        key = jax.random.key(0)

        def function(*inputs: Tensor) -> Any:
            return _keyed(bound.function)(key, *inputs)[0]

        both = jax_with_gradients(function, len(inputs), bound.wanted) if bound.backward else None
        return counting.count(function, both, inputs, cotangents)

    def device_memory_peak(self, step: Step, spare: int = 0) -> int:
        # The allocator's peak cannot be reset, and includes autotuning. XLA plans a call's memory.
        if not hasattr(step.compiled, "lower"):
            return self.device.memory_stats()["peak_bytes_in_use"] - spare
        plan = step.compiled.lower(*step.arguments).compile().memory_analysis()
        held = plan.argument_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes
        return held + plan.temp_size_in_bytes

    def output_types(self, bound: Bound, inputs: Sequence[Tensor]) -> list[TensorType]:
        return [TensorType(y.shape, y.dtype.name) for y in self._trace(bound, inputs)]

    def _trace(self, bound: Bound, inputs: Sequence[Tensor]) -> Sequence[Any]:
        """The outputs' types. Afterwards `KEYS.drawn` says whether the benchmark is random."""
        KEYS.drawn = False
        key = jax.eval_shape(jax.random.key, 0)
        try:
            return jax.eval_shape(_keyed(bound.function), key, *inputs)[0]
        except Needs64Bits as error:
            self._allow(str(error))
            return jax.eval_shape(_keyed(bound.function), key, *inputs)[0]

    def function_to_compile(self, bound: Bound, inputs: Sequence[Tensor]) -> Function:
        """The precision that rules TF32 out also keeps a product from XLA's fusions with Triton.

        So code that has nothing for TF32 to round gets the default precision.
        """
        if not self.on_gpu or self._wants_tf32:
            return bound.function
        self._trace(bound, inputs)
        traced = jax.make_jaxpr(_keyed(bound.function))(jax.random.key(0), *inputs)
        products = list(_product_dtypes(traced))
        if not any(dtypes <= {*HALVES} for dtypes in products):
            return bound.function
        if any(dtypes & _ROUNDED_TO_TF32 for dtypes in products):
            if _MIXED_PRODUCTS not in self.notes:
                self.notes.append(_MIXED_PRODUCTS)
            return bound.function

        def function(*inputs: Tensor) -> Any:
            with jax.default_matmul_precision("default"):
                return bound.function(*inputs)

        return function

    def recipe(self, bound: Bound, inputs: Sequence[Tensor]) -> Recipe:
        single = len(self._trace(bound, inputs)) == 1 and not bound.backward
        both = partial(jax_with_gradients, count=len(inputs), wanted=bound.wanted)
        wrap = both if bound.backward else partial(only_tensors, single=single)
        # Calls that are only dispatched overlap on a CPU, and each holds its outputs.
        finishing = jax_finishing_one if single and not KEYS.drawn else jax_finishing
        bind: Function = partial if self.on_gpu else finishing
        if not KEYS.drawn:
            set_up = partial(jax_set_up, self.threads(), x64=jax.config.jax_enable_x64)
            return Recipe(jax_tensor, [set_up], wrap, bind)
        return Recipe(
            jax_tensor,
            wrap=lambda f: _keyed(partial(_passing_key, both, f) if bound.backward else wrap(f)),
            bind=lambda compiled, key, *arguments: bind(_rekeying(compiled, key, arguments)),
            state=[jax.device_put(jax.random.key(self.setup.seed), self.device)],
        )

    def step(self, bound: Bound, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Step:
        if not bound.backward_alone:
            return super().step(bound, inputs, cotangents)
        function = self.function_to_compile(bound, inputs)
        trees: list[Any] = []

        def forward(*inputs: Tensor) -> Any:
            """The outputs, and the arrays that the backward pass needs."""
            keeping = jax_vjp(lambda *xs: (function(*xs), KEYS.key), inputs, bound.wanted)
            (*outputs, KEYS.key), pull_back = keeping
            saved, tree = jax.tree.flatten(pull_back)
            trees[:] = [tree]
            return tuple(outputs), saved

        def backward(*arguments: Tensor) -> Any:
            count = trees[0].num_leaves
            return jax_pull(jax.tree.unflatten(trees[0], arguments[:count]), arguments[count:])

        key = jax.device_put(jax.random.key(self.setup.seed), self.device)
        first = self.engine.compile(_keyed(forward), [key, *inputs])
        arguments = [*first(key, *inputs)[0][1], *cotangents]
        second = self.engine.compile(backward, arguments)

        def bind(inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Call:
            run = _rekeying(first, key, inputs)

            def prepare() -> Call:
                outputs, saved = jax.block_until_ready(run())
                call = (partial if self.on_gpu else jax_finishing)(second, *saved, *cotangents)
                return lambda: (outputs, call())

            return Staged(prepare)

        return Step(bind, second, arguments)

    def computed(self, result: Any) -> Any:
        return result if self.on_gpu else jax.block_until_ready(result)

    def profile(self, run: Call, trace: Path, step: Step) -> Iterable[OpTime]:
        options = {}
        if hasattr(jax.profiler, "ProfileOptions"):  # Older versions also trace Python's calls.
            options["profiler_options"] = jax.profiler.ProfileOptions()
            options["profiler_options"].python_tracer_level = 0
        with scratch_folder() as folder:
            with jax.profiler.trace(folder, **options):
                run()
            text = gzip.decompress(next(Path(folder).rglob("*.trace.json.gz")).read_bytes())
        trace.write_bytes(text)
        events = json.loads(text)["traceEvents"]
        ops = (e for e in events if "dur" in e and "hlo_op" in e.get("args", {}))
        shapes = hlo_shapes(self.kernel(step) or "")
        return own_times(ops, lambda event: shapes.get(event["name"], ""))


def _gpu(device: str) -> Any:
    index = int(device.partition(":")[2])
    if index < cuda.device_count():  # JAX opens a context on every card that it may use.
        jax.config.update("jax_cuda_visible_devices", str(index))
    try:
        gpus = jax.devices("cuda")
    except RuntimeError as error:
        # Any other failure is that of a CUDA build that is there and does not start.
        if "Unknown backend" not in str(error):
            raise
        gpus = []
    for gpu in gpus:
        if gpu.local_hardware_id == index:
            return gpu
    raise Unsupported(f"no {device}: JAX sees {len(gpus)} CUDA devices")


def _product_dtypes(jaxpr: Any) -> Iterator[set[str]]:
    """The operands' dtypes for each product and convolution, also in the functions it calls."""
    for equation in jaxpr.eqns:
        if "precision" in equation.params:
            yield {operand.aval.dtype.name for operand in equation.invars}
        for value in jax.tree.leaves(equation.params):
            if hasattr(value, "eqns"):
                yield from _product_dtypes(value)


def jax_set_up(threads: int, x64: bool, on_gpu: bool = False) -> None:
    os.environ["PJRT_NPROC"] = str(threads)  # It is read when the first array starts the runtime.
    jax.config.update("jax_enable_x64", x64)
    if not on_gpu:
        jax.config.update("jax_platforms", "cpu")


def jax_tensor(values: Array, dtype: str, requires_grad: bool = False, device: Any = None) -> Any:
    # device_put may share a NumPy array's memory, so it is given one that nobody else holds.
    private = np.array(values, jnp.dtype(dtype), order="C")
    return jax.device_put(private, device or jax.devices()[0]).block_until_ready()


def jax_finishing(function: Function, *arguments: Tensor) -> Call:
    return lambda: jax.block_until_ready(function(*arguments))


def jax_finishing_one(function: Function, *arguments: Tensor) -> Call:
    return lambda: function(*arguments).block_until_ready()


def jax_with_gradients(function: Function, count: int, wanted: Sequence[int]) -> Function:
    def both(*arguments: Tensor) -> Any:
        outputs, pull_back = jax_vjp(function, arguments[:count], wanted)
        return outputs, jax_pull(pull_back, arguments[count:])

    return both


def jax_vjp(function: Function, inputs: Sequence[Tensor], wanted: Sequence[int]) -> Any:
    def forward(*sources: Tensor) -> Any:
        given = dict(enumerate(inputs)) | dict(zip(wanted, sources, strict=True))
        outputs = only_tensors(function)(*given.values())
        return [y for y in outputs if jnp.issubdtype(y.dtype, jnp.inexact)], outputs

    _, pull_back, outputs = jax.vjp(forward, *[inputs[i] for i in wanted], has_aux=True)
    return outputs, pull_back


def jax_pull(pull_back: Function, cotangents: Sequence[Tensor]) -> Any:
    # A complex gradient is the conjugate of PyTorch's and TensorFlow's.
    def conjugated(arrays: Sequence[Tensor]) -> list[Tensor]:
        return [x.conj() if jnp.iscomplexobj(x) else x for x in arrays]

    return conjugated(pull_back(conjugated(cotangents)))


def _keyed(function: Function) -> Function:
    """`function` with a random key as its first argument, and the next key as a second result."""

    def keyed(key: Tensor, *arguments: Tensor) -> Any:
        outer, KEYS.key = KEYS.key, key
        try:
            return function(*arguments), KEYS.key
        finally:
            KEYS.key = outer

    return keyed


def _passing_key(with_gradients: Function, function: Function, *arguments: Tensor) -> Any:
    """The key must leave `jax.vjp` among its results, or it would be a leaked tracer."""
    both = with_gradients(lambda *inputs: (function(*inputs), KEYS.key))
    (*outputs, KEYS.key), gradients = both(*arguments)
    return tuple(outputs), gradients


def _rekeying(compiled: Function, key: Tensor, arguments: Sequence[Tensor]) -> Call:
    def call() -> Any:
        nonlocal key
        result, key = compiled(key, *arguments)
        return result

    return call
