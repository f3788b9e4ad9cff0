import subprocess
import sys
import threading

import numpy as np
import pytest
import recipes
import torch
from command import write
from own_code import own_session  # noqa: F401

import benchfw
from benchfw._results.store import read_run
from benchfw._run.measuring import Measurer
from benchfw._sources import functions


class Doubling(benchfw.Benchmark):
    def __init__(self, mode, device, dtype, N):
        super().__init__(mode, device, dtype)
        self.x = self.rand([N])

    module = staticmethod(lambda: "doubling")
    default_configs = staticmethod(lambda: [[4]])

    def forward(self):
        return double(self.x)


def double(x):
    return x * 2


class Wrong(benchfw.Engine):
    name, framework = "wrong", "numpy"

    def compile(self, function, inputs):
        return lambda *xs: [y + 1 for y in function(*xs)]


def test_closures_and_modules_after_the_caller_has_run_torch(tmp_path):
    torch.ones(512, 512) @ torch.ones(512, 512)
    layer = torch.nn.Linear(4, 3)
    weight = layer.weight.detach().clone()
    results = benchfw.run(
        layer,
        {"closure": lambda x: layer(x), "held": lambda x: x @ weight.double().T},
        inputs={"x": ("N", 4)},
        set={"N": 2},
        mode="both",
        dtype=torch.float64,
        budget=0,
    )
    first, closure, held = results
    assert [row.benchmark for row in results] == ["Linear", "closure", "held"]
    assert first.bytes["sol"] == closure.bytes["sol"] == 2 * (8 + 6 + 15) * 8
    assert (closure.check, held.status) == ("passed", "mismatch")
    assert layer.weight.dtype is torch.float32
    assert "closure" in str(results) and "<pre" in results._repr_html_()

    frame = results.to_pandas()
    assert list(frame["N"]) == [2] * 3 and frame["us"][1] == closure.us
    assert frame["us"].isna().tolist() == [False, False, True]
    results.save(tmp_path / "run.jsonl")
    assert [r.us for r in read_run(tmp_path / "run.jsonl").records] == [r.us for r in results]


@pytest.mark.full
def test_a_keras_layer_after_the_caller_has_run_tensorflow():
    import keras

    layer = keras.layers.Dense(3)
    layer(np.ones((2, 4), np.float32))
    (row,) = benchfw.run(layer, inputs={"x": (2, 4)}, mode="both", budget=0)
    assert (row.status, row.engine, row.bytes["sol"]) == ("ok", "tf", 2 * (8 + 6 + 15) * 4)


def test_classes_and_engines_of_a_test_module():
    benchfw.register_benchmark_class(Doubling)
    results = benchfw.run("doubl", engine=["numpy", Wrong], mode="fwd", config=[6], budget=0)
    assert [(r.engine, r.status, r.config) for r in results] == [
        ("numpy", "ok", [6]),
        ("wrong", "mismatch", [6]),
    ]


def test_an_error_names_the_caller_s_line():
    (row,) = benchfw.run(lambda x: x[9], inputs={"x": 4}, engine="numpy", budget=0)
    assert row.status == "error" and row.reason.startswith("test_run.py:")


def test_an_interrupt_keeps_what_has_finished(monkeypatch, capsys):
    run = Measurer.measure

    def interrupted(host, group):
        if group.tasks[0].case.config == (2,):
            raise KeyboardInterrupt
        return run(host, group)

    monkeypatch.setattr(Measurer, "measure", interrupted)
    with pytest.raises(KeyboardInterrupt) as raised:
        benchfw.run(
            Doubling, set={"N": range(1, 4)}, engine="numpy", mode="fwd", budget=0, save="s"
        )
    assert [row.config for row in raised.value.results] == [[1]]
    assert len(read_run("s").records) == 1
    assert "1 of 3 cases" in capsys.readouterr().err


@pytest.mark.full
def test_the_manual_runs_as_a_script_without_a_main_guard(tmp_path):
    code = "\n".join(recipes.blocks((recipes.DOCS / "python-api.md").read_text(), "python"))
    code += "\nassert [row.status for row in results] == ['ok'] * 4 and dx.shape == y.shape"
    code += "\nprint(benchfw.run(rms, engine='numpy', mode='fwd', set={'N': 2}, budget=0)[0].check)"
    script = write(tmp_path / "manual.py", code)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "built-in" in done.stdout and done.stdout.endswith("passed\n")


@pytest.mark.full
def test_a_notebook_shows_the_table_and_writes_a_report():
    import nbclient
    import nbformat

    define = "@benchfw.register_function({'x': 64})\ndef mine(x):\n    return x * %d"
    cells = ["import benchfw", define % 2, define % 3]
    cells += ["benchfw.run(engine='numpy', mode='fwd', budget=0, bug_report='report.md')"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
    nbclient.NotebookClient(notebook, timeout=300).execute()
    shown = notebook.cells[-1].outputs[-1]["data"]
    assert all("passed" in shown[kind] for kind in ("text/html", "text/plain", "text/markdown"))
    with open("report.md") as report:
        assert "return x * 3" in report.read()


def test_importing_benchfw_is_light():
    heavy = "{'numpy', 'torch', 'scipy', 'psutil', 'tqdm', 'cloudpickle'}"
    code = f"import sys, benchfw; assert not {heavy} & set(sys.modules); from benchfw import *"
    subprocess.run([sys.executable, "-c", code], check=True)


LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("targets", "arguments", "cause"),
    [
        ([], {}, "give something to run"),
        ([double], {}, "needs its inputs"),
        ([3], {}, "cannot run 3"),
        (["layrnorm"], {}, "did you mean 'layernorm'"),
        ([Doubling], {"inputs": {"x": 4}}, "makes its own"),
        ([double], {"inputs": [4]}, "takes a dictionary"),
        ([double], {"inputs": {"a": 4, "b": 4}}, r"double\(x\) cannot take the inputs \(a, b\)"),
        ([lambda y, z: y], {"inputs": {"x": 4, "y": 4}}, "cannot take the inputs"),
        ([lambda x: LOCK and x], {"inputs": {"x": 4}}, "cannot send lambda.*lock"),
        ([double], {"inputs": {"x": "N"}, "set": {"N": []}}, "no values"),
    ],
)
def test_wrong_arguments_name_their_cause(targets, arguments, cause):
    with pytest.raises(benchfw.UsageError, match=cause):
        benchfw.run(*targets, **arguments)


@pytest.mark.parametrize(
    ("function", "positional", "keywords"),
    [
        (lambda b, a: 0, ["b", "a"], []),
        (lambda b: 0, ["b"], []),
        (lambda ops, x, y, scale=2, eps=0: 0, ["ops", "a", "b"], ["eps"]),
        (lambda *xs, eps: 0, ["a", "b"], ["eps"]),
        (torch.add, ["a", "b"], []),
    ],
)
def test_a_function_gets_what_its_parameters_name(function, positional, keywords):
    assert functions.arguments(function, "f", ["a", "b"], ["eps"]) == (positional, keywords)
