"""A real scheduler and real workers, with every port on 127.0.0.1."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import command
import numpy as np
import psutil
import pytest
from command import write
from planted import FAULTY, all_end, eventually, family, faulty, notes, running

import benchfw as package
from benchfw._results.store import read_run
from benchfw._run.cluster.heartbeats import Heartbeats
from benchfw._run.processes.lock import machine_lock

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals and /proc")
# Dask's client keeps threads and log handlers for the life of its process.
benchfw = partial(command.benchfw, own_process=True)
quick = partial(command.quick, own_process=True)
ROOT = str(Path(package.__file__).parents[1])


class Dask:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        found = folder / "scheduler.json"
        self.scheduler = self._start(
            "scheduler", "--port=0", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={found}"
        )
        eventually(lambda: found.exists() and found.read_text().rstrip().endswith("}"))
        self.address = json.loads(found.read_text())["address"]

    def _start(self, *arguments, env=None):
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, "--host=127.0.0.1", "--no-dashboard"],
                cwd=self.folder,
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)} | (env or {}),
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        process.log = log
        self.processes.append(process)
        return process

    def worker(self, machine, nanny=False, **env):
        """Workers with different locks stand in for different machines."""
        process = self._start(
            *("worker", self.address, "--nthreads=2", "--dashboard-address=127.0.0.1:0"),
            "--nanny" if nanny else "--no-nanny",
            env={"BENCHFW_LOCK": str(self.folder / machine), **env},
        )
        eventually(lambda: "Registered to" in process.log.read_text())
        return process

    def stop(self, *processes):
        for process in processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    cluster = Dask(tmp_path_factory.mktemp("dask"))
    yield cluster
    cluster.stop(*cluster.processes)


@pytest.fixture
def dask(shared):
    """The scheduler, with no workers."""
    yield shared
    shared.stop(*shared.processes[1:])


def test_a_case_is_checked_and_timed_on_a_worker(dask, tmp_path):
    dask.worker("one", PLANTED=str(dask.folder))
    done = quick(*faulty(tmp_path, "sound"), f"--cluster={dask.address}")
    (row,) = done.rows
    assert (done.status, row["check"]) == (0, "passed") and row["us"] > 0
    assert notes(dask.folder, "started")  # Only the Dask worker's processes write there.


@pytest.mark.full
def test_a_killed_workers_cases_run_elsewhere_and_are_recorded_once(dask, tmp_path):
    workers = [dask.worker("one"), dask.worker("two")]
    faults = ["gate1", "gate2", "abort", "a", "b"]
    saved = tmp_path / "run.jsonl"
    arguments = [*faulty(tmp_path, *faults), f"--cluster={dask.address}", "--save", saved]
    with running(*arguments, "--output=json") as run:
        eventually(lambda: len(notes(tmp_path, "waiting")) == 2)  # Both machines work at once.
        listening = psutil.Process(run.pid).net_connections()
        assert psutil.CONN_LISTEN not in [connection.status for connection in listening]
        orphans = family(workers[0].pid)
        dask.stop(workers[0])
        all_end(orphans)
        for gate in faults[:2]:
            (tmp_path / gate).touch()
        out, err = run.communicate(timeout=120)
    rows = [json.loads(line) for line in out.splitlines()]
    found = sorted((row["config"][0], row["status"]) for row in rows)
    assert found == sorted((fault, "crashed" if fault == "abort" else "ok") for fault in faults)
    assert len(read_run(saved).records) == 5
    assert "was lost; its cases will run again" in err and "Traceback" not in err
    eventually(lambda: not family(workers[1].pid), 20)  # The run's template has ended with it.


@pytest.mark.full
def test_one_machine_times_one_case_and_a_killed_client_leaves_nothing(dask, tmp_path):
    workers = [dask.worker("one"), dask.worker("one")]
    arguments = [*faulty(tmp_path, "a", "hang", "gate"), f"--cluster={dask.address}"]
    with running(*arguments) as run:
        eventually(lambda: notes(tmp_path, "pids"))
        used, unused = sorted((family(worker.pid) for worker in workers), key=len, reverse=True)
        assert not unused and not notes(tmp_path, "waiting")
        run.kill()
    all_end(used)


@pytest.mark.full
def test_work_travels_whole_and_avoids_a_busy_machine(dask, tmp_path, monkeypatch):
    dask.worker("busy", WHO="busy")
    dask.worker("free", nanny=True, WHO="free")
    source = write(
        tmp_path / "where.py",
        f"""
        import os
        import benchfw

        @benchfw.register_benchmark_class
        class Where(benchfw.Benchmark):
            def __init__(self, mode, device, dtype, N, side):
                super().__init__(mode, device, dtype)
                assert os.environ["WHO"] == "free"
                assert not os.path.exists(__file__)
                assert "MALLOC_TRIM_THRESHOLD_" not in os.environ
                self.x = self.randn([N])

            module = staticmethod(lambda: "where")
            default_configs = staticmethod(lambda: [[n, s] for n in (8, 16) for s in (1, 2)])

            def forward(self):
                return self.x * 2

        if "WHO" not in os.environ:
            os.remove({str(tmp_path / "where.py")!r})
        """,
    )
    with monkeypatch.context() as patch:
        patch.setenv("BENCHFW_LOCK", str(dask.folder / "busy"))
        lock = machine_lock(print)
        lock.__enter__()
    try:
        done = quick(
            *("--load", source, "--engine=numpy", "--mode=fwd", "--baseline=side=1"),
            f"--cluster={dask.address}",
        )
    finally:
        lock.__exit__(None, None, None)
    assert [row["status"] for row in done.rows] == ["ok"] * 4, done.stdout
    assert sum(row["ratio"] is not None for row in done.rows) == 2
    assert all(row["ceiling"] for row in done.rows)
    assert "waiting for another benchfw run" in done.stderr

    np.save(tmp_path / "x.npy", np.arange(3_000_000, dtype=np.float32))
    done = benchfw(
        *("expr", "x[:8] + 1", "--input", f"x={tmp_path / 'x.npy'}", "--engine=numpy"),
        *("--mode=fwd", "--budget=0", "--output=json", f"--cluster={dask.address}"),
    )
    assert [row["status"] for row in done.rows] == ["ok"], done.stderr
    assert "Warning" not in done.stderr


@pytest.mark.full
def test_a_machine_that_lacks_a_framework_or_a_plug_in_says_so(dask, tmp_path):
    (there := tmp_path / "there").mkdir()
    write(there / "sitecustomize.py", "import sys; sys.modules['jax'] = None")
    (here := tmp_path / "here" / "plug-1.dist-info").mkdir(parents=True)
    write(here / "METADATA", "Name: plug\nVersion: 1\n")
    write(here / "entry_points.txt", "[benchfw.plugins]\nplug = plug\n")
    write(here.parent / "plug.py", FAULTY)
    dask.worker("one", PYTHONPATH=os.pathsep.join([str(there), ROOT]))
    done = quick(
        *("faulty", "--engine=jax,numpy", "--mode=fwd", f"--cluster={dask.address}"),
        env={"PYTHONPATH": os.pathsep.join([str(here.parent), ROOT])},
    )
    assert [row["status"] for row in done.rows] == ["skipped"] * 2
    assert "package plug is not installed" in done.rows[1]["reason"]
    done = quick("layernorm", "--config=2,2,4,4", "--engine=jax", f"--cluster={dask.address}")
    assert all("JAX is not installed" in row["reason"] for row in done.rows) and done.rows


@pytest.mark.full
def test_a_frozen_workers_cases_run_elsewhere(dask, tmp_path):
    frozen = dask.worker("one")
    arguments = [*faulty(tmp_path, "gate", "a"), f"--cluster={dask.address}", "--timeout=10"]
    with running(*arguments, "--output=json") as run:
        eventually(lambda: notes(tmp_path, "waiting"))
        frozen.send_signal(signal.SIGSTOP)
        (tmp_path / "gate").touch()
        dask.worker("one")  # It would wait for the frozen one's lock.
        dask.worker("two")
        out, err = run.communicate(timeout=120)
    assert [json.loads(line)["status"] for line in out.splitlines()] == ["ok", "ok"]
    assert "has not answered for 10 s" in err and "froze; its cases will run again" in err
    assert "waiting for another benchfw run" not in err


@pytest.mark.full
def test_a_cluster_that_is_frozen_from_the_start_ends_the_run(dask, tmp_path):
    dask.worker("one").send_signal(signal.SIGSTOP)
    done = benchfw(*faulty(tmp_path, "a"), f"--cluster={dask.address}", "--timeout=1")
    assert done.status == 2 and "has not answered for 10 s" in done.stderr
    assert "has had no worker that answers for 1 s" in done.stderr


def test_a_worker_is_frozen_while_its_heartbeat_stands_still():
    beats = Heartbeats(timeout=600)
    assert beats.silent({"a": 5.0, "b": 5.0}, now=100) == set()
    assert beats.silent({"a": 5.0, "b": 6.0}, now=129) == set()
    assert beats.silent({"a": 5.0, "b": 6.0}, now=131) == {"a"}
    assert beats.silent({"a": 7.0, "b": 7.0}, now=900) == set()


@pytest.mark.full
def test_a_credential_travels_and_a_record_has_its_own_machines_facts(dask, tmp_path):
    dask.worker("one", nanny=True, MALLOC_ARENA_MAX="3")
    code = "x * (2 if __import__('os').environ['HF_TOKEN'][::-1] == 'terces_fh' else 1 / 0)"
    done = quick(
        *("expr", code, "--input=x=8", "--env=HF_TOKEN=hf_secret", f"--cluster={dask.address}"),
        *("--mode=fwd", "--profile", tmp_path),
        env={"MALLOC_ARENA_MAX": "5"},
    )
    (row,) = done.rows
    assert row["status"] == "ok" and "hf_secret" not in done.stdout + done.stderr
    inherited = row["environment"]["inherited"]
    assert "MALLOC_ARENA_MAX=3" in inherited and "MALLOC_TRIM_THRESHOLD_" not in inherited
    assert "aten::mul" in [op["name"] for op in row["profile"]] and list(tmp_path.glob("*.json"))


def test_a_worker_with_another_benchfw_is_named(dask, tmp_path):
    copy = tmp_path / "other" / "benchfw"
    shutil.copytree(Path(package.__file__).parent, copy)
    (copy / "_core" / "version.py").write_text('VERSION = "0.0.1"\n')
    dask.worker("one", PYTHONPATH=str(copy.parent))
    done = benchfw(*faulty(tmp_path, "a"), f"--cluster={dask.address}")
    assert done.status == 2
    assert f"has benchfw 0.0.1, and this is {package.__version__}" in done.stderr


@pytest.mark.full
def test_a_cluster_without_workers_is_waited_for_and_a_lost_scheduler_is_reported(tmp_path):
    own = Dask(tmp_path)
    try:
        with running(*faulty(tmp_path, "a", "gate"), f"--cluster={own.address}") as run:
            assert "waiting for a worker" in run.stderr.readline()
            own.worker("one")
            eventually(lambda: notes(tmp_path, "waiting"))
            own.stop(own.scheduler)
            out, err = run.communicate(timeout=120)
        all_end([notes(tmp_path, "waiting")[0][1]])
    finally:
        own.stop(*own.processes)
    assert run.returncode == 2
    assert err == f"benchfw: error: lost the Dask scheduler at {own.address}\n"
    assert "fault=a" in out


@pytest.mark.full
def test_an_unreachable_scheduler_costs_no_saved_run(tmp_path):
    saved = write(tmp_path / "run.jsonl", "an earlier run")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        done = benchfw(*faulty(tmp_path, "a"), "--cluster", address, "--save", saved, "--overwrite")
    assert done.status == 2
    assert f"cannot reach a Dask scheduler at {address}" in done.stderr
    assert saved.read_text() == "an earlier run"


@pytest.mark.parametrize("address", [" ", "nonsense://127.0.0.1", "tcp://127.0.0.1:port"])
def test_what_is_no_address_is_refused(address, tmp_path):
    done = benchfw(*faulty(tmp_path, "a"), "--cluster", address)
    assert done.status == 2 and "scheduler" in done.stderr
