"""Benchmark files with faults planted in them, and ways to watch a run from outside."""

import contextlib
import json
import os
import subprocess
import time

import psutil
from command import command

#: `fault` says what goes wrong and `place` where. With no bandwidth, no ceiling is measured.
FAULTY = """\
import ctypes, json, os, signal, subprocess, sys, time
import benchfw

HERE = os.environ.get("PLANTED") or os.path.dirname(__file__)
SLEEP = [sys.executable, "-I", "-S", "-c", "import time; time.sleep(600)"]


def note(name, *values):
    with open(os.path.join(HERE, name), "a") as file:
        file.write(json.dumps(values) + "\\n")


def wait_for(name):
    while not os.path.exists(os.path.join(HERE, name)):
        time.sleep(0.02)


def strike(fault):
    if fault == "raise":
        raise RuntimeError("planted")
    elif fault == "abort":
        os.abort()
    elif fault == "segfault":
        ctypes.string_at(0)
    elif fault == "exit":
        sys.exit(0)
    elif fault == "hard-exit":
        print("giving up")
        os._exit(7)
    elif fault == "oom":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "interrupt":
        raise KeyboardInterrupt
    elif fault == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        note("pids", os.getpid(), subprocess.Popen(SLEEP).pid)
        ctypes.PyDLL(None).sleep(600)  # Holds the GIL.
    elif fault == "flood":
        for stream in (1, 2):
            os.write(stream, b"\\xff{not json}" * 1_000_000)
    elif fault == "children":
        note("pids", *(subprocess.Popen(SLEEP, start_new_session=own).pid for own in (0, 1)))
    elif fault == "fork-abort":  # The child keeps the worker's pipes open.
        if os.fork() == 0:
            note("pids", os.getpid())
            time.sleep(600)
        time.sleep(0.1)
        os.abort()
    elif fault == "stdin":
        input()
    elif fault.startswith("gate"):
        note("waiting", fault, os.getpid())
        wait_for(fault)


@benchfw.register_benchmark_class
class Faulty(benchfw.Benchmark):
    calls = 0

    def __init__(self, mode, device, dtype, fault, place):
        super().__init__(mode, device, dtype)
        self.x = self.randn([8])
        self.fault, self.place = fault, place
        note("started", fault, place, os.getpid())
        if place == "constructor":
            strike(fault)

    @staticmethod
    def module():
        return "faulty"

    @staticmethod
    def default_configs():
        return [["sound", "forward"]]

    def memory_workload(self):
        return {"sol": None, "algorithmic": None}

    def forward(self):
        Faulty.calls += 1
        # No check makes so many calls.
        if Faulty.calls == {"forward": 1, "timing": 200}.get(self.place):
            strike(self.fault)
        return self.x * 2
"""


def faulty(folder, *faults, places="forward"):
    """The arguments that run these faults, quickly."""
    (folder / "faulty.py").write_text(FAULTY)
    axes = ["--set", "fault=" + ",".join(faults), "--set", f"place={places}"]
    return ["--load", folder / "faulty.py", "--engine=numpy", "--mode=fwd", "--budget=0", *axes]


def notes(folder, name):
    file = folder / name
    lines = file.read_text().splitlines(keepends=True) if file.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def family(pid):
    return [child.pid for child in psutil.Process(pid).children(recursive=True)]


def all_end(pids):
    assert pids
    eventually(lambda: not any(map(alive, pids)), 20)


@contextlib.contextmanager
def running(*arguments, env=None, **options):
    """benchfw in the background."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen(command(*arguments), env=os.environ | (env or {}), **pipes | options)
    with process:
        try:
            yield process
        finally:
            process.kill()
