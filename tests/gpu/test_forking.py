"""No worker is forked from a process that has started CUDA."""

import os

import psutil
import pytest
import torch
from command import write

from benchfw._core import cuda
from benchfw._run.processes.launcher import Interpreter, Launcher
from benchfw.engines._engine import FRAMEWORKS


@pytest.mark.parametrize(("call", "forked"), [("cuInit(0)", False), ("cuInit", True)])
def test_an_import_that_starts_cuda_ends_forking(drivers, tmp_path, call, forked):
    write(tmp_path / "eager.py", f"import ctypes; ctypes.CDLL('libcuda.so.1').{call}")
    env = {"LD_LIBRARY_PATH": str(drivers[False]), "PYTHONPATH": str(tmp_path)}
    launcher, interpreter = Launcher(), Interpreter(env=(*env.items(),), modules=("eager",))
    try:
        launcher.prepare([interpreter])
        with launcher.start(interpreter) as worker:
            assert (psutil.Process(worker.process.pid).ppid() != os.getpid()) == forked
    finally:
        launcher.close()


@pytest.mark.parametrize(
    ("by_nvml", "driver", "count", "started"),
    [(2, True, 2, False), (0, True, 0, False), (-1, False, 0, False), (-1, True, 5, True)],
)
def test_an_import_that_asks_for_gpus_is_answered_without_cuda(
    monkeypatch, by_nvml, driver, count, started
):
    calls = []

    def real():
        calls.append(None)
        return 5

    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", real, raising=False)
    monkeypatch.setattr(torch.cuda, "_device_count_nvml", lambda: by_nvml)
    monkeypatch.setattr(cuda, "is_installed", lambda: driver)
    with FRAMEWORKS["torch"].without_cuda():
        assert torch._C._cuda_getDeviceCount() == count
        assert torch.cuda.is_available() == bool(count)
    assert bool(calls) == started and torch._C._cuda_getDeviceCount is real
