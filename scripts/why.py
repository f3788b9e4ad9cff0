"""Whether `--why` finds known remedies, whether they gain as claimed, and what it takes.

python scripts/why.py [--only TEXT] [--processes N] [--against REVISION]

Every gain is also timed in plain scripts, which hold the printed lines and nothing of benchfw's.
"""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from statistics import fmean, median
from unittest import mock

import numpy as np
from _measuring import benchfw, benchfw_in, python, unpacked, verdict
from _slow_ops import HEALTHY, SLOW, Op, Slow

from benchfw._reports import why
from benchfw._reports.fastest import relative_time
from benchfw._results import codec
from benchfw._results.records import Record, Run, RunInfo

_IMPORTS = {
    "torch": "import torch",
    "F": "import torch, torch.nn.functional as F",
    "tf": "import tensorflow as tf",
    "jax": "import jax",
    "jnp": "import jax, jax.numpy as jnp",
    "onnxruntime": "os.environ['ORT_DISABLE_TELEMETRY'] = '1'; import onnxruntime",
    "openvino": "sys.modules['openvino_telemetry'] = None; import openvino",
}
_TENSORS = {
    "pt": "torch.from_numpy({}).to(torch.DTYPE, copy=True)",
    "tf": "tf.constant({}, tf.DTYPE)",
    "jax": "jnp.asarray({}, jnp.DTYPE)",
    "numpy": "{}.astype(np.DTYPE)",
}
_LAYOUTS = {
    "transposed": ".mT.contiguous().mT",
    "channels_last": ".contiguous(memory_format=torch.channels_last)",
}
_LOOP = """
def seconds(count):
    start = time.perf_counter()
    for _ in range(count):
        CALL
    return (time.perf_counter() - start) / count
count = max(1, int(0.1 / min(seconds(1) for _ in range(20))))
print(sorted(seconds(count) for _ in range(BLOCKS))[BLOCKS // 2])
"""
#: A known remedy must gain this much here, or its op is not slow on this machine.
_CONFIRMED = 0.75


def _script(op: Op, engine: str, lines: Sequence[str], blocks: int) -> str:
    body = [f"torch.set_num_threads({op.threads})"] if op.threads else []
    body += [line for line in lines if "# before" in line]
    for name, pattern in op.inputs.items():
        shape, _, more = pattern.partition(":")
        scale = found[1] if (found := re.match(r"randn\(0,(.*)\)", more)) else 1
        array = f"np.load({_values(shape, float(scale))!r}, mmap_mode='c')"
        tensor = _TENSORS[engine].format(array).replace("DTYPE", op.dtype)
        body.append(f"{name} = {tensor}{_LAYOUTS.get(more, '')}")
    body.append(f"f = lambda {', '.join(op.inputs)}: {op.expression}")
    body += [line for line in lines if "# before" not in line and not line.startswith("export ")]
    text = "\n".join(body)
    wait = ".block_until_ready()" if "jnp." in text else ""
    if engine == "jax":
        text += "\nf = jax.jit(f)"
    imports = [line for name, line in _IMPORTS.items() if re.search(rf"\b{name}\.", text)]
    loop = _LOOP.replace("CALL", f"f({', '.join(op.inputs)}){wait}").replace("BLOCKS", str(blocks))
    return "\n".join(["import os, sys, time, numpy as np", *imports, text, loop])


def _values(shape: str, scale: float) -> str:
    """A file, since values that a script made itself would be flushed before the op saw them."""
    if not os.path.exists(path := f"{shape}-{scale}.npy"):
        drawn = np.random.default_rng(0).standard_normal([*map(int, shape.split(","))])
        np.save(path, (drawn * scale).astype("float32"))
    return path


def _seconds(op: Op, engine: str, lines: Sequence[str], blocks: int) -> float:
    exports = (line.partition("#")[0].split()[1:] for line in lines if line.startswith("export "))
    with mock.patch.dict(os.environ, dict(x.split("=", 1) for each in exports for x in each)):
        return float(python("-c", _script(op, engine, lines, blocks))[0].split()[-1])


def plain_ratios(
    op: Op, engine: str, remedies: Sequence[Sequence[str]], processes: int, blocks: int = 5
) -> list[float]:
    """Each remedy's time over the op's own, from processes that take turns."""
    times = [
        [_seconds(op, engine, lines, blocks) for lines in [(), *remedies]] for _ in range(processes)
    ]
    own, *others = map(fmean, zip(*times, strict=True))
    return [each / own for each in others]


@dataclass(frozen=True)
class Command:
    finding: why.Finding
    #: Over that of the other revision's command, without `--why`.
    time: float

    @property
    def gains(self) -> list[Record]:
        return [gain.record for gain in self.finding.gains]


def command(op: Op, other: str) -> Command:
    flags = ["expr", op.expression, f"--dtype={op.dtype}"]
    flags += [f"--input={name}={pattern}" for name, pattern in op.inputs.items()]
    flags += [f"--threads={op.threads}"] if op.threads else []
    rows, seconds = benchfw(*flags, "--why")
    (finding,) = why.findings(Run.of_rows(RunInfo(), list(map(codec.decode, rows))))
    time = seconds / benchfw_in(other, *flags)[1]
    print(f"{op.expression} in {op.dtype}: {finding.headline}; {seconds:.0f} s, {time:.1f} times")
    return Command(finding, time)


def _words(gain: Record) -> str:
    return " and ".join(gain.case.changes)


def slow_op(slow: Slow, done: Command, processes: int) -> tuple[bool | None, list[float]]:
    """Whether it was found, or None if it is not slow here; and each line's gain over its claim."""
    engine, gains = done.finding.record.case.engine, done.gains
    known, *plain = plain_ratios(slow.op, engine, [slow.lines, *(g.code for g in gains)], processes)
    is_named = any(slow.remedy in (gain.remedy or "").split("+") for gain in gains[:2])
    is_found = is_named or any(ratio < known for ratio in plain[:2])
    outcome = "found" if is_named else "a better one" if is_found else "NOT FOUND"
    print(f"  known: {slow.remedy} {known:.3f}, {outcome if known < _CONFIRMED else 'not slow'}")
    errors = []
    for gain, ratio in zip(done.finding.gains, plain, strict=True):
        # Where a range is claimed, its nearest point counts.
        errors.append(min(max(ratio, gain.ratios[0]), gain.ratios[-1]) / ratio)
        print(f"  {gain.headline}; pasted: {ratio:.3f}, {verdict(abs(errors[-1] - 1) <= 0.25)}")
    return (is_found if known < _CONFIRMED else None), errors


def false_claims(op: Op, done: Command, processes: int) -> int:
    """The long run has twice the processes, and four times the blocks."""
    if not (gains := done.gains):
        return 0
    lines = [gain.code for gain in gains]
    ratios = plain_ratios(op, done.finding.record.case.engine, lines, 2 * processes, blocks=21)
    for gain, ratio in zip(gains, ratios, strict=True):
        print(f"  {_words(gain)}: {relative_time(gain):.3f} claimed, {ratio:.3f} in a long run")
    return sum(ratio > 0.97 for ratio in ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the ops whose expression matches this")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--against", default="6bd3e94")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    found, errors, false = dict[int, bool](), list[float](), 0
    times: dict[str, list[float]] = {"slow": [], "healthy": []}
    with unpacked(arguments.against) as other, tempfile.TemporaryDirectory() as cwd, chdir(cwd):
        for index, slow in enumerate(SLOW):
            if re.search(arguments.only, slow.op.expression):
                times["slow"].append((done := command(slow.op, other)).time)
                is_found, own = slow_op(slow, done, arguments.processes)
                errors += own
                if is_found is not None:
                    found[index] = is_found
        for op in (op for op in HEALTHY if re.search(arguments.only, op.expression)):
            times["healthy"].append((done := command(op, other)).time)
            false += false_claims(op, done, arguments.processes)
    hits, causes = sum(found.values()), len({SLOW[index].cause for index in found})
    close = sum(abs(error - 1) <= 0.25 for error in errors)
    print(f"found: {hits} of {len(found)}, of {causes} causes, {verdict(hits >= 0.9 * len(found))}")
    print(f"lines within 25%: {close} of {len(errors)}, {verdict(close == len(errors))}")
    print(f"false gains on {len(times['healthy'])} healthy ops: {false}, {verdict(not false)}")
    for kind, each in times.items():
        if each:
            figures = f"median {median(each):.1f}, most {max(each):.1f}"
            print(f"time over {arguments.against}'s, {kind}: {figures}, {verdict(max(each) <= 4)}")


if __name__ == "__main__":
    main()
