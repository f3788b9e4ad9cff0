"""JAX's arrays, gradients and devices."""

import gzip
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from benchfw._core.errors import Unsupported
from benchfw._core.specs import LayerSpec, Layout, Tensor, TensorSpec, TensorType
from benchfw.engines._chrome_trace import own_times
from benchfw.engines._engine import Engine
from benchfw.engines._framework import Array, Bound, Call, Framework, Setup, Step
from benchfw.engines._jax.ops import KEYS, JaxOps, Needs64Bits, is_narrowed

Function = Callable[..., Any]


class Jax(Framework):
    ops = JaxOps

    def __init__(self, setup: Setup, engine: Engine) -> None:
        super().__init__(setup, engine)
        # Both are read when the first array starts the runtime.
        os.environ["PJRT_NPROC"] = str(setup.threads)
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        if self.on_gpu:
            self.device = _gpu(setup.device)
            jax.config.update("jax_default_device", self.device)
            jax.config.update("jax_default_matmul_precision", "highest")  # No TF32.
        else:
            jax.config.update("jax_platforms", "cpu")
            self.device = jax.devices("cpu")[0]
        jax.config.update("jax_enable_x64", False)
        self._allow(setup.dtype)

    def _allow(self, dtype: str) -> None:
        """x64 is off unless the case needs it, as it changes what `jnp.zeros` and others make."""
        if is_narrowed(dtype):
            jax.config.update("jax_enable_x64", True)

    def versions(self) -> Mapping[str, str]:
        versions = {"jax": jax.__version__, "jaxlib": jaxlib.__version__}
        if self.on_gpu:
            versions |= {"gpu": self.device.device_kind, "tf32": "off"}
        return versions

    def cache_compiled_code(self, folder: str, filled: bool) -> None:
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compilation_cache.reset_cache()

    def tensor(self, values: Array, spec: TensorSpec) -> Tensor:
        if spec.layout is not Layout.CONTIGUOUS:
            raise Unsupported(f"JAX has no {spec.layout} arrays: XLA chooses their memory layout")
        self._allow(spec.dtype)
        # device_put may share a NumPy array's memory, so it is given one that nobody else holds.
        private = np.array(values, jnp.dtype(spec.dtype), order="C")
        return jax.device_put(private, self.device).block_until_ready()

    def numpy(self, tensor: Tensor) -> Array:
        values = np.asarray(tensor)
        return values.astype(np.float32) if values.dtype == jnp.bfloat16 else values

    def type_of(self, tensor: Tensor) -> TensorType | None:
        if not isinstance(tensor, jax.Array):
            return None
        return TensorType(tensor.shape, tensor.dtype.name)

    def span(self, tensor: Tensor) -> tuple[int, int] | None:
        return (tensor.unsafe_buffer_pointer(), tensor.nbytes) if tensor.size else None

    def wait(self, result: Any) -> None:
        # A GPU runs a process's calls in order, so the last result is the last to be ready.
        if self.on_gpu:
            jax.block_until_ready(result)

    def device_memory_peak(self) -> int | None:
        return self.device.memory_stats()["peak_bytes_in_use"] if self.on_gpu else None

    def layer(self, spec: LayerSpec, weights: Mapping[str, Array]) -> Callable[..., Tensor]:
        if spec.kind == "addons_instance_norm":
            raise Unsupported("tensorflow-addons runs on the TensorFlow engines only")
        raise Unsupported("JAX has no layer objects")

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

    def step(self, bound: Bound, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Step:
        single = len(self._trace(bound, inputs)) == 1 and not bound.backward
        random = KEYS.drawn
        function = _with_gradients(bound) if bound.backward else _forward(bound, single)
        arguments = [*inputs, *cotangents]
        if random:
            function = _keyed(function)
            arguments.insert(0, jax.device_put(jax.random.key(self.setup.seed), self.device))
        compiled = self.engine.compile(function, arguments)

        def bind(inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Call:
            given = (*inputs, *cotangents)
            call = _rekeying(compiled, arguments[0], given) if random else partial(compiled, *given)
            if self.on_gpu:
                return call
            # Calls that are only dispatched overlap on a CPU, and each holds its outputs.
            if single and not random:
                return lambda: compiled(*given).block_until_ready()
            return lambda: jax.block_until_ready(call())

        return Step(bind, compiled, arguments)

    def profile(self, run: Call, trace: Path) -> Iterable[tuple[str, float]]:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder, profiler_options=options):
                run()
            text = gzip.decompress(next(Path(folder).rglob("*.trace.json.gz")).read_bytes())
        trace.write_bytes(text)
        events = json.loads(text)["traceEvents"]
        return own_times(e for e in events if "dur" in e and "hlo_op" in e.get("args", {}))


def _gpu(device: str) -> Any:
    try:
        gpus = jax.devices("cuda")
    except RuntimeError as error:
        # Any other failure is that of a CUDA build that is there and does not start.
        if "Unknown backend" not in str(error):
            raise
        gpus = []
    index = int(device.partition(":")[2])
    if index >= len(gpus):
        raise Unsupported(f"no {device}: JAX sees {len(gpus)} CUDA devices")
    return gpus[index]


def _forward(bound: Bound, single: bool) -> Function:
    def forward(*inputs: Tensor) -> Any:
        outputs = bound.function(*inputs)
        return outputs[0] if single else outputs

    return forward


def _with_gradients(bound: Bound) -> Function:
    count = len(bound.specs)
    wanted = [index for index, spec in enumerate(bound.specs) if spec.requires_grad]

    def both(*arguments: Tensor) -> Any:
        def forward(*sources: Tensor) -> Any:
            given = dict(enumerate(arguments[:count])) | dict(zip(wanted, sources, strict=True))
            outputs = bound.function(*given.values())
            floats = [y for y in outputs if jnp.issubdtype(y.dtype, jnp.floating)]
            return floats, (outputs, KEYS.key)

        sources = [arguments[index] for index in wanted]
        _, pull_back, (outputs, KEYS.key) = jax.vjp(forward, *sources, has_aux=True)
        return outputs, pull_back(list(arguments[count:]))

    return both


def _keyed(function: Function) -> Function:
    """`function` with a random key as its first argument, and the next key as a second result."""

    def keyed(key: Tensor, *arguments: Tensor) -> Any:
        KEYS.key = key
        try:
            return function(*arguments), KEYS.key
        finally:
            KEYS.key = None

    return keyed


def _rekeying(compiled: Function, key: Tensor, arguments: Sequence[Tensor]) -> Call:
    def call() -> Any:
        nonlocal key
        result, key = compiled(key, *arguments)
        return result

    return call
