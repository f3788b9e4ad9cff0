"""What a user writes to run a function `f` on another engine."""

from benchfw._plan.changes import Subject
from benchfw._protocol import EngineInfo

#: For an engine, those that compile more of its framework's code.
COMPILERS = {
    **dict.fromkeys(["pt", "pt-script"], ("pt-compile",)),
    **dict.fromkeys(["tf", "tf-async"], ("tf-graph", "tf-xla")),
    "tf-graph": ("tf-xla",),
}
COMPILING = {
    "pt-compile": "f = torch.compile(f)",
    "tf-graph": "f = tf.function(f)",
    "tf-xla": "f = tf.function(f, jit_compile=True)",
    "jax": "f = jax.jit(f)",
}
#: Each has kernels of its own. The other built-in engines run the same ones as one of these.
WORTH_TRYING = ("pt", "pt-compile", "tf-graph", "jax", "numpy", "onnxruntime", "openvino")
_TENSORS = {
    "torch": "torch.tensor({})",
    "tensorflow": "tf.constant({})",
    "jax": "jnp.asarray({})",
    "numpy": "{}",
}


def lines_for(engine: EngineInfo, subject: Subject) -> list[str]:
    """There are none where it is known that the engine cannot take the case as it is."""
    task, inputs = subject.task, subject.evidence.inputs
    is_forward_only = engine.runs_onnx or engine.framework == "numpy"
    if is_forward_only and (task.case.mode != "fwd" or not subject.on_cpu):
        return []
    is_foreign = engine.framework != subject.framework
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
    if is_foreign:
        array = "{}.numpy(force=True)" if subject.framework == "torch" else "np.asarray({})"
        code = _TENSORS[engine.framework].replace("{}", array)
        lines += [f"{x.name} = {code.replace('{}', x.name)}" for x in inputs]
        lines.append(f"# with f in {engine.framework}'s own ops")
    if engine.runs_onnx:
        return [*lines, *_on_runtime(engine.name, subject)]
    if engine.name in COMPILING:
        lines.append(COMPILING[engine.name])
    return lines or ["# call f as it is, and not compiled"]


def _on_runtime(name: str, subject: Subject) -> list[str]:
    """Weights stay out of the graph's inputs, so that they become its constants."""
    inputs, weights = subject.evidence.inputs, subject.evidence.operands.weights
    names = [x.name if x.name.isidentifier() else f"x{i}" for i, x in enumerate(inputs)]
    free = [i for i in range(len(inputs)) if i not in weights]
    arguments = ", ".join(names[i] if i in free else x.name for i, x in enumerate(inputs))
    fed, examples = [names[i] for i in free], "".join(f"{inputs[i].name}, " for i in free)
    arrays = ", ".join(f"{each!r}: {each}.numpy()" for each in fed)
    threads = subject.task.case.threads
    export = f"torch.onnx.export(Graph(), ({examples.strip()}), 'f.onnx', input_names={fed}"
    lines = [
        f"class Graph(torch.nn.Module): forward = lambda self, {', '.join(fed)}: f({arguments})",
        f"{export}, dynamo=True)",
    ]
    if name == "openvino":
        settings = {"INFERENCE_PRECISION_HINT": "f32"}
        settings |= {"INFERENCE_NUM_THREADS": str(threads)} if threads else {}
        lines.append(f"compiled = openvino.compile_model('f.onnx', 'CPU', {settings})")
        call = f"compiled({{{arrays}}}, share_inputs=True, share_outputs=True)"
    else:
        if threads:
            lines.append(
                f"(options := onnxruntime.SessionOptions()).intra_op_num_threads = {threads}"
            )
        lines.append(
            f"session = onnxruntime.InferenceSession('f.onnx'{', options' if threads else ''})"
        )
        call = f"session.run(None, {{{arrays}}})"
    return [*lines, f"f = lambda {', '.join(names)}: {call}"]
