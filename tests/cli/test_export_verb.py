import json
import os
from pathlib import Path

import pyperf
import pytest
from factories import failed, record, run

from benchfw._cli.main import main
from benchfw._results.store import write_run


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run("run.jsonl", run([record(), failed(engine="tf")], planned=3))


@pytest.mark.parametrize("name", ["a.json", "a.json.gz"])
def test_pyperf_opens_the_file_and_what_is_missing_is_said(capsys, name):
    assert main(["export", "run.jsonl", "--format=pyperf", "--to", name]) == 0
    assert pyperf.Benchmark.load(name).mean() == pytest.approx(0.05)
    out, err = capsys.readouterr()
    assert not out and "no time: 1 error" in err and "2 of 3 cases" in err


def test_without_to_it_prints(capsys):
    assert main(["export", "run.jsonl", "--format=github-action"]) == 0
    assert [row["value"] for row in json.loads(capsys.readouterr().out)] == [50_000]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--format"),
        (["--format=google_benchmark"], "did you mean 'google-benchmark'"),
        (["--format=tf-test"], "binary"),
        (["--format=pyperf", "--to", "./run.jsonl"], "would overwrite"),
        (["--format=pyperf", "--to", "~/run.jsonl"], "would overwrite"),
        (["--format=pyperf", "--to", "run.jsonl/a.json"], "no folder"),
    ],
)
def test_wrong_usage_names_the_cause_and_changes_nothing(capsys, monkeypatch, arguments, cause):
    monkeypatch.setenv("HOME", os.getcwd())
    before = Path("run.jsonl").read_bytes()
    assert main(["export", "run.jsonl", *arguments]) == 2
    assert cause in capsys.readouterr().err
    assert (os.listdir(), Path("run.jsonl").read_bytes()) == (["run.jsonl"], before)
