"""`--fastest` and `--script`. The planted engines sleep, so that a busy machine changes little."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from command import benchfw, quick, write
from nets import CONVOLUTIONAL, net

import benchfw as package
from benchfw._core import machine
from benchfw._results.store import read_run
from benchfw._run.verifying import Examiner

PLANTED = """
    import time
    import benchfw
    import numpy as np

    @benchfw.register_function({"x": "N,1024"}, set={"N": [4]})
    def slow(x):
        time.sleep(0.03)
        return np.multiply(x, 2)

    def planted(name, seconds, factor):
        def compile(self, function, inputs):
            if factor is None:
                raise RuntimeError("no backend")
            return lambda x: (time.sleep(seconds), (x * factor,))[1]

        members = {"name": name, "framework": "numpy", "compile": compile}
        benchfw.register_engine(type(name, (benchfw.Engine,), members))

    planted("wrong", 0.001, 2.5)
    planted("nearly", 0.001, 2.02)
    planted("right", 0.008, 2)
    planted("close", 0.0095, 2)
    planted("behind", 0.02, 2)
    planted("broken", 0, None)
"""


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    flags = ["--load", write(folder / "planted.py", PLANTED), "--fastest", "--budget=0.2"]
    flags += ["--engine=wrong,nearly,right,close,behind,broken", "--save", folder / "run.jsonl"]
    done = benchfw(*flags)
    return flags, done, {r.case.engine: r for r in read_run(folder / "run.jsonl").records}


def test_a_candidate_that_is_fastest_and_wrong_loses(planted):
    _, done, records = planted
    assert [name for name, record in records.items() if record.best] == ["right"]
    assert records["right"].best_exact and records["right"].check == "passed"
    assert records["right"].comparison.verdict == "faster" and len(records["right"].replicates) > 1
    assert records["wrong"].status == "mismatch"
    assert records["wrong"].snr_db == pytest.approx(12.04, abs=0.01)
    # It is within --min-snr, but it is not meant to lose anything.
    assert records["nearly"].status == "mismatch" and records["nearly"].snr_db > 30
    assert done.status == 0


def test_losers_leave_early_and_keep_their_figures(planted):
    behind = planted[2]["behind"]
    assert len(behind.replicates) == 1 and behind.over_best > 1.5 and behind.check == "unchecked"
    assert behind.snr_db == 200 and behind.peak_memory_bytes and behind.first_call_us


def test_the_answer_comes_last_and_failures_have_their_reason(planted):
    lines = planted[1].stdout.splitlines()
    assert lines[-2].startswith("Fastest with the same results: right, ")
    assert "x the time of numpy" in lines[-2]
    text = " ".join(planted[1].stdout.split())
    assert "Fastest within 30 dB: the same." in text
    assert "Failed (error): broken: " in text and "Failed (mismatch): wrong: " in text


def test_a_saved_race_reports_and_resumes_as_it_was(planted):
    flags, done, _ = planted
    assert benchfw("report", flags[-1]).stdout == done.stdout
    assert benchfw(*flags, "--resume").stdout == done.stdout
    assert "its --min-snr was 30" in benchfw(*flags, "--resume", "--min-snr=40").stderr


DYING = """
    import os, time
    import benchfw

    @benchfw.register_function({"x": "4"})
    def double(x):
        return x * 2

    @benchfw.register_engine
    class Dying(benchfw.Engine):
        name, framework, _warm_up_calls, calls = "dying", "torch", 4, 0

        def compile(self, function, inputs):
            def call(x):
                self.calls += 1
                return function(x) if self.calls < 4 else os._exit(1)
            return call

    @benchfw.register_engine
    class Slow(benchfw.Engine):
        name, framework = "slow", "torch"

        def compile(self, function, inputs):
            time.sleep(2)
            return function
"""


def test_a_set_up_that_stood_still_goes_on_when_the_timed_candidate_dies(tmp_path):
    flags = ["--fastest", "--engine=slow,dying", "--timeout=30"]
    rows = quick("--load", write(tmp_path / "dying.py", DYING), *flags).by("engine")
    assert (rows["dying"]["status"], rows["slow"]["status"]) == ("crashed", "ok")


#: Only in float32 does it sleep, so autocast is the fastest way.
SLEEPY = net(
    "self.layer = nn.Linear(32, 32)",
    """
    y = self.layer(x)
    __import__("time").sleep(0.02 * (y.dtype == torch.float32))
    return y
    """,
    "torch.randn(batch, 32)",
    "batch = 4",
)
AUTOCAST = ["--fastest", "--engine=pt", "--precision=bfloat16", "--opt=channels_last=off"]


def test_min_snr_decides_and_each_size_has_its_answer(tmp_path):
    file = write(tmp_path / "net.py", SLEEPY)
    rows = quick("model", file, *AUTOCAST, "--set=batch=2,8").rows
    assert [(r["config"], r["precision"]) for r in rows if r["best"]] == [
        ([2], "bfloat16"),
        ([8], "bfloat16"),
    ]
    assert [r["precision"] for r in rows if r["best_exact"]] == ["native"] * 2
    text = " ".join(benchfw("model", file, *AUTOCAST, "--min-snr=70", "--budget=0").stdout.split())
    assert "Fastest with the same results: pt as it stands" in text and "70 dB: the same." in text
    assert "Faster, but it loses too much: pt bfloat16" in text
    assert "the first layer below 70 dB is layer," in text


def run_without_benchfw(script):
    code = f"import runpy, sys; sys.modules['benchfw'] = None; runpy.run_path({str(script)!r})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd="/")
    assert done.returncode == 0, done.stderr
    *_, snr, us = done.stdout.splitlines()
    return float(snr.removesuffix(" dB")), float(us)


def test_the_script_needs_no_benchfw_has_the_reported_loss_and_overwrites_nothing(tmp_path):
    script = tmp_path / "fast.py"
    flags = ["model", write(tmp_path / "net.py", SLEEPY), *AUTOCAST, "--set=batch=6"]
    best = next(row for row in quick(*flags, "--script", script).rows if row["best"])
    snr, us = run_without_benchfw(script)
    assert snr == pytest.approx(best["snr_db"], abs=0.1) and us > 0
    assert "    with torch.autocast('cpu', torch.bfloat16):" in best["code"]
    assert all(line in script.read_text() for line in best["code"])
    script.write_text("mine")
    refused = quick(*flags, "--script", script)
    assert refused.status == 2 and "add --overwrite" in refused.stderr and not refused.stdout
    assert script.read_text() == "mine"


def written(tmp_path, monkeypatch, *targets, **flags):
    """The row of the one candidate, which is made to win, and what its script prints."""

    def whole(*arguments, usual=Examiner.whole):
        """It stays in the race also where this CPU has no kernels in its precision."""
        return replace((yield from usual(*arguments)), not_lowered=None)

    monkeypatch.setattr(Examiner, "whole", whole)
    monkeypatch.setattr(
        "benchfw._run.fastest.Fastest._chosen", lambda self, _: [*self._records][-1]
    )
    run = package.model if flags.pop("is_model", False) else package.run
    *_, row = run(*targets, fastest=True, budget=0, script=tmp_path / "fast.py", **flags)
    assert row.best and row.status == "ok", row.reason
    return row, run_without_benchfw(tmp_path / "fast.py")[0]


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("engine", "precision", "options"),
    [
        ("onnxruntime", "int8", {}),
        full("onnxruntime", "float16", {}),
        full("openvino", "int8", {}),
        full("pt-script", "native", {"channels_last": "on"}),
        full("pt-compile", "bfloat16", {"channels_last": "off", "freeze": "on"}),
    ],
)
def test_each_engine_s_script_gives_its_row_s_loss(
    tmp_path, monkeypatch, engine, precision, options
):
    file = write(tmp_path / "net.py", CONVOLUTIONAL.replace("nn.BatchNorm2d(8), ", ""))
    flags = {"engine": engine, "precision": precision, "opt": options, "is_model": True}
    row, snr = written(tmp_path, monkeypatch, file, **flags)
    assert snr == pytest.approx(row.snr_db, abs=0.1) and row.code


@pytest.mark.parametrize("engine", ["pt", full("pt-compile")])
def test_a_model_from_python_travels_beside_its_script(tmp_path, monkeypatch, engine):
    import torch

    class Net(torch.nn.Linear):
        def forward(self, x, scale=1):
            return torch.relu(super().forward(x)) * scale

    flags = {"engine": engine, "precision": "int8-weights", "opt": {"channels_last": "off"}}
    given = {"x": torch.randn(4, 32), "scale": 3}
    row, snr = written(tmp_path, monkeypatch, Net(32, 32), given, is_model=True, **flags)
    assert snr == pytest.approx(row.snr_db, abs=0.1) and (tmp_path / "fast-data.pkl").exists()


@pytest.mark.parametrize(("engine", "precision"), [("openvino", "int8"), ("jax", "native")])
@pytest.mark.full
def test_an_expression_s_script_draws_its_own_inputs(tmp_path, monkeypatch, engine, precision):
    flags = {"inputs": {"x": "8,1024", "w": "300,1024"}, "engine": engine, "precision": precision}
    row, snr = written(tmp_path, monkeypatch, "ops.linear(x, w)", **flags)
    assert snr == pytest.approx(row.snr_db, abs=0.1) if precision == "int8" else snr > 100
    assert not (tmp_path / "fast-data.pkl").exists()


def planned(*flags):
    lines = benchfw(*flags, "--fastest", "--dry-run", "--output=json").stdout.splitlines()
    axes = [json.loads(line)["axes"] for line in lines]
    return [" ".join([a["engine"], a["precision"], *(k for k in a if a[k] == "on")]) for a in axes]


def test_the_candidates_are_what_applies_and_given_axes_narrow_them():
    every = planned("expr", "F.relu(x)", "--input=x=4")
    assert every[0] == "pt native" and len(every) == len(set(every))
    assert {"pt native channels_last", "pt-compile native freeze", "openvino int8"} < set(every)
    assert "pt-compile int8 freeze" in every and "pt-compile int8" not in every
    assert not any(way.startswith(("jax", "tf", "pt-script int8")) for way in every)
    assert "jax native" in planned("swish", "--config=2,4")
    narrow = [
        "--engine=pt-compile",
        "--precision=int8",
        "--opt=freeze=off",
        "--opt=channels_last=off",
    ]
    assert planned("swish", "--config=2,4", *narrow) == ["pt native", "pt-compile int8"]
    assert not any(
        "int8" in w or "freeze" in w for w in planned("swish", "--config=2,4", "--mode=both")
    )


def test_what_cannot_win_is_not_compiled(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "cpu_has", lambda *_: False)
    flags = ["--fastest", "--engine=pt,pt-compile", "--opt=freeze=on", "--min-snr=150"]
    rows = quick("expr", "F.linear(x, w)", "--input=x=4,32", "--input=w=32,32", *flags).rows
    reasons = {row["precision"]: row["reason"] for row in rows if row["engine"] == "pt-compile"}
    assert "this CPU only emulates bfloat16; --precision=bfloat16" in reasons["bfloat16"]
    assert reasons["int8"].startswith("on pt, int8 gave only") and reasons["native"] is None


def test_a_candidate_that_ran_in_the_native_precision_is_left_out():
    native, half = quick("expr", "torch.exp(x)", "--input=x=64", *AUTOCAST).rows
    assert native["best"] and (half["precision"], half["status"]) == ("bfloat16", "skipped")
    assert "ran in float32" in half["reason"]


def test_what_an_extra_would_add_is_named(tmp_path):
    hide = write(tmp_path / "sitecustomize.py", "import sys; sys.modules['torchao'] = None")
    flags = ["--fastest", "--engine=pt", "--precision=int8", f"--env=PYTHONPATH={hide.parent}"]
    text = " ".join(benchfw("swish", "--config=2,4", "--budget=0", *flags).stdout.split())
    assert "An extra would add: pt int8" in text and "[quantize]" in text


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--script=a.py"], "--script is for --fastest"),
        (["--min-snr=20"], "--min-snr is for --fastest"),
        (["--fastest", "--min-snr=nan"], "--min-snr is a number of dB"),
        (["--fastest", "--best=M"], "takes no --best"),
        (["--fastest", "--baseline=engine=pt"], "takes no --baseline"),
        (["--fastest", "--script=a.py", "--set=M=1,2"], "this run has 2 sizes"),
        (["--fastest", "--script=a.py", "--mode=both"], "the forward pass alone"),
        (["--fastest", "--script=no/a.py"], "there is no folder"),
        (["--precision=int4"], "unknown precision 'int4'"),
    ],
)
def test_bad_flags_are_refused_before_anything_runs(tmp_path, flags, said):
    done = benchfw("swish", "--config=2,4", *flags, cwd=tmp_path)
    assert done.status == 2 and said in done.stderr and not list(tmp_path.iterdir())
