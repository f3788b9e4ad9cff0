"""OpenVINO on a CPU, held to the precision that is asked for and on shared buffers."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import Any

from benchfw._core.dtypes import roundoff
from benchfw._core.errors import Unsupported
from benchfw._core.precisions import HALVES, INT8, LOSSY, QUANTISED
from benchfw._core.specs import Tensor
from benchfw.engines._onnx import converters, graphs
from benchfw.engines._onnx.base import Converter, Node, OnnxEngine
from benchfw.engines._profiles import shapes_text
from benchfw.engines._script_lines import Line, key_line

#: By OpenVINO's names.
_DTYPES = {"f64": "float64", "f32": "float32", "f16": "float16", "bf16": "bfloat16"}
_DTYPES |= {
    f"{name[0]}{bits}": f"{name}{bits}" for name in ("int", "uint") for bits in (8, 16, 32, 64)
}
_DTYPES |= {"boolean": "bool"}
#: These nodes hold or convert values, and compute none.
_PASSIVE = ("Input", "Output", "Const", "Convert", "Reorder")
_WARM_UP_CALLS = 2
_HINTS = {"float16": "f16", "bfloat16": "bf16"}
_OWN_FORMAT = ".xml"


class OpenVino(OnnxEngine):
    """Runs the exported graph in OpenVINO."""

    name = "openvino"
    packages = ("openvino",)
    _extra = "openvino"
    _precisions = LOSSY
    _boilerplate = (
        r"(Exception from|Check '.*' failed at) \S+:\d+:",
        r"FrontEnd API failed with \w+:",
        r"Model wasn't fully converted\.( Failed operations detailed log:)?",
        r"(?m:^-- )|with a message:|While validating .*:|Summary:",
        r"Conversion is failed for.*|To facilitate the conversion(?s:.*)",
    )

    @property
    def _floats(self) -> str:
        """The dtype that it is to compute in, where nothing is quantised."""
        return self._precision if self._precision in HALVES else self.dtype

    def _settings(self) -> dict[str, Any]:
        return {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": self.threads,
            "ENABLE_HYPER_THREADING": True,
            # Without these it computes in bfloat16, and quantises, where the CPU can.
            "EXECUTION_MODE_HINT": "ACCURACY",
            "INFERENCE_PRECISION_HINT": _HINTS.get(self._floats, "f32"),
        }

    def _compiled(self, path: str, **settings: Any) -> Any:
        return openvino_compiled(path, settings | self._settings())

    def load(self, path: str) -> Any:
        compiled = self._compiled(path)
        if not path.endswith(_OWN_FORMAT):
            _require_declared_ranks(compiled, path)
        self.threads = compiled.get_property("INFERENCE_NUM_THREADS")
        own = _DTYPES.get(compiled.get_property("INFERENCE_PRECISION_HINT").to_string(), "float32")
        if roundoff(own) > (roundoff(self._floats) or roundoff("float32")):
            raise Unsupported(f"it would compute in {own}, not {self._floats}")
        if "f32" in _precisions_used(compiled) and roundoff(self.dtype) > roundoff("float32"):
            self.notes.append("OpenVINO computes some of its nodes in float32")
        return compiled

    def bind(self, loaded: Any, inputs: Mapping[str, Tensor]) -> Callable[[], Sequence[Any]]:
        return openvino_bound(loaded, loaded.create_infer_request(), inputs)

    def _quantiser(self) -> Sequence[str]:
        return ["nncf"] if self._precision in QUANTISED else []

    def _converter(self, native: Callable[[], str]) -> Converter | None:
        if self._precision not in QUANTISED:
            return None
        if self._precision != INT8:
            return Converter(converters.nncf_int8_weights, _OWN_FORMAT)
        kind = None if graphs.product_weights(native()).are_convolutional else "transformer"
        return Converter(partial(converters.nncf_int8, kind=kind), _OWN_FORMAT, calibrates=True)

    def _lowered_share(self, native: str, path: str, loaded: Any) -> tuple[float, str]:
        import openvino

        used = _precisions_used(loaded)
        if self._precision in HALVES:
            why = f"OpenVINO has no {self._precision} kernels for it on this CPU"
            return float(_HINTS[self._precision] in used), why
        why, weights = "NNCF quantises only products", sum(graphs.product_weights(native))
        if not weights:
            return float(self._precision == INT8 and not used.isdisjoint(["i8", "u8"])), why
        ops = openvino.Core().read_model(path).get_ops()
        constants = (op for op in ops if op.get_type_name() == "Constant")
        small = (op for op in constants if op.get_element_type().to_string() in ("i8", "u8"))
        return min(sum(math.prod(op.shape) for op in small) / weights, 1), why

    def _values_of(
        self, path: str, names: Collection[str], inputs: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        import openvino

        model = openvino.Core().read_model(path)
        ports = (port for op in model.get_ordered_ops() for port in op.outputs())
        made = [name for port in ports for name in port.get_names() if name in names]
        model.add_outputs(made)
        compiled = openvino_compiled(model, self._settings())
        found = compiled(
            {n: x for n, x in inputs.items() if any(n in p.get_names() for p in compiled.inputs)}
        )
        return {name: found[name] for name in made}

    def _lines(self, path: str) -> list[Line]:
        return [
            key_line("compiled", partial(openvino_compiled, settings=self._settings()), path),
            Line("call", openvino_bound, ["compiled", "compiled.create_infer_request()", "named"]),
        ]

    def optimised_graph(self, path: str) -> str:
        lines = []
        for op in self._compiled(path).get_runtime_model().get_ordered_ops():
            if (facts := _facts(op))["layerType"] != "Const":
                call = f"{facts['layerType']}({shapes_text(_shapes(op))})"
                lines.append(f"{op.friendly_name} = {call}  # {facts['primitiveType']}")
        return "\n".join(lines)

    def profile(self, path: str, inputs: Mapping[str, Tensor], calls: int) -> list[Node]:
        compiled = self._compiled(path, PERF_COUNT=True)
        request = compiled.create_infer_request()
        call, count = openvino_bound(compiled, request, inputs), int(_is_dynamic(compiled))

        def totals(more: int) -> dict[str, float]:
            """Make `more` calls, and return each node's seconds in all calls so far.

            OpenVINO's counters are means over those. The key "" has the time of the new calls.
            """
            nonlocal count
            count, start = count + more, perf_counter()
            for _ in range(more):
                call()
            found = {"": perf_counter() - start}
            executed = (each for each in request.profiling_info if each.status.name == "EXECUTED")
            return found | {x.node_name: x.real_time.total_seconds() * count for x in executed}

        before, after = totals(_WARM_UP_CALLS), totals(calls)
        nodes = []
        for op in compiled.get_runtime_model().get_ordered_ops():
            name, facts = op.friendly_name, _facts(op)
            if facts["layerType"] not in ("Input", "Output", "Const"):
                us = max(after.get(name, 0) - before.get(name, 0), 0) / calls * 1e6
                nodes.append(
                    Node(name, facts["layerType"], facts["primitiveType"], _shapes(op), us)
                )
        between = after[""] / calls * 1e6 - sum(node.us for node in nodes)
        return [*nodes, Node("", "", "", (), max(between, 0))]


def openvino_compiled(model: Any, settings: Mapping[str, Any]) -> Any:
    import openvino

    return openvino.Core().compile_model(model, "CPU", settings)


def _precisions_used(compiled: Any) -> set[str]:
    facts = map(_facts, compiled.get_runtime_model().get_ordered_ops())
    return {each["runtimePrecision"] for each in facts if each["layerType"] not in _PASSIVE}


def _require_declared_ranks(compiled: Any, path: str) -> None:
    """Refuse a graph that OpenVINO silently misreads, such as `keepdims=0` of `ReduceL2`."""
    for port, y in zip(compiled.outputs, graphs.read(path).graph.output, strict=True):
        rank, declared = port.get_partial_shape().rank, len(y.type.tensor_type.shape.dim)
        if declared and rank.is_static and rank.get_length() != declared:
            raise Unsupported(
                f"it misreads the graph, and gives {y.name} {rank} dimensions instead of {declared}"
            )


def _facts(op: Any) -> dict[str, str]:
    return {
        key: op.get_rt_info()[key].astype(str)
        for key in ("layerType", "primitiveType", "runtimePrecision")
    }


def _shapes(op: Any) -> list[list[int | str]]:
    shapes = (port.get_partial_shape() for port in op.inputs())
    return [[n.get_length() if n.is_static else "?" for n in shape] for shape in shapes]


def _is_dynamic(compiled: Any) -> bool:
    return any(port.get_partial_shape().is_dynamic for port in compiled.outputs)


def _shared(x: Tensor, port: Any) -> Any:
    """An OpenVINO tensor over the memory of `x`."""
    import openvino

    from benchfw.engines._torch.tensors import bytes_of

    if not x.numel():
        return openvino.Tensor(port.get_element_type(), list(x.shape))
    return openvino.Tensor(bytes_of(x), openvino.Shape(list(x.shape)), port.get_element_type())


def openvino_bound(
    compiled: Any, request: Any, inputs: Mapping[str, Tensor]
) -> Callable[[], list[Tensor]]:
    import torch

    for port in compiled.inputs:
        name = next(name for name in inputs if name in port.get_names())
        request.set_tensor(port, _shared(inputs[name], port))
    infer, outputs = request.infer, []
    if _is_dynamic(compiled):
        infer(share_outputs=True)
    for index, port in enumerate(compiled.outputs):
        dtype = getattr(torch, _DTYPES[port.get_element_type().to_string()])
        outputs.append(torch.empty(list(request.get_output_tensor(index).shape), dtype=dtype))
        request.set_output_tensor(index, _shared(outputs[-1], port))

    def call(alive: object = inputs) -> list[Tensor]:  # The request has only addresses.
        infer(share_outputs=True)
        return outputs

    return call
