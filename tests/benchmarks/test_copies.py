"""Every built-in file is an example: it uses the public API alone, and a copy of it runs."""

import ast
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from command import quick
from in_process import LocalWorker

import benchfw.benchmarks
from benchfw import Benchmark, benchmark, tensor_engine
from benchfw._binding.program import Program
from benchfw._core.case import Case, freeze
from benchfw._protocol import FirstSizes, Job, Source, SourceKind
from benchfw._sources import describe
from benchfw.benchmark import _REGISTRY

FILES = sorted(Path(benchfw.benchmarks.__file__).parent.glob("_[a-z]*.py"))
PUBLIC = {module.__name__: module.__all__ for module in (benchfw, benchmark, tensor_engine)}
each_file = pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)


@each_file
def test_a_file_uses_the_public_api_alone(file):
    private = {name for name in dir(Benchmark) if name[0] == "_" and name != "__init__"}
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            assert {alias.name for alias in node.names} <= {"numpy", *sys.stdlib_module_names}
        elif isinstance(node, ast.ImportFrom) and node.module in PUBLIC:
            assert {alias.name for alias in node.names} <= set(PUBLIC[node.module])
        elif isinstance(node, ast.ImportFrom):
            assert not node.level and node.module.partition(".")[0] in sys.stdlib_module_names
        assert not {getattr(node, field, None) for field in ("attr", "id", "name")} & private


@each_file
def test_a_copy_gives_the_same_benchmarks(file, tmp_path, monkeypatch):
    monkeypatch.setattr(_REGISTRY, "added", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = Source(SourceKind.FILE, str(tmp_path / file.name), file.read_bytes())
    copies = describe.contents(source, FirstSizes()).benchmarks
    module = f"benchfw.benchmarks.{file.stem}"
    originals = {name: cls for name, cls in _REGISTRY.built_in.items() if cls.__module__ == module}
    assert [copy.name for copy in copies] == list(originals) != []
    for copy, (name, cls) in zip(copies, originals.items(), strict=True):
        original = describe.benchmark_info(name, cls, None)
        assert replace(copy, source=None, digest=original.digest) == original
    name, cls = next(iter(originals.items()))
    small = Program(cls, Case(name, copies[0].configs[0])).benchmark.small_config()
    case = Case(name, freeze(small), mode="both")
    ours = LocalWorker(Job(case, benchmark_source=source)).examine()
    theirs = LocalWorker(Job(case), cls).examine()
    assert ours.checked.check == "passed"
    assert (ours.workload, ours.least_calls) == (theirs.workload, theirs.least_calls)


def test_a_copy_runs_from_the_command_line(tmp_path):
    copy = shutil.copy(FILES[0].with_name("_softmax.py"), tmp_path / "mine.py")
    done = quick("--load", copy, "--config=8,16", "--engine=numpy", "--mode=fwd")
    assert "replaces the built-in one" in done.stderr
    assert [(row["benchmark"], row["status"]) for row in done.rows] == [("softmax", "ok")]
