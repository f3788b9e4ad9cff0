"""A run that is stopped, as by Ctrl-Z, and goes on."""

import json
import signal
import sys
import time

import psutil
import pytest
from planted import eventually, faulty, notes, running

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="job control and /proc/locks")


def job(*arguments):
    """In a group of its own, as under a shell: the system drops Ctrl-Z for an orphaned group."""
    return running(*arguments, "--output=json", process_group=0)


def stop(run, name):
    run.send_signal(getattr(signal, name))
    eventually(lambda: is_stopped(run.pid))


def is_stopped(pid):
    return psutil.Process(pid).status() == psutil.STATUS_STOPPED


def row_of(run):
    return json.loads(run.communicate(timeout=120)[0])


@pytest.mark.parametrize("name", ["SIGTSTP", pytest.param("SIGSTOP", marks=pytest.mark.full)])
def test_the_time_of_a_stop_is_in_neither_the_time_out_nor_the_samples(tmp_path, name):
    saved = tmp_path / "run.jsonl"
    with job(*faulty(tmp_path, "gate", places="timing"), "--timeout=6", "--save", saved) as run:
        eventually(lambda: notes(tmp_path, "waiting"))
        stop(run, name)
        time.sleep(7)
        run.send_signal(signal.SIGCONT)
        time.sleep(0.2)  # A run that counts the stop gives up at once.
        (tmp_path / "gate").touch()
        assert row_of(run)["status"] == "ok"
    for replicate in json.loads(saved.read_text().splitlines()[-1])["replicates"]:
        assert max(replicate["samples_us"]) * replicate["calls_per_block"] < 5e6


def test_a_stopped_run_stops_its_case_and_lets_another_run_take_its_turn(tmp_path):
    with job(*faulty(tmp_path, "gate")) as first:
        ((_, worker),) = eventually(lambda: notes(tmp_path, "waiting"))
        with job(*faulty(tmp_path, "gate2")) as second:
            holder = f"process {first.pid} of {psutil.Process().username()}\n"
            assert second.stderr.readline().endswith(holder)
            stop(first, "SIGTSTP")
            eventually(lambda: len(notes(tmp_path, "waiting")) == 2)

            first.send_signal(signal.SIGCONT)
            assert f"process {second.pid} of" in first.stderr.readline()
            assert is_stopped(worker)
            (tmp_path / "gate2").touch()
            assert row_of(second)["status"] == "ok"
        (tmp_path / "gate").touch()
        assert row_of(first)["status"] == "ok"


@pytest.mark.full
def test_a_holder_that_could_not_let_go_is_named_as_stopped(tmp_path):
    with job(*faulty(tmp_path, "gate")) as first:
        eventually(lambda: notes(tmp_path, "waiting"))
        stop(first, "SIGSTOP")
        with job(*faulty(tmp_path, "other")) as second:
            assert second.stderr.readline().endswith(", which is stopped\n")
