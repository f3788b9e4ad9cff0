# ruff: noqa: F811
import cProfile
import getpass
import importlib
import multiprocessing
import os
import platform
import pstats
import re
import runpy
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import recipes
from command import write
from factories import record
from isolated import isolated
from own_code import cli, own_session, run_script, virtualenv  # noqa: F401

import benchfw
from benchfw._binding.open_case import OpenCase
from benchfw._bug_report.extraction import reproduce
from benchfw._bug_report.privacy import anonymous
from benchfw._bug_report.script import Entry, script
from benchfw._core.case import Case
from benchfw._core.errors import Unsupported
from benchfw._protocol import Failure, Job
from benchfw._run import bug_report
from benchfw._sources import describe
from benchfw.engines._engine import ENGINES, modules_to_preload
from benchfw.engines._framework import flatten


@pytest.mark.full
def test_the_script_runs_without_benchfw_on_the_same_axes(cli):
    np.save("w.npy", np.ones((3, 2), np.float32))
    virtualenv("a", "numpy")
    virtualenv("b", "numpy")
    # Fails unless the script passes on the variable, the interpreter, the layout and the values.
    probe = "__import__('os').environ['K'] and __import__('sys').prefix[-2:] in ('/a', '/b')"
    text = f"ops.softmax(x) @ w if {probe} and x.flags.f_contiguous and w.all() else 1 / 0"
    inputs = ["--input", "x=4,3:transposed", "--input", "w=w.npy"]
    done = cli(
        "expr", text, *inputs, "--engine=numpy", "--env=K=1", "--python=a,b", "--bug-report=r.md"
    )
    assert done.status == 0 and "r-inputs.npz" in done.stderr
    report = Path("r.md").read_text()
    assert f"numpy {np.__version__}" in report and "| verdict" in report
    # A reader puts in their own interpreters.
    Path("r.md").write_text(report.replace(anonymous(str(Path.cwd())), str(Path.cwd())))
    times = run_script("r.md")
    assert len(times) == 2 and all(us > 0 for us in times.values())


class Product(benchfw.Benchmark):
    """Inductor needs no C++ compiler for it."""

    module = staticmethod(lambda: "product")
    default_configs = staticmethod(lambda: [[]])

    def __init__(self, mode, device, dtype):
        super().__init__(mode, device, dtype)
        self.x, self.w = self.rand([2, 3]), self.rand([3, 4], requires_grad=self.requires_grad)

    def forward(self):
        return self.matmul(self.x, self.w)


class Widened(Product):
    def forward(self):
        return self.cast(self.x, "float64")


class Strided(Product):
    def __init__(self, mode, device, dtype):
        import torch

        super().__init__(mode, device, dtype)
        self.x = torch.ones(2, 6)[:, ::2]

    def forward(self):
        return self.x


def settings(framework):
    module = sys.modules[framework]
    if framework == "torch":
        return module.get_num_threads(), module._C._jit_get_te_cuda_pointwise_block_size()
    if framework == "jax":
        return os.environ["PJRT_NPROC"], module.config.jax_platforms, module.config.jax_enable_x64
    return (
        module.config.threading.get_intra_op_parallelism_threads(),
        module.config.threading.get_inter_op_parallelism_threads(),
        module.config.experimental.get_synchronous_execution(),
        module.config.optimizer.get_experimental_options()["disable_meta_optimizer"],
    )


def watched(framework, prepare):
    """What the framework is told while `prepare` makes a call and a wait, and then by those."""
    told = []
    if torch := sys.modules.get("torch"):
        set_threads = torch.set_num_threads
        torch.set_num_threads = lambda count: told.append(count) or set_threads(count)
    call, wait = prepare()
    for _ in range(5):
        wait(call())
    with cProfile.Profile() as profile:
        wait(result := call())
    return {
        "set_num_threads": told,
        "settings": settings(framework),
        "calls": {
            name: counts[0]
            for (file, _, name), counts in pstats.Stats(profile).stats.items()
            if f"/{framework}/" in file or framework in name
        },
        "results": [
            (tuple(y.shape), str(y.dtype), y.stride() if framework == "torch" else None)
            for y in flatten(result)
        ],
    }


def on_the_engine(framework, cls, case, threads):
    opened = []

    def prepare():
        opened.append(OpenCase(Job(case, threads), cls))
        return opened[0].prepared.calls[0], opened[0].framework.wait

    return watched(framework, prepare), reproduce(opened[0], {})


def in_the_script(framework, path):
    def prepare():
        sys.argv[1:] = ["case"]
        os.sched_setaffinity = lambda *_: None  # The engine's process is not pinned either.
        names, calls = runpy.run_path(path)["measure"].__globals__, []
        calls_of, case = names["calls_of"], names["CASES"]["case"]
        names["calls_of"] = lambda *arguments: calls.extend(calls_of(*arguments)) or calls
        assert names["measure"](case) > 0
        return calls[0], case.get("wait", lambda result: None)

    return watched(framework, prepare)


def forked(function, *arguments):
    """A framework's settings last for a process, and importing one takes seconds."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


#: An engine, a benchmark, a thread count (None for the framework's own) and other axes.
SET_UPS = {
    "torch": [
        ("pt", Product, None, {"mode": "both"}),
        ("pt", Strided, 3, {}),
        ("pt-script", Product, 1, {"options": (("cuda-pointwise-block-size", "64"),)}),
        ("pt-compile", Product, 1, {"mode": "both", "options": (("dynamic", "off"),)}),
    ],
    "tensorflow": [
        ("tf", Product, None, {"mode": "both"}),
        ("tf-async", Product, 3, {}),
        ("tf-graph", Product, 1, {"mode": "both", "options": (("grappler", "off"),)}),
        ("tf-xla", Product, 1, {}),
    ],
    "jax": [("jax", Product, 1, {"mode": "both"}), ("jax", Widened, 3, {})],
}


def engines_and_scripts(framework, path):
    module = importlib.import_module(framework)
    usual = forked(module.get_num_threads) if framework == "torch" else os.cpu_count()
    found = []
    for engine, cls, threads, axes in SET_UPS[framework]:
        case = Case("product", engine=engine, **axes)
        for name in modules_to_preload(ENGINES.get(engine)({})):
            importlib.import_module(name)
        seen, code = forked(on_the_engine, framework, cls, case, threads or usual)
        Path(path).write_text(script([Entry(record(), "case", framework, {}, code)], "given.npz"))
        np.savez("given.npz", **{key: stored.array() for key, stored in code.arrays.items()})
        found.append((seen, forked(in_the_script, framework, path), code))
    return found


@pytest.mark.full
@pytest.mark.parametrize("framework", SET_UPS)
def test_a_script_drives_the_framework_as_the_engine_does(framework):
    built_in = {name for name, cls in ENGINES.built_in.items() if cls.framework == framework}
    assert {engine for engine, *_ in SET_UPS[framework]} == built_in - {"onnxruntime", "openvino"}
    found = isolated(engines_and_scripts, framework, "script.py")
    for engine, scripted, code in found:
        assert scripted == engine
        assert not any("benchfw" in text for text in [*code.imports, *code.definitions, code.body])
        # One script may hold every framework's functions.
        own = f"def ({'tf' if framework == 'tensorflow' else framework}_|flatten|only_tensors)"
        assert all(re.match(own, text) for text in code.definitions)
    first, second = found[0][1], found[1][1]
    assert first["calls"] and [shape for shape, *_ in first["results"]] == [(2, 4), (3, 4)]
    if framework == "torch":
        assert first["set_num_threads"] == [] and second["settings"][0] == 3
        assert second["results"][0][2] == (6, 2)
    elif framework == "tensorflow":
        assert first["settings"][:3] == (0, 0, True) and second["settings"][2] is False
    else:
        assert second["results"][0][1] == "float64"


def test_two_lambdas_on_one_line_keep_their_own_code():
    factor = 2
    rivals = [lambda x: x * factor, lambda x: x + x]
    benchfw.run(*rivals, inputs={"x": 4}, engine="numpy", budget=0, bug_report="r.md")
    (text,) = recipes.blocks(Path("r.md").read_text(), "python")
    assert text.index("return x * 2") < text.index("return x + x")
    cases = runpy.run_path(str(write(Path("s.py"), text)))["CASES"]
    assert [case["make"]()(4) for case in cases.values()] == [8, 8]


def test_a_report_names_nobody(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada_l")
    monkeypatch.setattr(platform, "node", lambda: "engine-7.example.org")
    monkeypatch.setenv("HOME", str(tmp_path))
    np.save("x.npy", np.ones(4))
    failing = f"open('{tmp_path}/ada_l/engine-7')"
    sweep = ["--input=x=F", f"--set=F={tmp_path}/x.npy", f"--env=DATA={tmp_path}/data"]
    cli("expr", "x * 2", failing, *sweep, "--engine=numpy", "--bug-report=r.md")
    report = Path("r.md").read_text().replace("\\", "")
    assert (
        "FileNotFoundError" in report and "~/USER/HOST" in report and "'DATA': '~/data'" in report
    )
    assert not any(secret in report for secret in ("ada_l", "engine-7", tmp_path.name))


def test_what_a_script_leaves_out_is_said(cli):
    engine = """
        import benchfw

        @benchfw.register_engine
        class Own(benchfw.Engine):
            name, framework = "own", "numpy"
    """
    load = ["--load", write(Path("own.py"), engine), "--engine=own"]
    done = cli("swish", "--config=2,2", "--mode=fwd", *load, "--bug-report=r.md")
    report, reason = Path("r.md").read_text(), "the own engine is not one of"
    assert reason in report and reason in done.stderr and "```" not in report


@pytest.mark.parametrize(
    ("axes", "reason"),
    [({"cache": "cold"}, "flush the caches"), ({"device": "cuda:0"}, "CPU only")],
)
def test_a_cold_cache_and_a_gpu_are_left_out(axes, reason):
    task = SimpleNamespace(engine=describe.engine_info(ENGINES.get("pt"), None))
    with pytest.raises(Failure, match=reason):
        bug_report._entry(None, task, record(**axes), "case")


def test_code_that_computes_something_else_outside_is_refused():
    class Hidden(benchfw.Benchmark):
        module = staticmethod(lambda: "hidden")
        default_configs = staticmethod(lambda: [[]])

        def __init__(self, mode, device, dtype):
            super().__init__(mode, device, dtype)
            self.x, self.factor = self.rand([4]), 3

        def forward(self):
            return self.x * vars(self).get("factor", 1)

    with pytest.raises(Unsupported, match="computes something else"):
        reproduce(OpenCase(Job(Case("hidden", engine="numpy")), Hidden), {})


def test_every_built_in_without_layers_has_a_script_on_pytorch():
    refused = {}
    for info in describe.built_in().benchmarks:
        case = Case(info.name, info.configs[0], dtype=info.default_dtype)
        session = OpenCase(Job(case, dynamic_shapes=False))
        session.program = session.program.at(session.program.benchmark.small_config())
        try:
            assert "benchfw" not in reproduce(session, {}).body
        except Unsupported as reason:
            refused[info.name] = str(reason)
    assert {n: why for n, why in refused.items() if not n.startswith("layer_")} == {}
