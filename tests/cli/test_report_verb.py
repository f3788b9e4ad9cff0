import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from factories import failed, record, run
from report_samples import three

from benchfw._cli.main import main
from benchfw._reports.text.formats import OUTPUTS, render
from benchfw._results.store import write_run


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run("run.jsonl", three())


def refused(capsys, *arguments):
    assert main(["report", *arguments]) == 2
    out, err = capsys.readouterr()
    assert not out
    return err


@pytest.mark.parametrize("output", OUTPUTS)
def test_without_to_it_prints_the_run_again(capsys, output):
    assert main(["report", "run.jsonl", f"--output={output}"]) == 0
    assert capsys.readouterr().out == render(three(), output) + "\n"


def test_several_runs_are_printed_under_their_names(capsys):
    write_run("*new*.jsonl", run([failed()]))
    assert main(["report", "run.jsonl", "*new*.jsonl", "--output=markdown"]) == 0
    headings = [line for line in capsys.readouterr().out.splitlines() if line.startswith("###")]
    assert headings == ["### run.jsonl", r"### \*new\*.jsonl"]
    assert "one run" in refused(capsys, "run.jsonl", "*new*.jsonl", "--output=csv")


@pytest.mark.parametrize(
    ("name", "start"), [("a.html", b"<!doctype html>"), ("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml")]
)
def test_the_suffix_picks_the_format_and_json_output_will_do(capsys, name, start):
    Path("out.json").write_text(render(three(), "json"))
    Path(name).write_text("an earlier report")
    assert main(["report", "out.json", "--to", name]) == 0
    assert Path(name).read_bytes().lstrip().startswith(start)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--to", "a.pdf"], ".html, .png or .svg"),
        (["--to", "nowhere/a.html"], "there is no folder nowhere"),
        (["--to", "."], "it is a folder"),
        (["--to", ""], "needs a file name"),
        (["--to", "x" * 300 + ".svg"], "name too long"),
        (["--to", "a.html", "--output=csv"], "one of them"),
        (["absent.jsonl", "--to", "a.html"], "cannot read absent.jsonl"),
    ],
)
def test_wrong_usage_names_the_cause_and_writes_nothing(capsys, arguments, cause):
    assert cause in refused(capsys, "run.jsonl", *arguments)
    assert os.listdir() == ["run.jsonl"]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_overwritten(capsys, link):
    before = Path("run.jsonl").read_bytes()
    link("run.jsonl", "a.html")
    assert "would overwrite" in refused(capsys, "run.jsonl", "--to", "a.html")
    assert Path("run.jsonl").read_bytes() == before


def test_a_full_disk_leaves_the_earlier_report(capsys, monkeypatch):
    def fill(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    Path("a.html").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", fill)
    assert "cannot write a.html: No space" in refused(capsys, "run.jsonl", "--to", "a.html")
    assert sorted(os.listdir()) == ["a.html", "run.jsonl"]
    assert Path("a.html").read_text() == "earlier"


@pytest.mark.parametrize(("package", "name"), [("plotly", "a.html"), ("matplotlib", "a.png")])
def test_a_missing_extra_is_named(capsys, monkeypatch, package, name):
    monkeypatch.setitem(sys.modules, package, None)
    error = refused(capsys, "run.jsonl", "--to", name)
    assert f"needs {package}" in error and "[report]" in error


def test_no_framework_is_imported():
    write_run("new.jsonl", run([record()]))
    script = """import json, sys
from benchfw._cli.main import main
assert main(["report", "run.jsonl", "new.jsonl", "--to", "a.html"]) == 0
assert main(["export", "run.jsonl", "--format=pyperf", "--to", "a.json"]) == 0
print(json.dumps(list(sys.modules)))"""
    modules = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert not {"torch", "tensorflow", "jax", "matplotlib"} & set(modules)
