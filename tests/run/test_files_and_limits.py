"""Loaded files as editors save them, crowded working directories, locks and cgroups."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from command import benchfw, quick, write
from planted import FAULTY, faulty

from benchfw._core import machine
from benchfw._core.errors import UsageError
from benchfw._plan.grouping import plan
from benchfw._plan.request import Request
from benchfw._run.discovery import open_catalogue, read_source
from benchfw._run.host import host_environment
from benchfw._run.processes import lock
from benchfw._run.processes.interpreters import threads_of

posix = pytest.mark.skipif(os.name != "posix", reason="flock and /dev/zero")


def test_every_spelling_of_a_file_is_the_same_benchmark(tmp_path):
    text = '"""Größe in µs."""\n' + FAULTY
    folder = tmp_path / "mes données (2)"
    folder.mkdir()
    found = set()
    for content in [
        text.encode(),
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode("utf-16"),
        ("\n\n" + text + "\n\n").encode("cp1252"),
    ]:
        (file := folder / "é b.py").write_bytes(content)
        info = open_catalogue([read_source(file)], print).benchmarks["faulty"]
        found.add((info.summary, info.digest, info.configs))
    assert [summary for summary, *_ in found] == ["Größe in µs."]
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    sound, crashed = quick("--load", file, *faulty(tmp_path, "sound", "abort")[2:]).rows
    assert sound["status"] == "ok" and "SIGABRT at é b.py:" in crashed["reason"]


@posix
def test_a_source_without_an_end_is_refused():
    with pytest.raises(UsageError, match="larger than 16 MiB"):
        read_source("/dev/zero")


@posix
def test_an_array_file_larger_than_memory_is_refused_unread(tmp_path):
    with (path := tmp_path / "x.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**39,)}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + 2**41)  # A hole, which takes no room on the disk.
    done = benchfw("expr", "x * 2", f"--input=x={path}")
    path.unlink()
    assert done.status == 2 and "x.npy does not fit in memory: it has 2,048.0 GiB" in done.stderr


def test_too_many_cases_are_refused_before_they_are_expanded():
    axes = [f"--set={name}=1:9000:1" for name in "NCHW"]
    done = benchfw("layernorm", *axes, own_process=True)
    assert done.status == 2 and "limit" in done.stderr


@pytest.mark.full
def test_the_working_directory_hides_no_library_and_can_be_imported(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "benchmarks").mkdir()
    for name in ["random", "numpy", "json", "typing", "statistics", "signal", "torch/__init__"]:
        write(tmp_path / f"{name}.py", "raise RuntimeError('the wrong module')")
    write(tmp_path / "my_project.py", "")
    write(tmp_path / "benchmarks" / "faulty.py", "import my_project\n" + FAULTY)
    done = quick("--load", "benchmarks/faulty.py", "--mode=fwd", cwd=tmp_path, own_process=True)
    assert [(row["engine"], row["status"]) for row in done.rows] == [("pt", "ok")]


@posix
def test_another_users_lock_file_still_locks(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o1777)
        monkeypatch.setenv("BENCHFW_LOCK", path := os.path.join(folder, "lock"))
        Path(path).touch(0o444)
        notices, root = [], os.geteuid() == 0
        with lock._locked(path, lock._try_lock):
            if root:  # Who could write to any file.
                os.seteuid(65534)
            try:
                with pytest.raises(lock.Busy), lock.machine_lock(notices.append, patience=0):
                    pass
            finally:
                if root:
                    os.seteuid(0)
    (notice,) = notices
    assert notice.startswith("waiting for another benchfw run on this machine")


def test_a_lock_that_cannot_be_made_is_a_notice(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFW_LOCK", str(tmp_path / "absent" / "lock"))
    notices = []
    with lock.machine_lock(notices.append):
        assert "other runs may disturb this one" in notices[0]


GIB = 2**30
CGROUPS = {
    "version 2, limited by an ancestor": (
        "0::/jobs/7",
        {
            "jobs/cpu.max": "250000 100000",
            "jobs/memory.max": 4 * GIB,
            "jobs/memory.stat": f"anon {GIB}\nfile {2 * GIB}\nshmem 0",
            "jobs/7/cpu.max": "max 100000",
            "jobs/7/memory.max": "max",
        },
        (2, 4 * GIB, 3 * GIB),
    ),
    "version 2, half a core": ("0::/", {"cpu.max": "50000 100000"}, (1, None, 2**63)),
    "version 1, a container that sees the host's paths": (
        "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n1:name=systemd:/\n0::/",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 300000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 2 * GIB,
            "memory/memory.stat": f"shmem 1\ntotal_rss {GIB // 2}\ntotal_shmem {GIB // 2}",
        },
        (3, 2 * GIB, GIB),
    ),
    "version 1, no limits": (
        "5:cpu:/\n4:memory:/",
        {
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 9223372036854771712,
        },
        (8, None, 2**63),
    ),
}


@pytest.mark.parametrize("name", CGROUPS)
def test_cgroup_limits(tmp_path, monkeypatch, name):
    membership, files, expected = CGROUPS[name]
    for path, content in {"self/cgroup": membership, **files}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_PROC", tmp_path)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "allowed_cpus", lambda: list(range(8)))
    assert (machine.cores(), machine.memory_limit(), machine.memory_headroom()) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="affinity")
def test_cores_respect_affinity():
    allowed = os.sched_getaffinity(0)
    assert host_environment()["cores"] == str(machine.cores())
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert (machine.cores(), host_environment()["cores"]) == (1, "1")
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's topology")
def test_the_default_thread_count_is_the_physical_cores(tmp_path, monkeypatch):
    for cpu in range(8):
        (folder := tmp_path / f"cpu{cpu}/topology").mkdir(parents=True)
        (folder / "thread_siblings_list").write_text(f"{cpu % 4},{cpu % 4 + 4}\n")
    monkeypatch.setattr(machine, "_CPUS", tmp_path)
    monkeypatch.setattr(machine, "_PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    (group,) = plan(open_catalogue([], print), Request(["layernorm"], {"mode": ["fwd"]}))
    assert (machine.cores(), threads_of(group.tasks[0])) == (8, 4)
