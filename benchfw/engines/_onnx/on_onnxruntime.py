"""ONNX Runtime, with its inputs and outputs bound to fixed buffers."""

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from benchfw._core.errors import Unsupported
from benchfw._core.scratch import scratch_folder
from benchfw._core.specs import Tensor
from benchfw.engines._engine import GPU_OPTIONS
from benchfw.engines._onnx import graphs
from benchfw.engines._onnx.base import Node, OnnxEngine
from benchfw.engines._profiles import own_times

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_WEIGHTS_FILE = "session.optimized_model_external_initializers_file_name"
_WARM_UP_CALLS = 2


class OnnxRuntime(OnnxEngine):
    """Runs the exported graph in ONNX Runtime."""

    name = "onnxruntime"
    packages = ("onnxruntime",)
    option_values: ClassVar[Mapping[str, Sequence[str]]] = GPU_OPTIONS
    _extra = "onnx"
    _boilerplate = (
        r"\[ONNXRuntimeError\] : \d+ : \w+ :",
        r"Load model from .* failed:",
        r"\S+\.(cc|h):\d+ .*\)( const| \[with .*\])?(?= [A-Z])",  # A place in its source.
    )

    def runs_on(self, device: str) -> bool:
        import onnxruntime

        return device == "cpu" or _CUDA in onnxruntime.get_available_providers()

    def _options(self, **settings: Any) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        # Where the optimised graph is saved, its weights may not fit in the same file.
        options.add_session_config_entry(_WEIGHTS_FILE, "weights")
        for name, value in settings.items():
            setattr(options, name, value)
        return options

    def _session(self, path: str, **settings: Any) -> Any:
        from onnxruntime import InferenceSession

        options = self._options(**settings)
        if self.device == "cpu":
            return InferenceSession(path, options, [_CPU])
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
        if self.dtype != "float16":
            return self._session(path)
        with scratch_folder() as folder:
            optimised = os.path.join(folder, "optimised.onnx")
            session = self._session(path, optimized_model_filepath=optimised)
            nodes = graphs.read(optimised).graph.node
        if any(node.name.startswith("InsertedPrecisionFreeCast") for node in nodes):
            self.notes.append("ONNX Runtime computes some of its nodes in float32, with casts")
        return session

    def bind(self, loaded: Any, inputs: Mapping[str, Tensor]) -> Callable[[], Sequence[Any]]:
        import torch

        from benchfw.engines._torch.checking import dtype_of

        binding, (kind, _, index) = loaded.io_binding(), self.device.partition(":")

        def attach(bind: Callable[..., None], name: str, x: Tensor) -> None:
            code = graphs.code_of(dtype_of(x))
            bind(name, kind, int(index or 0), code, list(x.shape), x.data_ptr())

        for each in loaded.get_inputs():
            attach(binding.bind_input, each.name, inputs[each.name])
        if kind != "cpu":  # It has a stream of its own.
            torch.cuda.synchronize(self.device)
        declared, run = loaded.get_outputs(), loaded.run_with_iobinding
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
            outputs.append(torch.empty(shape, dtype=dtype, device=self.device))
            attach(binding.bind_output, each.name, outputs[-1])

        def call(alive: object = inputs) -> Sequence[Tensor]:  # The binding has only addresses.
            run(binding)
            return outputs

        return call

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


def _node(event: Mapping[str, Any], us: float, weights: Mapping[str, graphs.Shapes]) -> Node:
    details, name = event["args"], event["name"].removesuffix("_kernel_time")
    shapes = [shape for each in details.get("input_type_shape", ()) for shape in each.values()]
    # A profile leaves out the weights that were packed ahead.
    for place, shape in weights.get(name, {}).items():
        if shapes[place : place + 1] != [shape]:
            shapes.insert(place, shape)
    kernel = details.get("provider", "").removesuffix("ExecutionProvider")
    return Node(name, details.get("op_name", ""), kernel, shapes, us)
