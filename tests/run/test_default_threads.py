"""The default thread count is PyTorch's on macOS and Windows too."""

import os
from types import SimpleNamespace

import psutil
import pytest

from benchfw._core import machine


@pytest.fixture
def twelve_cpus_on(monkeypatch, tmp_path):
    def pretend(platform):
        monkeypatch.setattr(machine, "sys", SimpleNamespace(platform=platform))
        monkeypatch.setattr(machine, "_CPUS", tmp_path)
        monkeypatch.setattr(machine, "_PROC", tmp_path)
        monkeypatch.delattr(os, "sched_getaffinity", raising=False)
        monkeypatch.setattr(os, "cpu_count", lambda: 12)

    return pretend


@pytest.mark.parametrize(
    ("facts", "threads"),
    [({"hw.physicalcpu": "12", "hw.perflevel0.physicalcpu": "8"}, 8), ({"hw.physicalcpu": "6"}, 6)],
)
def test_apple_s_efficiency_cores_are_left_out(twelve_cpus_on, monkeypatch, facts, threads):
    twelve_cpus_on("darwin")
    monkeypatch.setattr(machine, "_sysctl", lambda name: facts.get(name, ""))
    assert machine.physical_cores() == threads


@pytest.mark.parametrize(("physical", "threads"), [(6, 6), (None, 12)])
def test_hyperthreads_are_left_out_on_windows(twelve_cpus_on, monkeypatch, physical, threads):
    twelve_cpus_on("win32")
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 12 if logical else physical)
    assert machine.physical_cores() == threads
