"""`--watch`: what it runs again for, what it compares, and what it survives."""

import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from command import benchfw, command, write
from nets import net
from recipes import DOCS
from repositories import Repository, kernel
from watching import watched

import benchfw as package
from benchfw._results.store import read_run
from benchfw._run.watch import files, loop

QUICK = ("--load", "bench.py", "--mode=fwd", "--budget=0", "--output=json")
BENCH = """
import benchfw
from mine import double

benchfw.register_function({"x": "64,64"})(double)
"""
RIVALS = """
import benchfw
import torch
import mine as kernels

register = benchfw.register_function({"x": "64,64"})

@register
def plain(x):
    return x * 2

@register
def mine(x):
    return kernels.double(x)
"""


def body(code):
    imports = "os, torch" if "torch" in code else "os"
    return f"import {imports}\n\ndef double(x):\n    {code}\n"


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "bench.py", BENCH)
    write(tmp_path / "mine.py", kernel(1))
    return tmp_path


def revisions(outcome):
    return [row["revision"] for row in outcome.rows]


def test_a_saved_module_is_timed_beside_its_last_right_version(project):
    first, slower, wrong, faster = watched(
        project,
        QUICK,
        {"mine.py": kernel(30)},
        {"mine.py": kernel(0, factor=3)},
        {"mine.py": kernel(2)},
    )
    assert revisions(first) == [None] and "watching 2 files" in first.stderr
    assert revisions(slower) == ["last right", "as saved"] and "saved: mine.py" in slower.stderr
    assert slower.rows[1]["us"] > 30e3 and slower.rows[1]["ratio"] > 2
    (row,) = wrong.rows
    assert row["status"] == "mismatch" and "last right" in row["reason"]
    assert "start the command anew" in wrong.stderr
    # Not the wrong one between them, which took no time.
    assert faster.rows[0]["us"] > 30e3 and faster.rows[1]["ratio"] < 0.5


def test_it_survives_whatever_the_code_does(project):
    write(project / "mine.py", "def double(x:")
    syntax, right, crash, missing, mended = watched(
        project,
        QUICK,
        {"mine.py": kernel()},
        {"mine.py": body("os.abort()")},
        {"mine.py": "from later import double"},
        {"later.py": kernel(1)},
    )
    assert "mine.py:1: SyntaxError" in syntax.stderr and not syntax.stdout
    assert [row["status"] for row in right.rows] == ["ok"]
    assert [row["status"] for row in crash.rows] == ["crashed"]
    assert "No module named 'later'" in missing.stderr
    assert revisions(mended) == ["last right", "as saved"]


def test_rivals_stay_compared_and_only_changed_code_gets_a_pair(project):
    write(project / "bench.py", RIVALS)
    first, hard, second, own = watched(
        project,
        QUICK,
        {"mine.py": body("return torch.clamp(x * 2, max=50)")},
        {"mine.py": body("return torch.add(x, x)")},
        {"bench.py": RIVALS.replace("return x * 2", "return 2 * x")},
    )
    assert [row["status"] for row in first.rows] == ["ok", "ok"]
    assert [row["status"] for row in hard.rows] == ["ok", "mismatch"]
    assert hard.rows[1]["reason"].startswith("with large values")
    plain, mine, before, now = second.rows
    assert [row["benchmark"] for row in second.rows] == ["plain", "mine", "mine", "mine"]
    assert mine["comparison"]["baseline"] == plain["key"]
    assert now["comparison"]["baseline"] == before["key"] and before["us"] > 1e3
    assert [row["benchmark"] for row in own.rows[2:4]] == ["plain", "plain"]


def test_a_comment_is_no_change_of_code_but_an_indent_is(project):
    code = "def double(x):\n    if x.ndim:\n        x = x + x\n    x = x + 0\n    return x"
    source = BENCH.replace("from mine import double", code)
    write(project / "bench.py", source)
    _, commented, indented = watched(
        project,
        QUICK,
        {"bench.py": source.replace("x + x", "x + x  # Twice.\n")},
        {"bench.py": source.replace("x = x + 0", "    x = x + 0")},
    )
    assert revisions(commented) == [None]
    assert revisions(indented) == ["last right", "as saved"]


def test_a_name_that_comes_to_mean_another_function_is_changed_code(project):
    source = BENCH.replace(
        "from mine import double", "from numpy import sum as f\ndef double(x):\n    return f(x)"
    )
    write(project / "bench.py", source)
    _, second = watched(project, QUICK, {"bench.py": source.replace("sum", "mean")})
    assert [row["status"] for row in second.rows] == ["mismatch"]


def test_a_baseline_that_is_wrong_on_hard_inputs_fails_no_rival(project):
    crashes = "import os; return os.abort() if x.max() > 50 else x * 2"
    write(project / "bench.py", RIVALS.replace("return x * 2", crashes))
    (first,) = watched(project, QUICK)
    assert [row["status"] for row in first.rows] == ["crashed", "ok"]
    assert not first.rows[1]["notes"]


def test_a_source_file_that_is_saved_during_a_run_starts_that_anew(project):
    write(project / "kernel.c", "1")
    saves = "os.path.exists('.once') or (open('.once', 'w'), open('kernel.c', 'a').write('2'))"
    write(project / "mine.py", body(f"{saves}; return x * 2"))
    (first,) = watched(project, (*QUICK, "--build=true"))
    assert "saved: kernel.c" in first.stderr and len(first.rows) == 1


def test_an_edit_that_keeps_the_size_and_the_second_is_not_read_from_bytecode(project, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    path, before = project / "mine.py", (project / "mine.py").stat()

    def edit():
        assert list(project.glob("__pycache__/mine.*.pyc"))
        path.write_text(kernel(1, factor=3))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    _, edited = watched(project, (*QUICK, "--engine=numpy"), edit)
    assert edited.rows[0]["status"] == "mismatch"


def test_nor_is_a_module_that_the_build_writes(project, tmp_path_factory, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    library = tmp_path_factory.mktemp("library")
    (project / "mine.py").rename(project / "mine.inc")
    build = f"--build=cp mine.inc {library}/mine.py && touch -t 202001010000 {library}/mine.py"
    flags = (*QUICK, "--engine=numpy", f"--env=PYTHONPATH={library}", build)
    first, edited = watched(project, flags, {"mine.inc": kernel(1, factor=3)})
    assert first.rows[0]["status"] == "ok"
    assert edited.rows[0]["status"] == "mismatch"


def test_a_build_runs_for_each_saved_source_file(tmp_path):
    shutil.copytree(DOCS.parent / "examples" / "kernel", tmp_path, dirs_exist_ok=True)
    # Named in the file itself, it is imported once for all runs.
    write(tmp_path / "bench.py", "import torch\n" + (tmp_path / "bench.py").read_text())
    source = (tmp_path / "kernel.cpp").read_text()
    slow = source.replace("#include <algorithm>", "#include <algorithm>\n#include <unistd.h>")
    first, broken, tail, slower = watched(
        tmp_path,
        (*QUICK, "--set=N=48", "--build=./build.sh"),
        {"kernel.cpp": source + "oops"},
        {"kernel.cpp": source.replace("top < rows;", "top + block <= rows;")},
        {"kernel.cpp": slow.replace("Step step) {", "Step step) { usleep(20000);")},
    )
    assert [row["check"] for row in first.rows] == ["passed", "passed"]
    assert "failed with status 1" in broken.stderr and "oops" in broken.stderr
    assert "N=49" in tail.rows[1]["reason"]
    assert len(slower.rows) == 4, slower
    before, now = slower.rows[2:]
    assert before["us"] < 20e3 < now["us"]


def test_what_a_build_writes_itself_does_not_keep_it_running(project):
    build = "--build=echo 'int n;' > made.c; date +%N > log; echo . >> count"
    _, again = watched(project, (*QUICK, build), {"mine.py": kernel(2)})
    assert revisions(again) == ["last right", "as saved"]
    assert len((project / "count").read_text().split()) == 2


def test_the_saved_file_has_the_latest_run_that_loaded(project):
    edits = {"mine.py": kernel(30)}, {"mine.py": "def"}
    watched(project, (*QUICK, "--save=run.jsonl"), *edits)
    before, now = read_run(project / "run.jsonl").records
    assert before.us < now.us > 30e3
    for form in ("table", "markdown", "csv"):
        assert "as saved" in benchfw("report", project / "run.jsonl", f"--output={form}").stdout


def test_an_expression_runs_again_for_its_input_file(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(3, "float32"))
    first, second = watched(
        tmp_path,
        ("expr", "x + 1", "--input=x=x.npy", "--budget=0", "--output=json"),
        lambda: np.save(tmp_path / "x.npy", np.ones(6, "float32")),
    )
    assert second.rows[0]["bytes"]["sol"] == 2 * first.rows[0]["bytes"]["sol"]


def test_a_model_and_a_check_are_watched_too(project):
    write(project / "net.py", net("", "return x.sin()", "torch.rand(8)"))
    edit = {"net.py": net("", "return x.sin().relu()", "torch.rand(8)")}
    arguments = ("model", "net.py", "--budget=0", "--output=json")
    _, broken, second = watched(project, arguments, {"net.py": "class"}, edit)
    assert "SyntaxError" in broken.stderr
    names = [row["benchmark"].partition("_")[0] for row in second.rows]
    assert "relu" in names and revisions(second)[1:3] == ["last right", "as saved"]
    arguments = ("check", "--load=bench.py", "--mode=fwd", "--output=json")
    checks = watched(project, arguments, {"mine.py": body("os.abort()")})
    assert [each.rows[0]["status"] for each in checks] == ["ok", "crashed"]


def test_with_revisions_those_are_what_is_compared(tmp_path):
    Repository(tmp_path).commit(kernel())
    edit = {"kernels/__init__.py": kernel(30)}
    _, second = watched(tmp_path, (*QUICK, "--git=main,."), edit)
    assert revisions(second) == ["main", "."] and second.rows[1]["us"] > 30e3


@pytest.mark.skipif(os.name != "posix", reason="signals")
def test_a_save_ends_a_run_that_hangs_and_ctrl_c_ends_the_command(project):
    write(project / "mine.py", body("open('.hangs', 'w'); __import__('time').sleep(500)"))
    arguments = command(*QUICK, "--watch")
    with subprocess.Popen(arguments, cwd=project, stdout=-1, stderr=-1, text=True) as run:
        try:
            deadline = time.monotonic() + 120
            while not (project / ".hangs").exists():
                assert run.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            write(project / "mine.py", kernel())
            assert json.loads(run.stdout.readline())["status"] == "ok"
            run.send_signal(signal.SIGINT)
            assert run.wait(60) == 130 and "Traceback" not in run.stderr.read()
        finally:
            run.kill()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--save=a.jsonl", "--resume"], "--watch takes no --resume"),
        (["--print-kernel"], "--watch takes no --print-kernel"),
        (["--dry-run"], "--watch takes no --dry-run"),
        (["--engine=ptt"], "unknown engine"),
        (["--load=gone.py"], "cannot load gone.py"),
    ],
)
def test_what_no_save_can_mend_ends_the_command(project, flags, cause):
    done = benchfw(*QUICK, "--watch", *flags, cwd=project)
    assert done.status == 2 and cause in done.stderr


def test_without_a_file_it_runs_once():
    done = benchfw("expr", "x + 1", "--input=x=3", "--budget=0", "--watch")
    assert done.status == 0 and "passed" in done.stdout and "nothing to watch" in done.stderr


def test_from_python_ctrl_c_has_the_latest_results(project, monkeypatch, capsys):
    def interrupt(saved, look):
        raise KeyboardInterrupt

    monkeypatch.setattr(loop.files, "await_saves", interrupt)
    monkeypatch.chdir(project)
    with pytest.raises(KeyboardInterrupt) as caught:
        package.run(load="bench.py", mode="fwd", budget=0, watch=True)
    assert [result.benchmark for result in caught.value.results] == ["double"]
    assert "passed" in capsys.readouterr().out
    with pytest.raises(package.UsageError, match="which this process holds"):
        package.run(lambda x: x + 1, inputs={"x": (3,)}, watch=True)


def test_a_file_that_is_replaced_or_removed_counts_as_saved(tmp_path):
    path, watching = write(tmp_path / "a.py", "1"), files.Watched()
    watching.begin([str(path)])
    assert not watching.touched([])
    write(tmp_path / "new", "1").replace(path)
    assert watching.touched([]) == {str(path)}
    path.unlink()
    assert watching.touched([]) == {str(path)} and not watching.touched([])
