"""Interrupts, kills, resuming, and files and pipes that take no more."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from command import benchfw, command, quick
from planted import FAULTY, all_end, eventually, family, faulty, notes, running

from benchfw._results.store import read_run, write_run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals, ptys and /dev/full")


def faults_in(path):
    return [record.case.config[0] for record in read_run(path).records]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_prints_what_has_finished(tmp_path, name):
    saved = tmp_path / "run.jsonl"
    arguments = [*faulty(tmp_path, "first", "second", "gate", "last"), "--save", saved]
    # A shell's background job, and so perhaps pytest, ignores SIGINT.
    with running(*arguments, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as run:
        eventually(lambda: notes(tmp_path, "waiting"))
        started = family(run.pid)
        run.send_signal(signal.Signals[name])
        out, err = run.communicate(timeout=60)
    assert run.returncode == 130
    assert "first" in out and "second" in out and "last" not in out
    assert "interrupted" in err and "Traceback" not in err
    assert faults_in(saved) == ["first", "second"]
    all_end(started)


def test_a_killed_run_resumes_with_only_what_is_missing(tmp_path):
    saved, faults = tmp_path / "run.jsonl", ["first", "raise", "gate", "last"]
    arguments = [*faulty(tmp_path, *faults), "--save", saved]
    with running(*arguments) as run:
        eventually(lambda: notes(tmp_path, "waiting"))
        other = benchfw(*arguments, "--overwrite")
        assert other.status == 2 and "another run is saving" in other.stderr
        run.kill()
    before = read_run(saved).records
    assert faults_in(saved) == faults[:2]
    with saved.open("a") as file:
        file.write('{"desc": "numpy: faulty_fwd')  # The kill came in the middle of a write.
    (tmp_path / "gate").touch()
    (tmp_path / "started").unlink()

    done = quick(*arguments, "--resume")
    assert "2 of 4 cases are done" in done.stderr
    assert [row["config"][0] for row in done.rows] == faults_in(saved) == faults
    assert {line[0] for line in notes(tmp_path, "started")} == {"gate", "last"}
    assert read_run(saved).records[:2] == before


def test_half_a_comparison_is_measured_again_whole(tmp_path):
    saved = tmp_path / "run.jsonl"
    arguments = [*faulty(tmp_path, "a", "b"), "--baseline=fault=a", "--save", saved]
    quick(*arguments, "--resume")  # With no file yet, it starts one.
    saved.write_text("".join(saved.read_text().splitlines(keepends=True)[:-1]))
    done = quick(*arguments, "--resume")
    assert "0 of 2 cases are done" in done.stderr
    assert done.rows[1]["ratio"] and faults_in(saved) == ["a", "b"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert quick(*faulty(folder, "a"), "--save", folder / "run.jsonl").status == 0
    return read_run(folder / "run.jsonl")


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"host": "00000000"}, "it was measured on another machine"),
        ({"numpy": "0.1"}, "it was measured with numpy 0.1, and this is"),
        ({"benchfw": "0.0.1"}, "it was measured with benchfw 0.0.1"),
        ({"inherited": "MALLOC_ARENA_MAX=1"}, "its inherited variables were MALLOC_ARENA_MAX=1"),
        ("source", "the source of faulty has changed"),
        ("seed", "its seed was 0, and this run's is 1"),
        ("cases", "which this command does not run"),
        ("unasked", "already exists; add --resume"),
    ],
)
def test_a_saved_run_is_left_alone_unless_it_fits(tmp_path, finished, change, why):
    saved, (record,) = tmp_path / "run.jsonl", finished.records
    if isinstance(change, dict):
        record = replace(record, environment={**record.environment, **change})
    write_run(saved, replace(finished, records=(record,)))
    content = saved.read_bytes()
    arguments = faulty(tmp_path, "b" if change == "cases" else "a", "c")
    if change == "source":
        (tmp_path / "faulty.py").write_text(FAULTY.replace("self.x * 2", "self.x * 3"))
    arguments += ["--seed=1"] * (change == "seed") + ["--resume"] * (change != "unasked")
    done = benchfw(*arguments, "--save", saved)
    assert done.status == 2 and why in done.stderr
    assert saved.read_bytes() == content and not notes(tmp_path, "started")


def test_an_unwritable_path_fails_before_anything_runs(tmp_path):
    done = benchfw(*faulty(tmp_path, "a"), "--save", tmp_path / "faulty.py" / "run.jsonl")
    assert done.status == 2 and "cannot save to" in done.stderr
    assert not notes(tmp_path, "started")


def test_a_full_disk_keeps_what_was_saved_and_prints_the_rest(tmp_path, finished):
    import resource

    saved = tmp_path / "run.jsonl"
    write_run(saved, finished)
    room = saved.stat().st_size + 300
    with running(
        *(*faulty(tmp_path, "a", "second", "third"), "--save", saved, "--overwrite"),
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    ) as run:
        out, err = run.communicate(timeout=120)
    assert run.returncode == 2 and "--resume goes on" in err and "Traceback" not in err
    assert faults_in(saved) == ["a"] and "second" in out


@pytest.mark.full
def test_output_that_goes_nowhere_gets_a_sentence(tmp_path):
    saved = tmp_path / "run.jsonl"
    with running(*faulty(tmp_path, "a", "b"), "--output=json", "--save", saved) as run:
        run.stdout.close()
        err = run.stderr.read()
        assert run.wait() == 2
    assert "its reader closed the pipe" in err and len(err.splitlines()) == 1
    assert faults_in(saved) == ["a"]
    with open("/dev/full", "w") as full, running(*faulty(tmp_path, "a"), stdout=full) as run:
        assert "No space left on device" in run.stderr.read() and run.wait() == 2


@pytest.mark.full
def test_a_second_run_says_that_it_waits_and_then_gets_its_turn(tmp_path):
    with running(*faulty(tmp_path, "gate", "gate2")) as first:
        eventually(lambda: notes(tmp_path, "waiting"))
        with running(*faulty(tmp_path, "other"), "--output=json") as second:
            assert "waiting for another benchfw run" in second.stderr.readline()
            assert {line[0] for line in notes(tmp_path, "started")} == {"gate"}
            (tmp_path / "gate").touch()
            # The first run's next case never ends, so this passes only if runs take turns.
            assert json.loads(second.communicate(timeout=120)[0])["status"] == "ok"
        assert first.poll() is None


def test_progress_shows_on_a_terminal(tmp_path):
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    arguments = command(*faulty(tmp_path, "a", "b"), "--output=json")
    done = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=theirs, text=True)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert b"0/2" in shown and b"case" in shown
    assert len([json.loads(line) for line in done.stdout.splitlines()]) == 2
