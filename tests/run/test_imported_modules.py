"""`--resume` notices a change in a module that the benchmark imports."""

import importlib
import sys
from dataclasses import replace

import pytest
from command import quick, write
from factories import record, run
from planted import FAULTY, faulty

from benchfw._plan.callers_code import add_rivals
from benchfw._plan.grouping import plan
from benchfw._plan.request import Request
from benchfw._reports.text.changes import differences
from benchfw._results.compare import compare_runs
from benchfw._results.sources import own_part
from benchfw._results.store import read_run, write_run
from benchfw._run.discovery import open_catalogue, places_for, read_source
from benchfw._sources.inputs import pattern


def test_resume_refuses_a_changed_module_unless_the_run_has_no_digest_of_it(tmp_path):
    arguments = [*faulty(tmp_path, "a"), "--save", saved := tmp_path / "run.jsonl", "--resume"]
    write(tmp_path / "faulty.py", "import kernel\n" + FAULTY)
    write(tmp_path / "kernel.py", "SCALE = 2")
    quick(*arguments)
    assert "1 of 1 cases are done" in quick(*arguments).stderr
    write(tmp_path / "kernel.py", "SCALE = 30")
    before, done = saved.read_bytes(), quick(*arguments)
    assert done.status == 2 and "a module that faulty imports has changed" in done.stderr
    assert saved.read_bytes() == before

    old = read_run(saved)
    records = tuple(replace(each, source=own_part(each.source)) for each in old.records)
    write_run(saved, replace(old, records=records), overwrite=True)
    assert "1 of 1 cases are done" in quick(*arguments).stderr


@pytest.mark.parametrize(
    "statement",
    [
        "from . import outer",
        "import importlib; importlib.import_module('outer')",
        "def later():\n    import outer",
    ],
)
def test_every_way_to_import_counts_and_nothing_else(tmp_path, statement):
    def digest():
        return open_catalogue([read_source(file)], print).benchmarks["faulty"].digest

    file = write(tmp_path / "faulty.py", f"{FAULTY}\n{statement}\n")
    (tmp_path / "project").mkdir()
    write(tmp_path / "outer.py", "def later():\n    from project.inner import SCALE")
    write(tmp_path / "project" / "inner.py", "SCALE = 2")
    first = digest()
    write(tmp_path / "project" / "unused.py", "SCALE = 2")
    assert digest() == first
    write(tmp_path / "project" / "inner.py", "SCALE = 30")
    assert digest() != first


@pytest.mark.full
def test_each_pythonpath_has_its_own_modules(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        write(tmp_path / name / "kernel.py", f"NAME = {name!r}")
    file = write(tmp_path / "faulty.py", "import kernel\n" + FAULTY)
    request = Request(env={"PYTHONPATH": [str(tmp_path / name) for name in "ab"]})
    catalogue = open_catalogue([read_source(file)], print, places=places_for(request, {}))
    first, second = plan(catalogue, request)[0].tasks
    assert first.benchmark.digest != second.benchmark.digest


def test_the_modules_of_a_callers_function_count(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path / "callers_kernel.py", "SCALE = 2")
    kernel = importlib.import_module("callers_kernel")

    def digest():
        catalogue = open_catalogue([], print)
        add_rivals(catalogue, Request(), [("f", lambda x: x * kernel.SCALE)], [pattern("x", "8")])
        return catalogue.benchmarks["f"].digest

    try:
        first = digest()
        assert digest() == first
        write(tmp_path / "callers_kernel.py", "SCALE = 30")
        assert digest() != first
    finally:
        del sys.modules["callers_kernel"]


@pytest.mark.parametrize(("old", "edited"), [("9c1f", False), ("9c1f+aa", True), ("77", True)])
def test_compare_holds_a_run_to_the_parts_that_it_has(old, edited):
    said = differences(compare_runs(run([record(source=old)]), run([record(source="9c1f+bb")])))
    assert said == ["The source code differs for layernorm."] * edited
