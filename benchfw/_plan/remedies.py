"""The remedies of `--why`. Each says when it applies, what it changes, and how one writes that.

In their code, `{}` is a tensor, `f` the case as a function of its inputs, and `model` its layers.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from benchfw._core import machine
from benchfw._core.dtypes import FLOATS
from benchfw._core.precisions import HALVES, USUAL_MIN_SNR
from benchfw._core.specs import TensorType
from benchfw._plan import engine_lines
from benchfw._plan.candidates import ARITHMETIC, can_run
from benchfw._plan.changes import Change, Remedy, Subject
from benchfw._plan.grouping import is_installed
from benchfw._protocol import Conversions, Rewrite

Changes = Callable[[Subject], Iterable[Change]]
REMEDIES: list[Remedy] = []

_CASTS = {
    "torch": "{}.to(torch.DTYPE)",
    "tensorflow": "tf.cast({}, tf.DTYPE)",
    "jax": "{}.astype(jnp.DTYPE)",
    "numpy": "{}.astype(np.DTYPE)",
}
_PADS = {"tensorflow": "tf.pad", "jax": "jnp.pad", "numpy": "np.pad"}
_THREADS = {
    "torch": "torch.set_num_threads(COUNT)",
    "tensorflow": "tf.config.threading.set_intra_op_parallelism_threads(COUNT)  # before any op",
    "jax": "os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:COUNT])  # before any op",
    "numpy": "export OMP_NUM_THREADS=COUNT OPENBLAS_NUM_THREADS=COUNT  # in the shell",
}
_CHANNELS_LAST = {4: "torch.channels_last", 5: "torch.channels_last_3d"}
_VIEWS = re.compile(r"\.(?:t\(\)|m?T\b|(?:transpose|permute|swapaxes|movedim)\([^()]*\))")
#: Of several inputs, this many of the largest are each tried in another layout.
_LARGEST = 2
#: The elements that fill the widest vector register, and a cache line, in float32.
_VECTOR = 16
#: Rows that lie a multiple of this apart fall into the same few sets of a cache.
_ALIASING_BYTES = 2048
#: A deep model in bfloat16 keeps about 20 dB.
_WIDER_SNR = 10.0


def remedy(name: str, needs_pass: bool = False) -> Callable[[Changes], Changes]:
    def declare(changes: Changes) -> Changes:
        REMEDIES.append(Remedy(name, changes, needs_pass))
        return changes

    return declare


def _where(
    tensors: Sequence[TensorType], code: str, test: Callable[[TensorType], bool]
) -> Conversions:
    return tuple((index, code) for index, each in enumerate(tensors) if test(each))


def _has_strides(subject: Subject) -> bool:
    """Whether another layout is possible, and could matter."""
    is_overhead = "overhead" in subject.record.flags
    return subject.can_convert and subject.framework in ("torch", "numpy") and not is_overhead


def _large_matrices(subject: Subject) -> list[int]:
    """The indices of contiguous inputs, the largest first."""
    inputs = subject.evidence.inputs
    ranks = (2, 3) if subject.framework == "torch" else (2,)
    found = [i for i, x in enumerate(inputs) if x.is_contiguous and len(x.shape) in ranks]
    found = [index for index in found if min(inputs[index].shape[-2:]) > 1]
    return sorted(found, key=lambda index: -inputs[index].nbytes)[:_LARGEST]


@remedy("layout")
def contiguous(subject: Subject) -> Iterator[Change]:
    if not _has_strides(subject):
        return
    evidence = subject.evidence
    code = "{}.contiguous()" if subject.framework == "torch" else "np.ascontiguousarray({})"
    if views := tuple((i, code) for i, x in enumerate(evidence.inputs) if not x.is_contiguous):
        yield Change("contiguous inputs", rewrite=Rewrite(views), suits_pass=False)
    elif evidence.operands.with_two_layouts and _VIEWS.search(evidence.expression or ""):
        text = _VIEWS.sub(r"\g<0>.contiguous()", evidence.expression or "")
        yield Change("operands of one layout", rewrite=Rewrite(expression=text), suits_pass=False)


@remedy("layout")
def channels_last(subject: Subject) -> Iterator[Change]:
    if not (_has_strides(subject) and subject.framework == "torch"):
        return
    inputs, weights = subject.evidence.inputs, subject.evidence.layer_weights
    for rank, layout in _CHANNELS_LAST.items():
        code = f"{{}}.contiguous(memory_format={layout})"
        own = tuple(
            (i, code) for i, x in enumerate(inputs) if len(x.shape) == rank and x.is_contiguous
        )
        # In a channels-last network, so is the gradient that arrives.
        seeds = tuple((i, code) for i, y in enumerate(subject.cotangents) if len(y.shape) == rank)
        has_filters = any(len(weight.shape) == rank for weight in weights)
        layers = (f"{{}}.to(memory_format={layout})",) if has_filters else ()
        if own or layers:
            yield Change(
                "channels-last",
                rewrite=Rewrite(own, cotangents=seeds if own else (), layers=layers),
            )


@remedy("layout")
def transposed(subject: Subject) -> Iterator[Change]:
    code = "{}.mT.contiguous().mT" if subject.framework == "torch" else "np.asfortranarray({})"
    for index in _large_matrices(subject) if _has_strides(subject) else ():
        words = f"{subject.evidence.inputs[index].name} stored transposed"
        yield Change(words, rewrite=Rewrite(((index, code),)), suits_pass=False)


@remedy("dtype")
def other_dtype(subject: Subject) -> Iterator[Change]:
    evidence = subject.evidence
    floats = {x.dtype for x in (*evidence.inputs, *evidence.layer_weights) if x.dtype in FLOATS}
    has_bfloat16 = not subject.on_cpu or machine.cpu_has(*ARITHMETIC["bfloat16"])
    if "float64" in floats or (subject.on_cpu and floats & {*HALVES}):
        dtype = "float32"
    elif floats == {"float32"} and has_bfloat16 and subject.framework != "numpy":
        dtype = "bfloat16"
    else:
        return
    is_lossy, cast = dtype == "bfloat16" or "float64" in floats, _CASTS[subject.framework]
    to = cast.replace("DTYPE", dtype)
    # Beside a wider dtype's results, the error is the case's own.
    change = Change(dtype, is_lossy=is_lossy, least_snr=USUAL_MIN_SNR if is_lossy else _WIDER_SNR)
    inputs = _where(evidence.inputs, to, lambda x: x.dtype in floats - {dtype})
    if evidence.has_layers and subject.framework == "torch":
        names = (evidence.inputs[index].name for index, _ in inputs)
        lines = [to.replace("{}", "model"), *(f"{n} = {to.replace('{}', n)}" for n in names)]
        yield replace(change, axes={"dtype": dtype}, first=lines)
    elif subject.can_convert and not evidence.has_layers:
        outputs = tuple(
            (index, cast.replace("DTYPE", y.dtype))
            for index, y in enumerate(evidence.outputs)
            if y.dtype in floats - {dtype}
        )
        seeds = _where(subject.cotangents, to, lambda y: y.dtype in floats - {dtype})
        yield replace(change, rewrite=Rewrite(inputs, outputs, seeds))


@remedy("threads")
def thread_count(subject: Subject) -> Iterator[Change]:
    cores, code = machine.physical_cores(), _THREADS[subject.framework]
    counts = {1, max(cores // 2, 1), cores} - {subject.record.threads}
    for count in sorted(counts - {1} if subject.is_long and cores > 1 else counts):
        line = code.replace("COUNT", str(count))
        if subject.task.engine.runs_onnx:
            line = f"# {subject.task.case.engine}'s own setting for threads: {count}"
        if subject.on_cpu:
            words = f"{count} threads" if count > 1 else f"{count} thread"
            yield Change(words, {"threads": count}, first=[line])


@remedy("denormals", needs_pass=True)
def flushed(subject: Subject) -> Iterator[Change]:
    """Flush denormals, even if none were seen: they may arise inside a kernel.

    TensorFlow and XLA flush them anyway.
    """
    evidence = subject.evidence
    are_seen = evidence.operands.with_denormals or "denormals" in subject.record.flags
    has_floats = any(x.dtype in FLOATS for x in (*evidence.inputs, *evidence.outputs))
    if not are_seen and (subject.is_long or not has_floats):
        return
    if subject.framework == "torch" and subject.on_cpu and not subject.task.engine.runs_onnx:
        rewrite = Rewrite(
            switch=("torch.set_flush_denormal(True)", "torch.set_flush_denormal(False)")
        )
    elif subject.framework == "numpy" and subject.can_convert and are_seen:
        code = "np.where(abs({}) < np.finfo({}.dtype).smallest_normal, 0, {})"
        rewrite = Rewrite(_where(evidence.inputs, code, lambda x: x.dtype in FLOATS))
    else:
        return
    # Results that are all denormal, and become zero, are at 0 dB.
    yield Change("flushing denormals", rewrite=rewrite, is_lossy=True, least_snr=-1)


def _padded(subject: Subject, margins: Sequence[int]) -> str:
    """Code that pads a tensor with that many zeros at the end of each dimension."""
    if subject.framework != "torch":
        return f"{_PADS[subject.framework]}({{}}, {[[0, margin] for margin in margins]})"
    first = next(dim for dim, margin in enumerate(margins) if margin)
    return f"F.pad({{}}, {tuple(n for margin in margins[first:][::-1] for n in (0, margin))})"


@remedy("padding")
def whole_vectors(subject: Subject) -> Iterator[Change]:
    """Pad extents to whole vectors. Zeros change no product; the check refuses any other change."""
    evidence, is_product = subject.evidence, bool(subject.record.workload.flops)
    if not (is_product and subject.can_convert) or evidence.has_layers:
        return
    # The last two extents of a picture are not what a kernel vectorises.
    extents = (n for x in evidence.inputs if x.dtype in FLOATS for n in _channels(x))
    awkward = sorted({n for n in extents if n > _VECTOR and n % (_VECTOR // 2)})
    if not awkward or subject.task.case.mode != "fwd":
        return

    def margins(x: TensorType) -> list[int]:
        return [-n % _VECTOR if n in awkward else 0 for n in x.shape]

    def cut(y: TensorType) -> str:
        return f"{{}}[{', '.join(f':-{n}' if n else ':' for n in margins(y))}]"

    inputs = enumerate(map(margins, evidence.inputs))
    rewrite = Rewrite(
        tuple((index, _padded(subject, own)) for index, own in inputs if any(own)),
        tuple((index, cut(y)) for index, y in enumerate(evidence.outputs) if any(margins(y))),
    )
    words = " and ".join(f"{n} to {n + -n % _VECTOR}" for n in awkward)
    yield Change(f"padding {words}", rewrite=rewrite, suits_pass=False)


def _channels(x: TensorType) -> Sequence[int]:
    is_picture = len(x.shape) == 4 and x.shape[-1] == x.shape[-2]
    return x.shape[:2] if is_picture else x.shape


@remedy("padding")
def longer_rows(subject: Subject) -> Iterator[Change]:
    inputs = subject.evidence.inputs

    def longer(x: TensorType) -> str:
        return f"{_padded(subject, [0] * (len(x.shape) - 1) + [_VECTOR])}[..., :-{_VECTOR}]"

    aliasing = tuple(
        (index, longer(inputs[index]))
        for index in sorted(_large_matrices(subject))
        if inputs[index].shape[-1] * inputs[index].element_size() % _ALIASING_BYTES == 0
    )
    if aliasing and _has_strides(subject) and subject.on_cpu:
        yield Change("a gap after each row", rewrite=Rewrite(aliasing), suits_pass=False)


def _on_engine(name: str, subject: Subject, **options: str) -> dict[str, object]:
    """The axes that move the case to that engine. It keeps the options that both engines have."""
    known = subject.catalogue.engines[name].options
    kept = {key: value for key, value in subject.task.case.options if key in known}
    return {"engine": name, "options": tuple((kept | options).items())}


@remedy("compile")
def compiled(subject: Subject) -> Iterator[Change]:
    case = subject.task.case
    for name in engine_lines.COMPILERS.get(case.engine, ()):
        yield Change(name, _on_engine(name, subject), last=[engine_lines.COMPILING[name]])
    if subject.framework == "torch" and "launch-bound" in subject.record.flags:
        line = 'f = torch.compile(f, fullgraph=True, mode="reduce-overhead")'
        axes = _on_engine("pt-compile", subject, mode="reduce-overhead")
        yield Change("CUDA graphs", axes, last=[line])


@remedy("engine")
def other_engine(subject: Subject) -> Iterator[Change]:
    task = subject.task
    spared = (task.case.engine, *engine_lines.COMPILERS.get(task.case.engine, ()))
    # Each engine has its own way to a lossy precision, which `--fastest` races.
    for name, engine in () if task.case.is_lossy else subject.catalogue.engines.items():
        is_wanted = engine.source or name in engine_lines.WORTH_TRYING
        if is_wanted and name not in spared and can_run(engine, task.benchmark):
            lines = engine_lines.lines_for(engine, subject)
            if lines and (task.case.python or is_installed(engine)):
                yield Change(name, _on_engine(name, subject), last=lines, combines=False)


@remedy("allocator", needs_pass=True)
def reused_memory(subject: Subject) -> Iterator[Change]:
    has_faults = subject.has_page_faults and subject.task.case.allocator != "reuse"
    if has_faults and subject.on_cpu and machine.can_reuse_memory():
        settings = ":".join(f"glibc.malloc.{each}" for each in machine.MALLOC_REUSE)
        line = f"export GLIBC_TUNABLES={settings}  # in the shell"
        yield Change("reusing freed memory", {"allocator": "reuse"}, first=[line], needs_heat=False)
