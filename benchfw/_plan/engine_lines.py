"""What a user writes to run a function `f` on another engine."""

from collections.abc import Iterator, Mapping

from benchfw._plan.changes import Subject
from benchfw._protocol import EngineInfo

#: For an engine, those that compile more of its framework's code.
COMPILERS = {
    **dict.fromkeys(["pt", "pt-script"], ("pt-compile",)),
    **dict.fromkeys(["tf", "tf-async"], ("tf-graph", "tf-xla")),
    "tf-graph": ("tf-xla",),
}
COMPILING = {
    "pt-compile": "f = torch.compile(f, fullgraph=True)",
    "tf-graph": "f = tf.function(f)",
    "tf-xla": "f = tf.function(f, jit_compile=True)",
    "jax": "f = jax.jit(f)",
}
#: The engines that have kernels of their own. Any other built-in engine runs the same kernels as
#: one of these.
WORTH_TRYING = ("pt", "pt-compile", "tf-graph", "jax", "numpy", "onnxruntime", "openvino")
_TENSORS = {
    "torch": "torch.tensor({})",
    "tensorflow": "tf.constant({})",
    "jax": "jnp.asarray({})",
    "numpy": "{}",
}


def lines_for(engine: EngineInfo, subject: Subject) -> list[str]:
    """The lines that run the case on `engine`. Empty if it is known not to take the case."""
    task, inputs = subject.task, subject.evidence.inputs
    is_forward_only = engine.runs_onnx or engine.framework == "numpy"
    if is_forward_only and (task.case.mode != "fwd" or not subject.on_cpu):
        return []
    is_foreign = engine.framework != subject.framework
    if is_foreign and not subject.on_cpu:  # Its lines would have to place the tensors.
        return []
    if is_foreign and engine.framework == "tensorflow" and subject.evidence.calls_methods:
        return []
    # On the way, a view would be made contiguous off the clock, and NumPy has no bfloat16.
    has_views = not all(x.is_contiguous for x in inputs)
    lacks_dtype = any(x.dtype == "bfloat16" for x in inputs)
    if (has_views or lacks_dtype) and (engine.runs_onnx or is_foreign):
        return []
    if engine.source or task.benchmark.is_onnx_file:
        return [f"# as --engine={engine.name} runs it"]
    lines = []
    if is_foreign and engine.framework == "jax" and any("64" in x.dtype for x in inputs):
        lines.append('jax.config.update("jax_enable_x64", True)')
    if is_foreign:
        array = "{}.numpy(force=True)" if subject.framework == "torch" else "np.asarray({})"
        code = _TENSORS[engine.framework].replace("{}", array)
        lines += [f"{x.name} = {code.replace('{}', x.name)}" for x in inputs]
        what = "f" if task.case.mode == "fwd" else "f and its gradients"
        lines.append(f"# with {what} in {engine.framework}'s own ops")
    if engine.runs_onnx:
        return [*lines, *_on_runtime(engine.name, subject)]
    if engine.name in COMPILING:
        lines.append(COMPILING[engine.name])
    return lines or ["# call f as it is, and not compiled"]


def _on_runtime(name: str, subject: Subject) -> list[str]:
    """As the engine does: weights become the graph's constants, and buffers are bound once."""
    inputs, weights = subject.evidence.inputs, subject.evidence.operands.weights
    names = [x.name if x.name.isidentifier() else f"x{i}" for i, x in enumerate(inputs)]
    arguments = ", ".join(x.name if i in weights else names[i] for i, x in enumerate(inputs))
    fed = {names[i]: x.name for i, x in enumerate(inputs) if i not in weights}
    examples = ", ".join(fed.values()) + ("," if len(fed) == 1 else "")
    bind = _on_openvino if name == "openvino" else _on_onnxruntime
    return [
        f"class Graph(torch.nn.Module): forward = lambda self, {', '.join(fed)}: f({arguments})",
        f"torch.onnx.export(Graph(), ({examples}), 'f.onnx', input_names={[*fed]}, dynamo=True)",
        *bind(fed, subject.task.case.threads),
    ]


def _on_openvino(fed: Mapping[str, str], threads: int | None) -> Iterator[str]:
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    settings |= {"INFERENCE_NUM_THREADS": str(threads)} if threads else {}
    yield f"request = openvino.compile_model('f.onnx', 'CPU', {settings}).create_infer_request()"
    for name, x in fed.items():
        yield f"request.set_tensor({name!r}, openvino.Tensor({x}.numpy(), shared_memory=True))"
    yield "f = lambda *_: request.infer(share_outputs=True)  # it reads the inputs in place"


def _on_onnxruntime(fed: Mapping[str, str], threads: int | None) -> Iterator[str]:
    if threads:
        yield f"(options := onnxruntime.SessionOptions()).intra_op_num_threads = {threads}"
    options = ", options" if threads else ""
    yield f"io = (session := onnxruntime.InferenceSession('f.onnx'{options})).io_binding()"
    yield from (f"io.bind_cpu_input({name!r}, {x}.numpy())" for name, x in fed.items())
    yield "for port in session.get_outputs(): io.bind_output(port.name)"
    yield "f = lambda *_: session.run_with_iobinding(io)  # the results are io.get_outputs()"
