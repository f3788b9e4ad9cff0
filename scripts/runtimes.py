"""ONNX Runtime and OpenVINO as engines: their times, what they can run, and the wait for them.

It needs the `onnx`, `openvino` and `hf` extras, and downloads two models.
"""

import argparse
import runpy
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from timeit import timeit
from typing import Any

from _measuring import benchfw, verdict

from benchfw import Benchmark
from benchfw._binding.open_case import OpenCase
from benchfw._binding.program import Program
from benchfw._conformance_ops import EveryOp
from benchfw._core import machine, usage_reports
from benchfw._core.case import Case, freeze
from benchfw._core.errors import Unsupported, explain
from benchfw._core.ops.declaring import CASES
from benchfw._protocol import Job, Requests
from benchfw._run.driver import Driver
from benchfw._verify.examination import Examination
from benchfw.benchmark import _REGISTRY

_ENGINES = ("onnxruntime", "openvino")
_TURNS, _TURN_SECONDS, _SPIN_SECONDS = 21, 0.05, 0.05
_FILE = """
import torch
{imports}
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}.eval()
    def forward(self, x):
        return self.layer(x){result}
def get_inputs():
    return [{input}]
"""
_HUB = "transformers.AutoModel.from_pretrained({!r})"
#: A layer and its input.
_CASES = {
    "small": ("torch.nn.Linear(256, 256)", "torch.randn(4, 256)"),
    "large": ("torch.nn.Linear(512, 512)", "torch.randn(256, 512)"),
    "minilm": (
        _HUB.format("sentence-transformers/all-MiniLM-L6-v2"),
        "torch.randint(20000, (1, 128))",
    ),
    "resnet": (_HUB.format("microsoft/resnet-50"), "torch.randn(1, 3, 224, 224)"),
}
Loops = dict[str, Callable[[], object]]


def _on_onnxruntime(path: str, x: Any) -> Loops:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = machine.physical_cores()
    session = onnxruntime.InferenceSession(path, options)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output(session.get_outputs()[0].name)
    feed = {"x": x}
    return {
        "run": lambda: session.run(None, feed),
        "binding": lambda: session.run_with_iobinding(binding),
    }


def _on_openvino(path: str, x: Any) -> Loops:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": machine.physical_cores(), "PERFORMANCE_HINT": "LATENCY"}
    compiled = openvino.compile_model(path, "CPU", settings | {"INFERENCE_PRECISION_HINT": "f32"})
    request = compiled.create_infer_request()
    request.set_input_tensor(openvino.Tensor(x, shared_memory=True))
    return {
        "call": lambda: compiled(x, share_inputs=True, share_outputs=True),
        "request": lambda: request.infer(share_outputs=True),
    }


def _against_loops(engine: str, file: Path, loops: Loops) -> None:
    """Blocks of our worker's, in turns with each hand-written loop."""
    ratios: dict[str, list[float]] = {name: [] for name in loops}
    times = []
    with closing(Driver({"load": [str(file)], "engine": [engine], "mode": ["fwd"]})) as driver:
        (task,) = driver._groups()[0].tasks
        with driver.host.worker_for(task) as side:
            side.open()
            side.ask(Requests.start_timer)
            calls = max(2, round(_TURN_SECONDS * 1e6 / side.block(5).us_per_call))
            for _ in range(_TURNS):
                for name, loop in loops.items():
                    with side.isolated():
                        times.append(side.block(calls, 1).us_per_call)
                    loop()
                    ratios[name].append(times[-1] / (timeit(loop, number=calls) / calls * 1e6))
                    time.sleep(_SPIN_SECONDS)  # Its threads go on spinning for a while.
    best = max(ratios, key=lambda name: median(ratios[name]))
    us, ratio = median(times), median(ratios[best])
    met = 0.95 <= ratio <= 1.05 or abs(us - us / ratio) <= 3
    print(f"  {engine}: {us:,.1f} µs, {ratio:.2f} of the loop `{best}`: {verdict(met)}", flush=True)


def loops(names: Sequence[str]) -> None:
    import torch

    for name in names:
        layer, given = _CASES[name]
        is_hub = "transformers" in layer
        parts = {
            "imports": "import transformers" if is_hub else "",
            "result": "[0]" if is_hub else "",
        }
        with tempfile.TemporaryDirectory() as folder:
            file, path = Path(folder, f"{name}.py"), f"{folder}/net.onnx"
            file.write_text(_FILE.format(layer=layer, input=given, **parts))
            own = runpy.run_path(str(file))
            (x,) = own["get_inputs"]()
            torch.onnx.export(own["Model"]().eval(), (x,), path, dynamo=True, verbose=False)
            print(name, flush=True)
            for engine, make in zip(_ENGINES, (_on_onnxruntime, _on_openvino), strict=True):
                _against_loops(engine, file, make(path, x.numpy()))


class _OneOp(EveryOp):
    def __init__(self, mode: str, device: str, dtype: str, op: str) -> None:
        Benchmark.__init__(self, mode, device, dtype)
        self.group = op
        self.calls = [(call, len(shapes)) for call, shapes in CASES[op]]
        self.inputs = [self.input_of(shape) for _, shapes in CASES[op] for shape in shapes]


def _outcome(engine: str, cls: type[Benchmark], config: Sequence[Any]) -> str:
    try:
        opened = OpenCase(Job(Case(cls.module(), freeze(config), engine=engine, mode="fwd")), cls)
        return str(Examination(opened).examine().checked.check)
    except Unsupported as reason:
        return f"skipped: {reason}"
    except Exception as error:
        return f"error: {explain(error, 200)}"


def _benchmarks() -> Iterator[tuple[str, type[Benchmark], Sequence[Any]]]:
    """Each variant that `pt` runs, at its small config. The ops are counted one by one."""
    for name, cls in _REGISTRY.built_in.items():
        made = (Program(cls, Case(name, freeze(each))).benchmark for each in cls.default_configs())
        smalls = (each.small_config() or each.config() for each in made)
        variants = {tuple(v for v in config if isinstance(v, str)): config for config in smalls}
        for words, config in variants.items() if cls is not EveryOp else ():
            if _outcome("pt", cls, config) == "passed":
                yield " ".join([name, *words]), cls, config


def _covered(kind: str, engine: str) -> str:
    import benchfw.benchmarks  # noqa: F401

    cases = _benchmarks() if kind == "benchmarks" else ((op, _OneOp, [op]) for op in CASES)
    found = {name: _outcome(engine, cls, config) for name, cls, config in cases}
    counts = Counter(outcome.partition(":")[0] for outcome in found.values())
    met = counts["passed"] >= 0.9 * len(found) and not counts["error"]
    lines = [f"    {name}: {outcome}" for name, outcome in found.items() if outcome != "passed"]
    return "\n".join([f"  {engine}: {dict(counts)} of {len(found)}: {verdict(met)}", *lines])


def coverage(kind: str) -> None:
    """Nothing is timed, so the engines run side by side."""
    with ProcessPoolExecutor(
        len(_ENGINES), initializer=usage_reports.switch_off, max_tasks_per_child=1
    ) as pool:
        print(kind, *pool.map(partial(_covered, kind), _ENGINES), sep="\n", flush=True)


def command() -> None:
    arguments = ("--mode=fwd", "normalization", "--set=N=8")
    engines = ("--engine=pt", f"--engine=pt,{','.join(_ENGINES)}")
    turns = [[benchfw(each, *arguments)[1] for each in engines] for _ in range(2)]
    alone, together = map(median, zip(*turns, strict=True))
    times = f"{together:.0f} s against {alone:.0f} s, {together / alone:.2f}"
    print(f"three engines over pt alone: {times}: {verdict(together <= 5 * alone)}")


def main() -> None:
    usage_reports.switch_off()
    parser = argparse.ArgumentParser(description=__doc__)
    tests = ["ops", "benchmarks", "command", "loops"]
    parser.add_argument("--tests", nargs="+", default=tests, choices=tests)
    parser.add_argument("--cases", nargs="+", default=list(_CASES), choices=list(_CASES))
    args = parser.parse_args()
    for name in args.tests:
        if name == "loops":
            loops(args.cases)
        elif name == "command":
            command()
        else:
            coverage(name)


if __name__ == "__main__":
    main()
