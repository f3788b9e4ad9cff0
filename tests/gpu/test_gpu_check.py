"""`scripts/gpu-check` says what is wrong, and runs without a GPU."""

import importlib.util
import json
import subprocess
import time

import pytest
from recipes import DOCS

SCRIPTS = DOCS.parent / "scripts"
ROW = {"desc": "pt: copy", "status": "ok", "check": "passed", "notes": [], "flags": []}
ROW |= {"us": 105.0, "device_us": 100.0, "config": ["add", 4096], "ceiling": 3000.0}


def problems(row=(), theirs=()):
    """Of the comparison with other tools, given both sides' output."""
    spec = importlib.util.spec_from_file_location("gpu_check", SCRIPTS / "gpu_check.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    part = script.Part("other tools", "cuda", time.monotonic() + 60)
    ours = [ROW | {"check": "unchecked"}, ROW | {"check": "unchecked"} | dict(row)]
    outputs = [ours, [{"us": [101.0] * 2, "copy": 3050.0} | dict(theirs)]]
    part.python = lambda *arguments: outputs.pop(0)
    script.other_tools(part)
    return part.problems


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
def test_a_missing_gpu_is_wrong(tmp_path):
    status, findings, _ = gpu_check(tmp_path, "--device=cuda:63", "--only=main")
    assert status == 1 and "main job: WRONG" in findings and "no cuda:63" in findings
