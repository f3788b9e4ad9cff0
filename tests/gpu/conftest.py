import gc
import shutil

import pytest
import simulated_gpu

from benchfw._core import cuda


@pytest.fixture(scope="session")
def drivers(tmp_path_factory):
    """The folders of a simulated driver, by whether it is older than CUDA 12.5."""
    return {
        old: simulated_gpu.build(tmp_path_factory.mktemp("driver"), *["-DOLD"] * old)
        for old in (False, True)
    }


@pytest.fixture
def library(drivers):
    """The driver's file, for a process of its own."""
    return str(drivers[False] / "libcuda.so.1")


@pytest.fixture
def plug_in(drivers, tmp_path, monkeypatch):
    """Gives this process a card of its own, for the length of the test."""
    import torch

    def card(old=False):
        library = shutil.copy(drivers[old] / "libcuda.so.1", tmp_path)
        monkeypatch.setattr(cuda, "_LIBRARY", library)
        simulated_gpu.install(found := simulated_gpu.Card(library), monkeypatch.setattr)
        return found

    yield card
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.allow_tf32 = True
    gc.unfreeze()
