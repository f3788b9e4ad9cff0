"""`scripts/gpu-check` says what is wrong, and runs without a GPU."""

import importlib.util
import json
import subprocess
import time

import pytest
from recipes import DOCS

from benchfw._worker import device_clock

SCRIPTS = DOCS.parent / "scripts"
ROW = {"desc": "pt: copy", "status": "ok", "check": "passed", "notes": [], "flags": []}
ROW |= {"us": 105.0, "device_us": 100.0, "config": ["add", 4096], "ceiling": 3000.0}
ROW |= {"sol": None, "options": {}}


def loaded_script():
    spec = importlib.util.spec_from_file_location("gpu_check", SCRIPTS / "gpu_check.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    return script


def problems_of(name, *outputs):
    """Of that part on a GPU, given the rows that each of its commands prints."""
    script, left = loaded_script(), list(outputs)
    part = script.Part(name, "cuda", time.monotonic() + 60)
    part.python = lambda *arguments: left.pop(0)
    script._parts(on_gpu=True)[name](part)
    return part.problems


def problems(row=(), theirs=()):
    """Of the comparison with other tools, given both sides' output."""
    ours = [ROW | {"check": "unchecked"}, ROW | {"check": "unchecked"} | dict(row)]
    return problems_of("other tools", ours, [{"us": [101.0] * 2, "copy": 3050.0} | dict(theirs)])


@pytest.mark.parametrize(
    ("row", "theirs", "words"),
    [
        ({}, {}, []),
        ({"device_us": 4.0}, {"us": [101.0, 9.0]}, []),
        ({"device_us": 110.0}, {}, ["is 1.089; target 0.95 to 1.05"]),
        ({}, {"copy": 3300.0}, ["is 0.909; target at least 0.95"]),
        ({"device_us": None}, {}, ["no device time"]),
        ({"us": 50.0}, {}, ["exceed the host's"]),
        ({"flags": ["above-ceiling"]}, {}, ["above the ceiling"]),
        ({"status": "mismatch", "reason": "off"}, {"us": [101.0]}, ["mismatch: off"]),
        ({"status": "skipped", "reason": "no cuda:0"}, {"us": [101.0]}, ["skipped: no cuda"]),
    ],
)
def test_figures_are_held_to_their_targets(row, theirs, words):
    found = problems(row, theirs)
    assert len(found) == len(words) and all(map(str.__contains__, found, words)), found


@pytest.mark.parametrize(
    ("jax_cold_us", "missed"), [(9.0, []), (107.0, ["cold, JAX over PyTorch"])]
)
def test_a_jax_time_is_held_against_pytorch_s(jax_cold_us, missed):
    times = {("pt", "warm"): 4, ("jax", "warm"): 5, ("pt", "cold"): 7, ("jax", "cold"): jax_cold_us}
    rows = [ROW | {"engine": e, "cache": c, "device_us": us} for (e, c), us in times.items()]
    found = problems_of("JAX against PyTorch", rows)
    assert [problem.partition(" is ")[0] for problem in found] == missed


NOT_QUEUED = {"device_us": None, "notes": [device_clock._NOT_QUEUED]}
FEW, MANY = ({"check": "unchecked", "config": [n], "us": 1200.0} for n in (8, 200))
OP, STEP = {"pass_us": 5.0}, {"phase": "decode", "tokens_per_s": 1e4}
WINNER, LOSER = ({"best": wins, "best_exact": wins} for wins in (True, False))


@pytest.mark.parametrize(
    ("name", "rows", "words"),
    [
        ("launch queue", [FEW | {"device_us": 16}, MANY | {"device_us": 400}], None),
        ("launch queue", [FEW | {"device_us": 16}, MANY | {"device_us": 900}], "is 2.250"),
        ("launch queue", [FEW | {"device_us": 48}, MANY | NOT_QUEUED], "no device time"),
        ("a model", [{"check": "unchecked"}, OP], None),
        ("a model", [NOT_QUEUED, OP], "the whole pass has no device time"),
        ("a model", [{}, {"pass_us": None}], "inside the pass"),
        ("a decoding step", [STEP | NOT_QUEUED], None),
        ("a decoding step", [STEP | {"device_us": None}], "no device time"),
        ("a decoding step", [STEP | {"check": "unchecked"}], "no decoding step"),
        ("fastest", [LOSER, WINNER], None),
        ("fastest", [LOSER, WINNER | {"best": False}], "0 rows are marked best,"),
        ("fastest", [LOSER, WINNER, {"status": "error", "reason": "busy"}], "error: busy"),
    ],
)
def test_each_part_says_what_is_wrong_with_its_rows(name, rows, words):
    saving_the_model = [[{}]] if name == "a decoding step" else []
    found = problems_of(name, *saving_the_model, [ROW | row for row in rows])
    assert [words in problem for problem in found] == ([True] if words else []), found


@pytest.mark.parametrize(("compute_mode", "alone"), [("0", False), ("3", True)])
def test_parts_take_turns_on_an_exclusive_card(drivers, monkeypatch, compute_mode, alone):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(drivers[False]))
    monkeypatch.setenv("SIM_COMPUTE_MODE", compute_mode)
    assert (loaded_script()._parts_at_once("cuda") == 1) == alone


def gpu_check(folder, *arguments):
    command = [SCRIPTS / "gpu-check", "--out", folder, *arguments]
    status = subprocess.run(command, capture_output=True).returncode
    rows = [json.loads(line) for line in (folder / "rows.jsonl").read_text().splitlines()]
    return status, (folder / "findings.md").read_text(), rows


@pytest.mark.full
def test_parts_run_on_a_cpu(tmp_path):
    status, findings, rows = gpu_check(tmp_path, "--device=cpu", "--only=tools", "--only=Triton")
    assert status == 0 and "2 of 2 parts are right" in findings, findings
    assert {row["benchmark"] for row in rows} == {"against_do_bench", "triton_softmax"}


@pytest.mark.full
@pytest.mark.parametrize("word", ["against", "queue", "model", "decoding", "fastest"])
def test_a_part_runs_on_a_cpu_without_a_network(tmp_path, monkeypatch, word):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    status, findings, rows = gpu_check(tmp_path, "--device=cpu", f"--only={word}")
    assert status == 0 and "1 of 1 parts are right" in findings and len(rows) > 1, findings


@pytest.mark.full
def test_a_missing_gpu_is_wrong(tmp_path):
    status, findings, _ = gpu_check(tmp_path, "--device=cuda:63", "--only=normalization")
    assert status == 1 and "normalization: WRONG" in findings and "no cuda:63" in findings
