"""What the worker needs from a framework besides its ops. Only workers import the subclasses."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from numpy.typing import NDArray

from benchfw._core import cuda
from benchfw._core.errors import Unsupported, UsageError
from benchfw._core.ops import Ops, no_such_op
from benchfw._core.specs import LayerSpec, Tensor, TensorSpec, TensorType
from benchfw.engines import _foreign
from benchfw.engines._engine import FRAMEWORKS, Engine, Function, compiles, eager_engine
from benchfw.engines._kernels import Kernel, Operands, kernel_of
from benchfw.engines._ledger import Work
from benchfw.engines._profiles import OpTime
from benchfw.engines._script_lines import Line, key_line

Array = NDArray[Any]
Call = Callable[[], Any]
#: What `forward` may return beside its tensors, and is no output.
PLAIN = (bool, int, float, str)
ONNX_ENGINES_ONLY = "an ONNX file runs on its own runtimes only, such as onnxruntime and openvino"
_SOME = 1 << 14
FORWARD_ONLY = "{} compiles for inference, so it takes no gradients; use --mode=fwd"


@dataclass(frozen=True)
class Setup:
    """The process-wide settings of one case. A process is set up once."""

    #: "cpu" or "cuda:N".
    device: str
    threads: int
    dtype: str
    seed: int
    #: The variables that the case's `--env` sets, as opposed to those that it inherits.
    own_variables: Collection[str] = ()


@dataclass
class OnnxFile:
    """A model that is a graph already. Calling it gives its results, by what `call` runs it on."""

    path: str
    #: Each input's dtype, by its name in the file.
    inputs: Mapping[str, str]
    dtype: str
    call: Function | None = None

    def __call__(self, *inputs: Tensor) -> Any:
        assert self.call is not None
        return self.call(*inputs)


class Calibration(Protocol):
    """Inputs that a quantiser may learn its ranges from."""

    def sets(self) -> list[list[Array]]:
        """Each has a value for every input."""


@dataclass(frozen=True)
class Lowered:
    """How far an engine has come with a lossy precision."""

    #: Of the weights of the case's products or, if those have none, 0 or 1.
    share: float
    #: Why that is less than all.
    why: str
    #: By how much the weights that a call reads have shrunk, where its code op by op shows no sign.
    saved_bytes: float = 0
    is_calibrated: bool = False


class Bound(Protocol):
    """A benchmark as a function of a flat list of tensors."""

    specs: Sequence[TensorSpec]
    #: The layer objects that the benchmark holds, and those of their weights that get gradients.
    layers: Sequence[Any]
    weights: Sequence[Tensor]
    #: The weights of the user's own layers, trainable or not.
    held_weights: Sequence[Tensor]
    #: The indices of the inputs that get gradients.
    wanted: Sequence[int]
    #: Whether there are gradients, and whether the forward pass is then off the clock.
    backward: bool
    backward_alone: bool
    #: The indices of the inputs that `Framework.constants_among` has found.
    constants: Collection[int]
    #: By an input's index, the dimensions whose extents change from call to call.
    changing: Mapping[int, Collection[int]]
    #: The same in each process that has this benchmark at this config.
    identity: str
    onnx_file: OnnxFile | None
    #: Whether its call takes its layers' gradients itself.
    trains: bool

    @property
    def calibration(self) -> Calibration:
        """For a quantiser."""

    def collect_weights(self) -> None:
        """Find `weights` and `held_weights` anew."""

    def function(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The outputs, flattened. It binds on every call, so it is for tracing."""

    def eager(self, inputs: Sequence[Tensor]) -> Call:
        """`forward` bound once to `inputs`. What it returns may be nested; see `flatten`."""


@dataclass(frozen=True)
class Staged:
    """A call with work before it that is off the clock."""

    #: Finishes that work, and returns the call to time, which is made once.
    prepare: Callable[[], Call]

    def __call__(self) -> Any:
        return self.prepare()()


@dataclass(frozen=True)
class Repeated:
    """Calling it makes that many calls."""

    call: Call
    count: int

    def __call__(self) -> None:
        for _ in range(self.count):
            self.call()


def ready(call: Call) -> Call:
    """What is left of a call once the work before it is done."""
    return call.prepare() if isinstance(call, Staged) else call


@dataclass(frozen=True)
class Step:
    """A benchmark made ready on an engine."""

    #: Given inputs and cotangents, the call to time. In mode `fwd` that returns the outputs, and
    #: otherwise `(outputs, gradients)`, with a gradient (or None) for each input that requires one
    #: and then for each of `Bound.weights`. Each output that can have a gradient has a cotangent.
    bind: Callable[[Sequence[Tensor], Sequence[Tensor]], Call]
    #: What `Engine.compile` returned, and arguments to call it with.
    compiled: Any
    arguments: Sequence[Tensor]


@dataclass(frozen=True)
class Recipe:
    """The functions with which a framework runs one benchmark.

    `Framework.step` calls them, and a bug report's script holds their source. So each is
    standalone: a function or a `partial` of one, which reaches no class of benchfw's. One script
    may hold several frameworks' functions, so each name starts with its framework's.
    """

    #: From values, a dtype's name and `requires_grad`, a tensor on the CPU.
    tensor: Function
    #: What the framework's constructor did to this process.
    set_up: Sequence[Call] = ()
    #: From the benchmark's function, the one to compile.
    wrap: Callable[[Function], Function] | None = None
    #: From what was compiled and its arguments, the call to time.
    bind: Callable[..., Call] = partial
    #: In mode `both`, runs `(forward, sources, cotangents)`. Without it, `wrap` adds the gradients,
    #: and its function takes the cotangents after the inputs. In mode `bwd` it runs the forward
    #: pass alone, and returns the call that gives the gradients.
    gradients: Function | None = None
    #: Arguments before the inputs, such as a random key. No script has any.
    state: Sequence[Tensor] = ()


@dataclass(frozen=True)
class Survey:
    """What a forward pass does on its way, which its results do not show."""

    #: Those of all the tensors that it makes.
    dtypes: frozenset[str] = frozenset()
    #: Whether it takes something out of the gradient on purpose, as `detach()` does.
    stops_gradients: bool = False


def flatten(result: Any) -> list[Tensor]:
    """The tensors in what `forward` returned."""
    if isinstance(result, dict):
        result = list(result.values())
    # Tuples first: up to torch 2.11, Dynamo cannot trace `hasattr` on the type that `sort` returns.
    if isinstance(result, (list, tuple)):
        return [leaf for item in result for leaf in flatten(item)]
    if hasattr(type(result), "__dataclass_fields__"):
        return flatten([getattr(result, name) for name in type(result).__dataclass_fields__])
    return [] if result is None else [result]


def only_tensors(function: Function, single: bool = False) -> Function:
    """`function`, returning a flat tuple of tensors or, with `single`, its only one."""

    def forward(*inputs: Tensor) -> Any:
        outputs = tuple([y for y in flatten(function(*inputs)) if type(y) not in PLAIN])
        return outputs[0] if single else outputs

    return forward


def some_values(x: Any) -> Any:
    """Of a tensor or an array: the same few of any with that shape."""
    flat = x.reshape(-1)
    return flat[:: len(flat) // _SOME | 1]


def _no_wait(result: Any) -> None:
    """Each call has finished when it returns."""


class Framework(ABC):
    """One framework's tensors, gradients and devices, under one engine.

    The constructor applies `setup`, and raises `Unsupported` if the device is not there.
    """

    ops: ClassVar[type[Ops]]
    #: Whether a tensor can be written to.
    mutable: ClassVar[bool] = False
    #: Whether a tensor can have any `TensorSpec.strides`.
    strided: ClassVar[bool] = False
    #: Whether tensor methods such as `.max()` mean something else than in NumPy.
    own_methods: ClassVar[bool] = False
    #: Whether a gradient that nothing reaches is zeros, and not None.
    fills_gradients: ClassVar[bool] = False
    #: The ops that take a stand-in for their weight; see `_core/ops/weights.py`.
    kernel_ops: ClassVar[Collection[str]] = ()
    #: Whether it follows each call on a GPU with a call back to the host, on a further stream.
    #: All of a call's work must then have ended, or been waited for, on `stream`.
    queues_host_callbacks: ClassVar[bool] = False
    #: False where the engine compiles for inference alone.
    takes_gradients = True

    def __init__(self, setup: Setup, engine: Engine) -> None:
        self.setup = setup
        self.engine = engine
        self.on_gpu = setup.device != "cpu"
        #: What the reader of a row should know, such as the precision that a layer computes in.
        self.notes: list[str] = []
        #: Given the last call's result, returns when every call so far has finished.
        self.wait: Callable[[Any], None] = _no_wait
        #: Whether other libraries' arrays count as results. They can have no gradient.
        self.takes_foreign = False
        #: Whether `adopt` gives layers the case's dtype.
        self.casts_layers = True
        #: For files that the case's later calls, or its later processes, can use.
        self.folder: str | None = None
        #: What an earlier process has spent on this one's first call, by filling `folder`.
        self.spared_us = 0.0

    @cached_property
    def gpu(self) -> cuda.Gpu | None:
        """None on a CPU, and on a GPU that NVIDIA's driver for Linux does not run."""
        index = self.setup.device.partition(":")[2]
        return cuda.Gpu(int(index)) if self.on_gpu and cuda.is_installed() else None

    def stream(self) -> int | None:
        """The handle of the CUDA stream that ops go to, if the framework gives it away."""
        return None

    def await_launches(self) -> None:
        """Return when the calls so far have handed all of their work to the GPU."""

    def _wait_for_whole_gpu(self, own: Callable[[Any], object]) -> None:
        """Make `wait` cover every stream, since a user's kernel may have one of its own."""
        gpu = self.gpu

        def wait(result: Any) -> None:
            own(result)
            if gpu:
                gpu.synchronize()

        self.wait = wait

    @property
    def _wants_tf32(self) -> bool:
        return self.engine.options.get("tf32") == "on"

    def _allows_tf32(self) -> bool:
        """What the framework's own switches say now."""
        return False

    @property
    def uses_tf32(self) -> bool:
        """Read back, because the benchmark's own code and the environment have a say."""
        able = self.on_gpu and (self.gpu is None or self.gpu.has_tf32)
        return able and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0" and self._allows_tf32()

    def late_notes(self) -> list[str]:
        """Once the case has been called: where it does not run as its options say."""
        notes = [*self.engine._notes(self.on_gpu)]
        if self.uses_tf32 and not self._wants_tf32:
            notes.append("its own code or the environment turned TF32 on")
        elif self._wants_tf32 and not self.uses_tf32:
            why = "the GPU, its own code or the environment rules it out"
            notes.append(f"TF32 is off: {why if self.on_gpu else 'it needs a GPU'}")
        return notes

    def apply_switches(self) -> None:
        """Set the engine's process-wide switches."""
        for switch in self.engine._switches():
            self.notes += switch() or ()

    @property
    def waits_for_nothing(self) -> bool:
        return self.wait is _no_wait

    @property
    def compiles(self) -> bool:
        return compiles(type(self.engine))

    @property
    def eager_name(self) -> str | None:
        """What runs the benchmark's code op by op, if that is not this engine."""
        default = FRAMEWORKS[self.engine.framework].default_engine
        return f"the {default} engine" if self.compiles and self.engine.name != default else None

    @property
    def warm_up_calls(self) -> int:
        return self.engine._warm_up_calls

    def compilations(self, step: Step) -> int | None:
        return self.engine._compilations(step.compiled)

    def graph(self, step: Step) -> str | None:
        return self.engine._graph(step.compiled, step.arguments)

    def kernel(self, step: Step) -> str | None:
        return self.engine._kernel(step.compiled, step.arguments)

    @abstractmethod
    def versions(self) -> Mapping[str, str]:
        """The packages' versions and, on a GPU, `gpu` (its name)."""

    @abstractmethod
    def tensor(self, values: Array, spec: TensorSpec) -> Tensor:
        """A copy of `values` in the framework's own memory, resident on the device.

        `values` is in `spec.layout` already, and is float32 where the dtype is bfloat16.
        """

    def type_of(self, tensor: Tensor) -> TensorType | None:
        """The shape and dtype, or None for what is no tensor."""
        own = self._own_type_of(tensor)
        return _foreign.type_of(tensor) if own is None and self.takes_foreign else own

    def _is_foreign(self, tensor: Tensor) -> bool:
        return self.takes_foreign and self._own_type_of(tensor) is None

    def numpy(self, tensor: Tensor) -> Array:
        """The values on the host, as float32 if NumPy lacks their dtype. It may be no copy."""
        return _foreign.dense(tensor) if self._is_foreign(tensor) else self._own_numpy(tensor)

    def stored(self, tensor: Tensor) -> Array:
        """As `numpy`, but only the values that a sparse tensor stores."""
        return _foreign.stored(tensor) if self._is_foreign(tensor) else self._own_stored(tensor)

    def span(self, tensor: Tensor) -> tuple[int, int] | None:
        """The address and size in bytes of the memory that a tensor occupies."""
        return _foreign.span(tensor) if self._is_foreign(tensor) else self._own_span(tensor)

    def overwrite(self, tensor: Tensor) -> None:
        """Fill a mutable tensor with ones or, if it holds ones, with zeros."""
        (_foreign.overwrite if self._is_foreign(tensor) else self._own_overwrite)(tensor)

    def _own_stored(self, tensor: Tensor) -> Array:
        return self._own_numpy(tensor)

    @abstractmethod
    def _own_numpy(self, tensor: Tensor) -> Array:
        """`numpy`, of one of this framework's tensors."""

    @abstractmethod
    def _own_type_of(self, tensor: Tensor) -> TensorType | None:
        """The shape and dtype, or None for what is not one of this framework's tensors."""

    @abstractmethod
    def _own_span(self, tensor: Tensor) -> tuple[int, int] | None:
        """`span`, of one of this framework's tensors."""

    @abstractmethod
    def recipe(self, bound: Bound, inputs: Sequence[Tensor]) -> Recipe:
        """How to run this benchmark under the engine."""

    def function_to_compile(self, bound: Bound, inputs: Sequence[Tensor]) -> Function:
        """`bound.function`, under any settings that must hold while it is traced."""
        return bound.function

    def step(self, bound: Bound, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Step:
        """Make the benchmark ready on the engine, given example tensors."""
        recipe = self.recipe(bound, inputs)

        def arguments(inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> list[Tensor]:
            return [*recipe.state, *inputs, *(() if recipe.gradients else cotangents)]

        eager = not (self.compiles or recipe.wrap)
        function = self.function_to_compile(bound, inputs)
        function = recipe.wrap(function) if recipe.wrap else function
        compiled = self.engine.compile(function, arguments(inputs, cotangents))

        def bind(inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Call:
            given = arguments(inputs, cotangents)
            call = bound.eager(inputs) if eager else recipe.bind(compiled, *given)
            if recipe.gradients is None:
                return call
            sources = [*(inputs[index] for index in bound.wanted), *bound.weights]
            whole = partial(recipe.gradients, call, sources, list(cotangents))
            return Staged(partial(self._finished, whole)) if bound.backward_alone else whole

        return Step(bind, compiled, arguments(inputs, cotangents))

    def _finished(self, prepare: Callable[[], Call]) -> Call:
        call = prepare()
        self.wait(None)
        return call

    def script_parts(self, bound: Bound, inputs: Sequence[Tensor]) -> dict[str, object]:
        """The recipe and the engine's own functions, by their keys in a bug report's script."""
        recipe = self.recipe(bound, inputs)
        parts = vars(recipe) | {
            "set_up": [*recipe.set_up, *self.engine._switches()],
            # A script's function returns what `forward` does, which `Bound.function` flattens.
            "wrap": recipe.wrap or (self.compiles and only_tensors),
            "compile": self.compiles and self.engine._compiler(),
            "wait": self.wait,
        }
        return {k: part for k, part in parts.items() if part and part not in (partial, _no_wait)}

    def script_lines(self, bound: Bound, inputs: Sequence[Tensor]) -> list[Line]:
        """How `step` makes the call, in mode `fwd`."""
        return self._lines_from("forward", bound, inputs)

    def _lines_from(self, function: str, bound: Bound, inputs: Sequence[Tensor]) -> list[Line]:
        recipe, lines = self.recipe(bound, inputs), []
        if recipe.state:
            raise Unsupported("it draws from a random key, which a script does not pass")
        if recipe.wrap and not bound.layers:  # A script's layers need no holder.
            lines.append(Line("wrapped", recipe.wrap, [function]))
            function = "wrapped"
        if self.compiles:
            lines.append(key_line("compiled", self.engine._compiler(), function, "inputs"))
            function = "compiled"
        return [*lines, Line("call", recipe.bind, [function, "*inputs"])]

    def lowered(self, bound: Bound, inputs: Sequence[Tensor], step: Step) -> Lowered | None:
        """None in the native precision."""
        return None

    def layer_outputs(self, bound: Bound, inputs: Sequence[Tensor]) -> Mapping[str, Array]:
        """Some values of each layer's output, as the engine's precision gives them, in their order.

        It takes the place of `step`.
        """
        return {}

    def output_types(self, bound: Bound, inputs: Sequence[Tensor]) -> list[TensorType]:
        """The types of the outputs, found as cheaply as the framework allows."""
        return [t for y in flatten(bound.eager(inputs)()) if (t := self.type_of(y))]

    def constants_among(self, bound: Bound, inputs: Sequence[Tensor]) -> frozenset[int]:
        """The indices of the inputs that are weights, if the engine compiles those in."""
        return frozenset()

    def require_applicable(self, bound: Bound) -> None:
        """Raise `Unsupported` if the engine's precision or options do not suit this benchmark."""

    def open_onnx_file(self, file: OnnxFile) -> None:
        """Make it callable."""
        raise Unsupported(ONNX_ENGINES_ONLY)

    def layer(self, spec: LayerSpec, weights: Mapping[str, Array]) -> Callable[..., Tensor]:
        """The framework's own layer of that kind, holding these weights."""
        if spec.kind == "addons_instance_norm":
            raise Unsupported("tensorflow-addons runs on the TensorFlow engines only")
        raise Unsupported(f"{FRAMEWORKS[self.engine.framework].title} has no layer objects")

    def adopt(self, value: object, backward: bool) -> Sequence[Tensor] | None:
        """If `value` is a user's layer of this framework, ready it and return its weights.

        It is called again after a first eager call, for layers that make their weights then.
        """
        return None

    def host_buffer(self, size: int) -> object:
        """That many bytes, from where the engine's results on a CPU get theirs."""
        return bytearray(size)

    def threads(self) -> int:
        """The thread count in effect."""
        return self.setup.threads

    def cache_compiled_code(self, folder: str, filled: bool) -> None:
        """From now on, use no disk cache of compiled code but `folder`.

        `filled` says that another process has compiled this case there.
        """

    def trainable(self, weight: Tensor) -> bool:
        """Whether one of `adopt`'s weights gets a gradient in mode `both`."""
        return True

    def translate(self, error: Exception) -> Exception:
        """What to report for an error: `Unsupported` where it only means a missing kernel."""
        # A `__getattr__` on the benchmark could say this, but would slow every timed lookup down.
        if isinstance(error, AttributeError) and isinstance(error.obj, Ops) and error.name:
            own = [name for name in dir(error.obj) if not name.startswith("_")]
            return UsageError(no_such_op(error.name, own)).with_traceback(error.__traceback__)
        return error

    def _own_overwrite(self, tensor: Tensor) -> None:
        raise NotImplementedError

    def copy_into(self, tensor: Tensor, source: Tensor) -> None:
        """Give a mutable tensor the values of another like it, unknown to the framework."""
        raise NotImplementedError

    def refill(self, tensor: Tensor, values: Array, spec: TensorSpec) -> bool:
        """Write `values` into an input's memory, unknown to the framework. False if it cannot."""
        return False

    def under(self, engine: Engine) -> Self:
        """This framework as it is set up, with another engine."""
        other = copy.copy(self)
        other.engine = engine
        return other

    def eager(self) -> Self:
        """This framework, running op by op."""
        return self.under(eager_engine(self.engine))

    def as_reference(
        self, bound: Bound, dtype: str | None, weights: Sequence[Array], seed: int
    ) -> AbstractContextManager[object]:
        """Within this, calls draw by `seed`, `held_weights` hold `weights`, and layers compute in
        `dtype` if that is given and they can. Afterwards the layers are as they were.
        """
        return nullcontext()

    def restoring(self, values: Sequence[object], most: int) -> AbstractContextManager[object]:
        """Undoes writes to the tensors among `values` that have at most that many elements."""
        return nullcontext()

    def survey(self, bound: Bound, inputs: Sequence[Tensor]) -> Survey:
        """Watch a forward pass, within `as_reference`."""
        return Survey()

    def count(
        self, bound: Bound, forward: Call, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]
    ) -> Work | None:
        """The work of `forward`, which is `bound.eager(inputs)`. None if it cannot be seen."""
        return None

    def device_memory_peak(self, step: Step, spare: int = 0) -> int:
        """The most bytes that tensors have taken on the GPU, less `spare` that are not `step`'s."""
        return 0

    def reset_device_memory_peak(self) -> None:
        """Have the peak start again from what is held now."""

    def profile(self, run: Repeated, trace: Path, step: Step) -> Iterable[OpTime] | None:
        """Profile `run()`, which calls `step`, and write a Chrome trace.

        None means that the framework has no profiler.
        """
        return None

    def kernels(self, ops: Sequence[OpTime], logged: Sequence[Kernel], step: Step) -> list[Kernel]:
        """Those of one call, given its profile and what libraries have logged of it."""
        return [*map(kernel_of, ops), *logged]

    def logging_kernels(self) -> AbstractContextManager[object]:
        """Within this, libraries that have a switch for it print each kernel that they run."""
        return nullcontext()

    def operands(self, bound: Bound, inputs: Sequence[Tensor]) -> Operands:
        """Watch a forward pass, op by op."""
        return Operands()

    def computed(self, result: Any) -> Any:
        """The result of eager ops, once they have ended as an engine's own call would have."""
        return result
