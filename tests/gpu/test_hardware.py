"""The CUDA path. These tests are skipped without a GPU."""

import shutil

import pytest
from isolated import isolated, outcome, session

from benchfw._core.ops import GROUPS

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no NVIDIA driver"),
]
ENGINES = ["pt", "pt-script", "pt-compile", "tf", "tf-async", "tf-graph", "tf-xla", "jax"]


def on_gpu(engine):
    axes = {"device": "cuda:0", "mode": "both"}
    found = {outcome(engine, "conformance_ops", [group], **axes) for group in GROUPS}
    if found != {"passed"}:
        return found, None, None, None
    opened = session(engine, "softmax", [64, 64], **axes)
    x, versions = opened.prepared.feeds[0].inputs[0], opened.examine().versions
    opened.start_timer()
    block = opened.block(20, 0)
    assert 0 < block.device_us < 1.5 * block.us_per_call
    return found, versions, str(x.device), opened.usage().figures.peak_memory_bytes


@pytest.mark.parametrize("engine", ENGINES)
def test_every_op_is_right_on_the_gpu(engine):
    found, versions, device, peak = isolated(on_gpu, engine)
    if all(got.startswith("skipped: no cuda:0") for got in found):
        pytest.skip("this build of the framework sees no CUDA device")
    assert found == {"passed"}  # TF32 would fail the float32 tolerance.
    assert versions["gpu"] and versions["tf32"] == "off"
    assert "cuda" in device or "GPU" in device
    assert 0 < peak < 2**30
