# ruff: noqa: F811
import getpass
import platform
import runpy
from pathlib import Path

import numpy as np
import pytest
import recipes
from command import write
from own_code import cli, own_session, run_script, virtualenv  # noqa: F401

import benchfw
from benchfw._binding.open_case import OpenCase
from benchfw._bug_report.extraction import reproduce
from benchfw._bug_report.privacy import anonymous
from benchfw._core.case import Case
from benchfw._core.errors import Unsupported
from benchfw._protocol import Job
from benchfw._sources import describe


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


def test_a_built_in_s_script_has_gradients_on_each_framework(cli):
    axes = ["--engine=pt-script,tf-graph,jax", "--mode=both", "--opt=grappler=off"]
    assert cli("layernorm", "--config=2,3,4,5", *axes, "--bug-report=r.md").status == 0
    report = Path("r.md").read_text()
    assert all(word in report for word in ("autograd.grad", "GradientTape", "jax.vjp", "jit.trace"))
    assert len(run_script("r.md")) == 3


def test_two_lambdas_on_one_line_keep_their_own_code():
    factor = 2
    rivals = [lambda x: x * factor, lambda x: x + x]
    benchfw.run(*rivals, inputs={"x": 4}, engine="numpy", budget=0, bug_report="r.md")
    (script,) = recipes.blocks(Path("r.md").read_text(), "python")
    assert script.index("return x * 2") < script.index("return x + x")
    cases = runpy.run_path(str(write(Path("s.py"), script)))["CASES"]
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


def test_what_a_script_cannot_do_is_said(cli):
    done = cli(
        "expr", "x * 2", "--input=x=4", "--engine=numpy", "--cache=cold", "--bug-report=r.md"
    )
    report = Path("r.md").read_text()
    assert "flush the caches" in report and "flush the caches" in done.stderr
    assert "```" not in report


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
