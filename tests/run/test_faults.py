"""One bad case costs no other, and no process is left behind."""

import json
import os
import signal
import sys

import psutil
import pytest
from command import benchfw, quick, write
from planted import FAULTY, all_end, eventually, family, faulty, notes, running

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals and /proc")

either_way = pytest.mark.parametrize("env", [{}, {"BENCHFW_NO_FORK": "1"}], ids=["fork", "spawn"])


def at(statement):
    line = next(n for n, text in enumerate(FAULTY.splitlines(), 1) if statement in text)
    return f"faulty.py:{line}"


EXPECTED = {
    "raise": ("error", f"{at('RuntimeError')}: RuntimeError: planted"),
    "abort": ("crashed", f"killed by SIGABRT at {at('os.abort')}"),
    "segfault": ("crashed", "killed by SIGSEGV at faulty.py"),
    "exit": ("crashed", f"it called exit ({at('sys.exit')}"),
    "hard-exit": ("crashed", "exited with status 7; its last output: giving up"),
    "oom": ("crashed", "SIGKILL, most likely for want of memory"),
    "interrupt": ("error", "KeyboardInterrupt"),
    "fork-abort": ("crashed", "SIGABRT"),
    "stdin": ("error", "EOFError"),
    "flood": ("ok", None),
    "children": ("ok", None),
    "sound": ("ok", None),
}


def check(row, fault):
    status, reason = EXPECTED[fault]
    assert row["status"] == status, row
    assert reason in row["reason"] if reason else row["us"] > 0, row
    assert (row["us"] is None) == (status != "ok")


def pids(folder):
    return [pid for line in notes(folder, "pids") for pid in line]


@pytest.mark.parametrize(
    ("place", "faults"),
    [
        ("forward", EXPECTED),
        ("constructor", ["raise", "segfault", "children"]),
        pytest.param("constructor", EXPECTED, marks=pytest.mark.full),
    ],
    ids=["forward", "constructor", "constructor-all"],
)
def test_each_fault_has_its_own_row(tmp_path, place, faults):
    done = quick(*faulty(tmp_path, *faults, places=place))
    assert done.status == 1 and done.stderr == ""
    assert len(done.rows) == len(faults)
    for row in done.rows:
        check(row, row["config"][0])
    all_end(pids(tmp_path))


def test_without_fork_the_run_itself_starts_a_worker_that_gives_a_time(tmp_path):
    with running(*faulty(tmp_path, "gate"), "--output=json", env={"BENCHFW_NO_FORK": "1"}) as run:
        ((_, worker),) = eventually(lambda: notes(tmp_path, "waiting"))
        assert psutil.Process(worker).ppid() == run.pid  # A forked one's parent is a template.
        (tmp_path / "gate").touch()
        row = json.loads(run.communicate(timeout=120)[0])
    assert (run.returncode, row["check"]) == (0, "passed") and row["us"] > 0


@pytest.mark.full
def test_fresh_interpreters_report_the_same(tmp_path):
    faults = ["raise", "segfault", "hard-exit", "oom", "sound"]
    done = quick(*faulty(tmp_path, *faults), env={"BENCHFW_NO_FORK": "1"})
    for row, fault in zip(done.rows, faults, strict=True):
        check(row, fault)


@pytest.mark.parametrize("baseline", ["sound", "segfault"])
def test_partners_of_a_side_that_dies_while_timed_keep_their_times(tmp_path, baseline):
    faults = ["sound", "segfault", "raise", "oom", "flood"]
    done = quick(*faulty(tmp_path, *faults, places="timing"), f"--baseline=fault={baseline}")
    rows = {row["config"][0]: row for row in done.rows}
    for fault in faults:
        check(rows[fault], fault)
    compared = [fault for fault in faults if rows[fault]["ratio"]]
    assert compared == (["flood"] if baseline == "sound" else [])


def test_a_hang_times_out_and_takes_its_children_along(tmp_path):
    arguments = faulty(tmp_path, "hang", "sound", places="constructor,timing")
    done = quick(*arguments, "--baseline=fault=hang", "--timeout=4")
    assert [row["status"] for row in done.rows] == ["timeout", "ok"] * 2
    assert done.rows[0]["reason"] == "not finished after 4 s; --timeout allows more"
    all_end(pids(tmp_path))


def test_a_file_that_fails_on_import_has_a_row_while_the_rest_run(tmp_path):
    faults = ["raise", "segfault", "exit", "hard-exit", "oom", "hang"]
    loads = []
    for fault in faults:
        text = FAULTY.partition("@benchfw")[0] + f"strike({fault!r})\n"
        (tmp_path / fault).mkdir()
        loads += ["--load", write(tmp_path / fault / "faulty.py", text)]
    done = quick(*loads, *faulty(tmp_path, "sound"), "--timeout=4")
    assert done.status == 1
    *broken, hung, sound = done.rows
    for row, fault in zip(broken, faults[:-1], strict=True):
        check(row, fault)
    assert (hung["status"], sound["status"]) == ("timeout", "ok")
    all_end(pids(tmp_path / "hang"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 1\ndef (:\n", "bad.py:2: SyntaxError"),
        ("\nimport absent_module\n", "bad.py:2: ModuleNotFoundError"),
        ("import os\nos.abort()\n", "SIGABRT at bad.py:2"),
        ("x = 1\n", "it registers nothing"),
    ],
)
def test_a_broken_file_alone_is_wrong_usage(tmp_path, text, cause):
    done = benchfw("--load", write(tmp_path / "bad.py", text))
    assert done.status == 2 and cause in done.stderr and not done.stdout


@either_way
def test_nothing_outlives_a_killed_parent(tmp_path, env):
    arguments = [*faulty(tmp_path, "a", "b", "hang", places="timing"), "--baseline=fault=a"]
    # The order within a round is random; one of several tries has a side paused behind the hang.
    for _ in range(20):
        (tmp_path / "pids").unlink(missing_ok=True)
        with running(*arguments, env=env) as run:
            eventually(lambda: notes(tmp_path, "pids"))
            started = family(run.pid)
            paused = psutil.STATUS_STOPPED in [psutil.Process(pid).status() for pid in started]
            run.kill()
        assert set(pids(tmp_path)) <= set(started)
        all_end(started)
        if paused:
            return
    pytest.fail("no side was ever paused")


def test_nothing_outlives_a_parent_that_is_killed_during_an_import(tmp_path):
    file = write(tmp_path / "stuck.py", FAULTY + "strike('hang')\n")
    with running("--load", file) as run:
        eventually(lambda: notes(tmp_path, "pids"))
        started = family(run.pid)
        run.kill()
    all_end(started)


def test_a_killed_template_is_replaced(tmp_path):
    with running(*faulty(tmp_path, "gate", "sound"), "--output=csv") as run:
        worker = eventually(lambda: notes(tmp_path, "waiting"))[0][1]
        os.kill(psutil.Process(worker).ppid(), signal.SIGKILL)
        out, _ = run.communicate(timeout=120)
    _, first, second = out.splitlines()
    assert ",crashed," in first and ",ok," in second


def test_what_cannot_fit_is_refused_before_it_is_allocated(tmp_path):
    file = write(
        tmp_path / "outer.py",
        """
        import benchfw

        @benchfw.register_benchmark_class
        class Outer(benchfw.Benchmark):
            def __init__(self, mode, device, dtype, M, N):
                super().__init__(mode, device, dtype)
                self.M, self.N = M, N
                self.x, self.y = self.randn([M, 1]), self.randn([1, N])

            module = staticmethod(lambda: "outer")
            default_configs = staticmethod(lambda: [[2**22, 2**22], [2**44, 1]])

            def memory_workload(self):
                return {"sol": 4 * (self.M * self.N + self.M + self.N)}

            def forward(self):
                raise AssertionError("it was called")
        """,
    )
    output, inputs = quick("--load", file, "--engine=numpy", "--mode=fwd").rows
    for row, needed in [(output, "65,536.0 GiB"), (inputs, "131,072.0 GiB")]:
        assert row["status"] == "skipped"
        assert needed in row["reason"] and "iB is available" in row["reason"]
