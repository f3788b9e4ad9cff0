"""ONNX Runtime, with its inputs and outputs bound to fixed buffers."""

import json
import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from benchfw._core import machine
from benchfw._core.errors import Unsupported
from benchfw._core.precisions import INT8, NATIVE, QUANTISED
from benchfw._core.scratch import scratch_folder
from benchfw._core.specs import Tensor
from benchfw.engines._engine import GPU_OPTIONS
from benchfw.engines._onnx import converters, graphs
from benchfw.engines._onnx.base import Converter, Node, OnnxEngine
from benchfw.engines._profiles import own_times
from benchfw.engines._script_lines import Line, key_line

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_WEIGHTS_FILE = "session.optimized_model_external_initializers_file_name"
_WARM_UP_CALLS = 2


class OnnxRuntime(OnnxEngine):
    """Runs the exported graph in ONNX Runtime."""

    name = "onnxruntime"
    packages = ("onnxruntime",)
    option_values: ClassVar[Mapping[str, Sequence[str]]] = GPU_OPTIONS
    _extra = "onnx"
    _precisions = ("float16", *QUANTISED)
    _boilerplate = (
        r"\[ONNXRuntimeError\] : \d+ : \w+ :",
        r"Load model from .* failed:",
        r"\S+\.(cc|h):\d+ .*\)( const| \[with .*\])?(?= [A-Z])",  # A place in its source.
    )

    def runs_on(self, device: str) -> bool:
        import onnxruntime

        return device == "cpu" or _CUDA in onnxruntime.get_available_providers()

    def _options(self, **settings: Any) -> Any:
        options = ort_options(self.threads)
        # Where the optimised graph is saved, its weights may not fit in the same file.
        options.add_session_config_entry(_WEIGHTS_FILE, "weights")
        for name, value in settings.items():
            setattr(options, name, value)
        return options

    def _session(self, path: str, **settings: Any) -> Any:
        from onnxruntime import InferenceSession

        options = self._options(**settings)
        if self.device == "cpu":
            return ort_session(path, options)
        index, tf32 = self.device.partition(":")[2], int(self.options["tf32"] == "on")
        providers = [(_CUDA, {"device_id": index, "use_tf32": tf32})]
        strict = self._options(**settings)
        strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        try:
            session = InferenceSession(path, strict, providers, enable_fallback=0)
        except Exception:  # With any other cause, this fails too.
            session = InferenceSession(path, options, providers, enable_fallback=0)
            self.notes.append("ONNX Runtime runs some of its nodes on the CPU; see --profile")
        if _CUDA not in session.get_providers():
            raise Unsupported(f"its {_CUDA} did not start; --verbose shows why")
        session.disable_fallback()
        return session

    def load(self, path: str) -> Any:
        if "float16" not in (self.dtype, self._precision):
            return self._session(path)
        with scratch_folder() as folder:
            optimised = os.path.join(folder, "optimised.onnx")
            session = self._session(path, optimized_model_filepath=optimised)
            nodes = graphs.read(optimised).graph.node
        self._casts = any(node.name.startswith("InsertedPrecisionFreeCast") for node in nodes)
        if self._casts and self.dtype == "float16":
            self.notes.append("ONNX Runtime computes some of its nodes in float32, with casts")
        return session

    def bind(self, loaded: Any, inputs: Mapping[str, Tensor]) -> Callable[[], Sequence[Any]]:
        return ort_bound(loaded, inputs, self.device)

    def _converter(self, native: Callable[[], str]) -> Converter | None:
        if self._precision == NATIVE:
            return None
        if self._precision == "float16":
            return Converter(converters.ort_float16)
        if self._precision != INT8:
            return Converter(converters.ort_int8_weights)
        # Without VNNI, an x86 CPU adds pairs of products in 16 bits, which 8-bit weights overflow.
        saturates = bool(machine.cpu_has("avx2") and not machine.cpu_has("avx512_vnni", "avx_vnni"))
        # Its manual advises static ranges for convolutions, and dynamic ones for other models.
        if graphs.product_weights(native()).are_convolutional:
            static = partial(converters.ort_int8_static, reduce_range=saturates)
            return Converter(static, calibrates=True)
        return Converter(partial(converters.ort_int8_dynamic, reduce_range=saturates))

    def _lowered_share(self, native: str, path: str, loaded: Any) -> tuple[float, str]:
        if self._precision == "float16":
            is_emulated = self._casts and self.device == "cpu"
            return float(not is_emulated), "ONNX Runtime has no float16 kernels for it on this CPU"
        before, after = (sum(graphs.product_weights(each)) for each in (native, path))
        kinds = "linear layers and convolutions" if self._precision == INT8 else "linear layers"
        return 1 - after / before if before else 0, f"ONNX Runtime quantises only {kinds}"

    def _values_of(
        self, path: str, names: Collection[str], inputs: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        import onnx

        model = onnx.load(path, format="protobuf")
        graph = model.graph
        made = [name for node in graph.node for name in node.output if name in names]
        known = {y.name for y in graph.output}
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in made if name not in known)
        with scratch_folder() as folder:
            onnx.save(model, path := os.path.join(folder, "all.onnx"), save_as_external_data=True)
            session = self._session(path)
            taken = {each.name: inputs[each.name] for each in session.get_inputs()}
            return dict(zip(made, session.run(made, taken), strict=True)) if made else {}

    def _lines(self, path: str) -> list[Line]:
        if self.device != "cpu":
            raise Unsupported("scripts are written for the CPU only")
        return [
            key_line("options", partial(ort_options, threads=self.threads)),
            key_line("session", ort_session, path, "options"),
            Line("call", ort_bound, ["session", "named", "'cpu'"]),
        ]

    def optimised_graph(self, path: str) -> str:
        with scratch_folder() as folder:
            optimised = os.path.join(folder, "optimised.onnx")
            self._session(path, optimized_model_filepath=optimised)
            return graphs.text(optimised)

    def profile(self, path: str, inputs: Mapping[str, Tensor], calls: int) -> list[Node]:
        with scratch_folder() as folder:
            prefix, optimised = (os.path.join(folder, n) for n in ("profile", "optimised.onnx"))
            session = self._session(
                path,
                enable_profiling=True,
                profile_file_prefix=prefix,
                optimized_model_filepath=optimised,
            )
            weights = graphs.weights_of_nodes(optimised)
            call = self.bind(session, inputs)
            for _ in range(_WARM_UP_CALLS + calls):
                call()
            events = json.loads(Path(session.end_profiling()).read_bytes())
        start = [event["ts"] for event in events if event["name"] == "model_run"][-calls]
        kept = ("model_run", "_kernel_time")
        events = [e for e in events if e["ts"] >= start and e["name"].endswith(kept)]
        us: Counter[str] = Counter()
        for each in own_times(events, lambda _: ""):
            us[each.name] += round(each.us)
        distinct = {event["name"]: event for event in events}
        return [_node(event, us[name] / calls, weights) for name, event in distinct.items()]


def ort_options(threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return options


def ort_session(path: str, options: Any) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(path, options, [_CPU])


def ort_bound(
    session: Any, inputs: Mapping[str, Tensor], device: str
) -> Callable[[], list[Tensor]]:
    import torch

    from benchfw.engines._torch.checking import dtype_of

    binding, (kind, _, index) = session.io_binding(), device.partition(":")

    def attach(bind: Callable[..., None], name: str, x: Tensor) -> None:
        bind(name, kind, int(index or 0), graphs.code_of(dtype_of(x)), list(x.shape), x.data_ptr())

    for each in session.get_inputs():
        attach(binding.bind_input, each.name, inputs[each.name])
    if kind != "cpu":  # It has a stream of its own.
        torch.cuda.synchronize(device)
    declared, run = session.get_outputs(), session.run_with_iobinding
    shapes = [each.shape for each in declared]
    # A shape that is not known at all is empty, as a scalar's is.
    if not all(shape and all(type(n) is int for n in shape) for shape in shapes):
        for each in declared:
            binding.bind_output(each.name, kind, int(index or 0))
        run(binding)
        shapes = [y.shape() for y in binding.get_outputs()]
        binding.clear_binding_outputs()
    outputs = []
    for each, shape in zip(declared, shapes, strict=True):
        dtype = getattr(torch, graphs.dtype_named(each.type))
        outputs.append(torch.empty(shape, dtype=dtype, device=device))
        attach(binding.bind_output, each.name, outputs[-1])

    def call(alive: object = inputs) -> list[Tensor]:  # The binding has only addresses.
        run(binding)
        return outputs

    return call


def _node(event: Mapping[str, Any], us: float, weights: Mapping[str, graphs.Shapes]) -> Node:
    details, name = event["args"], event["name"].removesuffix("_kernel_time")
    shapes = [shape for each in details.get("input_type_shape", ()) for shape in each.values()]
    # A profile leaves out the weights that were packed ahead.
    for place, shape in weights.get(name, {}).items():
        if shapes[place : place + 1] != [shape]:
            shapes.insert(place, shape)
    kernel = details.get("provider", "").removesuffix("ExecutionProvider")
    return Node(name, details.get("op_name", ""), kernel, shapes, us)
