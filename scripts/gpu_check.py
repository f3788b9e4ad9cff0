"""Runs benchfw's GPU path through its command line, and holds its figures against other tools'.

It needs PyTorch, JAX, transformers and benchfw's plain dependencies, and no network.
With --device=cpu it runs what applies.
Exit status: 0 every part is right; 1 some part is not; 2 wrong usage.
"""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchfw._core import machine

Row = dict[str, Any]
_HERE = Path(__file__).parent
_WORKLOADS = str(_HERE / "_gpu_workloads.py")
_MODEL = str(_HERE / "_gpu_model.py")
_LANGUAGE_MODEL = str(_HERE / "_gpu_language_model.py")
#: In the note of a call that cannot be queued whole, and so rightly has no device time.
_NOT_QUEUED = "would include launching"
_UNCHECKED, _NOT_FAILED = ("unchecked",), ("passed", "unchecked")
#: The parts that are still running then are stopped, which leaves time to write the findings.
_SECONDS = 450
_SMALL_CASES = [f"conformance_{name}" for name in ("outputs", "unused", "mask", "shapes", "random")]


class Stopped(Exception):
    """A command has ended without the rows that a part needs."""


@dataclass
class Part:
    """One part's commands, and what it finds."""

    name: str
    device: str
    deadline: float
    rows: list[Row] = field(default_factory=list)
    figures: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    log: str = ""
    seconds: float = 0

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def python(self, *arguments: str) -> list[Row]:
        """The JSON lines that an interpreter prints."""
        if (left := self.deadline - time.monotonic()) <= 0:
            raise Stopped("no time was left for it")
        with tempfile.TemporaryDirectory() as folder:
            # Parts that only check results run side by side.
            env = os.environ | {"BENCHFW_LOCK": f"{folder}/lock", "OMP_WAIT_POLICY": "passive"}
            run = subprocess.Popen(
                [sys.executable, *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                env=os.environ if self.name in ALONE else env,
            )
            try:
                out, err = run.communicate(timeout=left)
            except subprocess.TimeoutExpired:
                run.send_signal(signal.SIGTERM)  # benchfw then ends its workers.
                out, err = run.communicate()
                self.problems.append("it was stopped at the time limit")
        self.log += f"$ python {' '.join(arguments)}\n{err}\n"
        found = [json.loads(line) for line in out.splitlines() if line.startswith("{")]
        if not found:
            raise Stopped(f"exit status {run.returncode}: {err.strip()[-300:]}")
        return found

    def benchfw(
        self, *arguments: str, quick: bool = True, checks: Collection[str] = ("passed",)
    ) -> list[Row]:
        """The timed rows of a run. Each row's check must have one of these outcomes."""
        flags = [f"--device={self.device}", "--output=json", *["--budget=0"] * quick]
        rows = self.python("-m", "benchfw", *arguments, *flags)
        self.rows += rows
        self.problems += [f"{row['desc']}: {p}" for row in rows for p in self._faults(row, checks)]
        if not (timed := [row for row in rows if row["status"] == "ok"]):
            raise Stopped(f"no case ran: {rows[0]['reason']}")
        return timed

    def _faults(self, row: Row, checks: Collection[str]) -> Iterator[str]:
        if row["status"] != "ok":
            lacking = any(words in row["reason"] for words in ("no cuda", "not installed"))
            if row["status"] != "skipped" or lacking:
                yield f"{row['status']}: {row['reason']}"
            return
        if row["check"] not in checks:
            yield f"{row['check']}: {' '.join(row['notes'])}"
        if self.on_gpu and not row["device_us"]:
            notes = " ".join(row["notes"])
            if _NOT_QUEUED in notes and self.name not in ALONE:
                self.figures.append(f"{row['desc']}: {notes}")
            else:
                yield f"it has no device time: {notes}"
        if self.name in ALONE and "above-ceiling" in row["flags"]:
            yield "it is above the ceiling"
        if self.name in ALONE and (row["device_us"] or 0) > 1.15 * row["us"]:
            yield f"the device's {row['device_us']:.1f} µs exceed the host's {row['us']:.1f}"

    def hold(self, what: str, ratio: float, low: float, high: float = math.inf) -> None:
        """Targets are for a GPU. A CPU's times are too noisy for them."""
        met = low <= ratio <= high
        target = f"target {low:g} to {high:g}" if high < math.inf else f"target at least {low:g}"
        outcome = f" ({target}: {'met' if met else 'MISSED'})" if self.on_gpu else ""
        self.figures.append(f"{what}: {ratio:.3f}{outcome}")
        if self.on_gpu and not met:
            self.problems.append(f"{what} is {ratio:.3f}; {target}")

    def show(self, rows: Sequence[Row]) -> None:
        for row in rows:
            device = f", {row['device_us']:,.1f} on the device" if row["device_us"] else ""
            rate = f", {row['sol']:,.1f} GB/s" if row["sol"] else ""
            axes = "".join(f" {key}={value}" for key, value in row["options"].items())
            flags = f" [{', '.join(row['flags'])}]" if row["flags"] else ""
            self.figures.append(f"{row['desc']}{axes}: {row['us']:,.1f} µs{device}{rate}{flags}")


def _us(row: Row) -> float:
    return row["device_us"] or row["us"]


def normalization(part: Part) -> None:
    part.show(part.benchfw("--engine=pt", "--mode=both", "normalization", quick=False))


def other_tools(part: Part) -> None:
    """do_bench flushes the L2 before each call, so it is held against cold times."""
    sizes = [] if part.on_gpu else ["--set=N=512"]
    case = ["--load", _WORKLOADS, "against_do_bench", "--mode=fwd", "--cache=cold", "--check=off"]
    rows = part.benchfw(*case, *sizes, checks=_UNCHECKED)
    (theirs,) = part.python(_WORKLOADS, part.device, json.dumps([row["config"] for row in rows]))
    tool = "do_bench" if part.on_gpu else "a warm loop"
    for row, us in zip(rows, theirs["us"], strict=True):
        what = f"{row['config']}, our {_us(row):,.1f} µs cold over the {us:,.1f} of {tool}"
        if us >= 10:
            part.hold(what, _us(row) / us, 0.95, 1.05)
    ours = rows[0]["ceiling"]
    what = f"our ceiling of {ours:,.1f} GB/s over the {theirs['copy']:,.1f} of PyTorch's copy"
    part.hold(what, ours / theirs["copy"], 0.95)


def cold_caches(part: Part) -> None:
    """16 MiB of traffic fit in the L2 of recent cards."""
    case = ["copy", "--config=1024,2048", "--mode=fwd", "--engine=pt,jax", "--cache=warm,cold"]
    rows = {(row["engine"], row["cache"]): row for row in part.benchfw(*case)}
    part.show(list(rows.values()))
    for engine in ("pt", "jax") if len(rows) == 4 else ():
        warm, cold = (_us(rows[engine, cache]) for cache in ("warm", "cold"))
        part.hold(f"{engine}, cold over warm", cold / warm, 1)


def jax_against_pytorch(part: Part) -> None:
    """The kernel takes a few µs, and one of XLA's calls back to the host would take far longer."""
    case = ["expr", "a+b", "--input=a=1024,1024", "--input=b=1024,1024", "--mode=fwd"]
    found = part.benchfw(*case, "--engine=pt,jax", "--cache=warm,cold", checks=_NOT_FAILED)
    part.show(found)
    rows = {(row["engine"], row["cache"]): row for row in found}
    for cache in ("warm", "cold") if len(rows) == 4 else ():
        ratio = _us(rows["jax", cache]) / _us(rows["pt", cache])
        part.hold(f"{cache}, JAX over PyTorch", ratio, 0.5, 2)


def launch_queue(part: Part) -> None:
    case = ["--load", _WORKLOADS, "many_kernels", "--mode=fwd", "--check=off"]
    if len(rows := part.benchfw(*case, checks=_UNCHECKED)) == 2:
        few, many = (_us(row) / row["config"][0] for row in rows)
        part.hold("a kernel among 200 over one among 8", many / few, 0.7, 1.3)


def model(part: Part) -> None:
    """On an eager engine the whole pass is its own reference, and so is not checked."""
    whole, *ops = part.benchfw("model", _MODEL, checks=_NOT_FAILED)
    part.show([whole, *ops])
    if part.on_gpu and not whole["device_us"]:
        part.problems.append("the whole pass has no device time")
    if not ops or not all(op["pass_us"] and op["check"] == "passed" for op in ops):
        part.problems.append("not every op has passed its check and has a time inside the pass")


def decoding_step(part: Part) -> None:
    with tempfile.TemporaryDirectory() as folder:
        part.python(_LANGUAGE_MODEL, folder)
        rows = part.benchfw("model", f"hf:{folder}", "--decode=32", "--ops=off", checks=_NOT_FAILED)
    part.show(rows)
    steps = [row for row in rows if row["phase"] == "decode"]
    if not any(step["check"] == "passed" and step["tokens_per_s"] for step in steps):
        part.problems.append("no decoding step has passed its check and has a rate")


def fastest(part: Part) -> None:
    """Only the winners are checked. The options leave two candidates to compile."""
    ways = ["--engine=pt", "--precision=native,bfloat16", "--opt=channels_last=off"]
    if part.on_gpu:
        ways += ["--engine=pt-compile", "--opt=mode=reduce-overhead", "--opt=tf32=off"]
        ways += ["--opt=freeze=on"]
    rows = part.benchfw("model", _MODEL, "--fastest", *ways, checks=_NOT_FAILED)
    part.show(rows)
    if len(rows) < 2:
        part.problems.append("no candidate was timed")
    for answer in ("best", "best_exact"):
        if (count := sum(bool(row[answer]) for row in rows)) != 1:
            part.problems.append(f"{count} rows are marked {answer}, and one should be")


def side_stream(part: Part) -> None:
    case = ["--load", _WORKLOADS, "on_a_stream", "--mode=fwd", "--check=off"]
    if len(rows := part.benchfw(*case, checks=_UNCHECKED)) == 2:
        part.hold("a side stream over the current one", _us(rows[1]) / _us(rows[0]), 0.9, 1.2)


def cuda_graphs(part: Part) -> None:
    case = ["conformance_outputs", "--engine=pt-compile", "--opt=mode=reduce-overhead"]
    rows = part.benchfw(*case, *([] if part.on_gpu else ["--mode=fwd"]))
    part.show(rows)
    if part.on_gpu:
        part.problems += [note for row in rows for note in row["notes"] if "CUDA graphs" in note]


def triton_kernel(part: Part) -> None:
    on_cpu = ["--env=TRITON_INTERPRET=1", "--set=M=4", "--set=N=100"]
    file = str(_HERE.parent / "examples" / "triton_softmax.py")
    part.show(part.benchfw("--load", file, "--mode=fwd", *on_cpu * (not part.on_gpu)))


def tf32(part: Part) -> None:
    case = ["expr", "a@b", "--input=a=512,512", "--input=b=512,512", "--engine=pt,jax"]
    for row in part.benchfw(*case, "--mode=fwd", "--opt=tf32=off,on"):
        if row["environment"]["tf32"] != row["options"]["tf32"]:
            part.problems.append(f"{row['desc']}: TF32 is {row['environment']['tf32']}")


def _runs(*arguments: str) -> Callable[[Part], object]:
    return lambda part: part.benchfw(*arguments)


def _parts(on_gpu: bool) -> dict[str, Callable[[Part], object]]:
    """The longest first, of those that run side by side."""
    both = "--mode=both"
    parts: dict[str, Callable[[Part], object]] = {
        "normalization": normalization,
        "other tools": other_tools,
        "cold caches": cold_caches,
        "JAX against PyTorch": jax_against_pytorch,
        "launch queue": launch_queue,
        **({"side stream": side_stream} if on_gpu else {}),
        "fastest": fastest,
        "conformance on jax": _runs("conformance", "--engine=jax", both),
        "conformance on pt": _runs("conformance", "--engine=pt", both),
        "CUDA graphs" if on_gpu else "a mode of torch.compile": cuda_graphs,
        "a decoding step": decoding_step,
        "a model": model,
    }
    for layout in ("NHWC", "NCHW"):
        case = _runs("batchnorm_fusion", both, f"--set=layout={layout}")
        parts[f"batchnorm_fusion in {layout}"] = case
    if on_gpu or find_spec("triton"):
        parts["a Triton kernel"] = triton_kernel
    if on_gpu:
        attention = ["scaled_dot_product_attention", "--engine=pt,jax", "--dtype=bfloat16", both]
        parts |= {
            "conformance on pt-compile": _runs(*_SMALL_CASES, "--engine=pt-compile", both),
            "attention": _runs(*attention, "--config=1,4,256,64"),
            "TF32": tf32,
        }
    return parts


#: Their times are judged, so nothing runs beside them.
ALONE = (
    *("normalization", "other tools", "cold caches"),
    *("JAX against PyTorch", "launch queue", "side stream"),
)


def _parts_at_once(device: str) -> int:
    """Another process reads the compute mode, since that takes a context on the card."""
    if device != "cpu":
        code = "import sys, benchfw._core.cuda as c; print(c.Gpu(int(sys.argv[1])).is_exclusive)"
        command = [sys.executable, "-c", code, device.partition(":")[2] or "0"]
        if b"True" in subprocess.run(command, capture_output=True).stdout:
            return 1
    return max(2, min(machine.cores() // 2, 8))


def _findings(parts: Sequence[Part], seconds: float) -> str:
    # The other parts inherit a setting of ours.
    environments = (row["environment"] for p in parts if p.name in ALONE for row in p.rows)
    facts = {k: v for environment in environments for k, v in environment.items() if k != "host"}
    wrong = sum(bool(part.problems) for part in parts)
    lines = [f"# gpu-check on {parts[0].device}", ""]
    lines += [", ".join(f"{key} {value}" for key, value in facts.items()), ""]
    lines += [f"{len(parts) - wrong} of {len(parts)} parts are right, in {seconds:.0f} s."]
    for part in parts:
        timed = sum(row["status"] == "ok" for row in part.rows)
        lines += ["", f"## {part.name}: {'WRONG' if part.problems else 'right'}", ""]
        lines += [f"- {timed} of {len(part.rows)} cases timed, in {part.seconds:.0f} s"]
        lines += [f"- {line}" for line in part.figures]
        lines += [f"- **{line}**" for line in part.problems]
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda (default), cuda:N or cpu")
    parser.add_argument("--out", type=Path, default=Path("gpu-check"), help="the findings' folder")
    parser.add_argument(
        "--only", action="append", metavar="WORD", help="parts with this in their name"
    )
    args = parser.parse_args()
    work = _parts(args.device != "cpu")
    names = [name for name in work if any(word in name for word in args.only or [""])]
    if not names:
        parser.error(f"the parts are: {', '.join(work)}")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make {args.out}: {error.strerror}")
    start = time.monotonic()

    def run(name: str) -> Part:
        part, began = Part(name, args.device, start + _SECONDS), time.monotonic()
        try:
            work[name](part)
        except Exception as error:  # The other parts still have something to say.
            part.problems.append(str(error) if isinstance(error, Stopped) else repr(error))
        part.seconds = time.monotonic() - began
        print(f"{name}: {'WRONG' if part.problems else 'right'}", file=sys.stderr, flush=True)
        return part

    parts = [run(name) for name in names if name in ALONE]
    with ThreadPoolExecutor(_parts_at_once(args.device)) as pool:
        parts += pool.map(run, [name for name in names if name not in ALONE])
    findings = _findings(parts, time.monotonic() - start)
    rows = "".join(json.dumps(row) + "\n" for part in parts for row in part.rows)
    files = {"findings.md": findings, "rows.jsonl": rows, "log.txt": "".join(p.log for p in parts)}
    for name, text in files.items():
        (args.out / name).write_text(text, encoding="utf-8")
    print(f"{findings}\nThis, the rows and the commands' messages are in {args.out}")
    return int(any(part.problems for part in parts))


if __name__ == "__main__":
    sys.exit(main())
