"""`--opt tf32`: what is switched, what is read back, and the tolerance that goes with it."""

import os

import pytest
import torch
from in_process import benchmark, examine, session
from isolated import isolated

from benchfw._plan.grouping import plan
from benchfw._plan.request import Request, Settings
from benchfw._protocol import Mismatch
from benchfw._results.records import Ceiling, Workload
from benchfw._run import ceilings
from benchfw._run.discovery import open_catalogue
from benchfw._run.host import Host
from benchfw._run.processes.launcher import Launcher
from benchfw._run.side import Side

ON = {"device": "cuda:0", "options": (("tf32", "on"),)}


class Cut(torch.autograd.Function):
    """What a tensor core makes of a float32 operand: the last 13 bits are lost."""

    @staticmethod
    def forward(context, x, rounded):
        if x.dtype is not torch.float32:
            return x.clone()
        return ((x.contiguous().view(torch.int32) + (rounded << 12)) & -(1 << 13)).view(x.dtype)

    @staticmethod
    def backward(context, gradient):
        return Cut.forward(None, gradient, True), None


def product(rounded=True, scale=1.0, before=lambda: None, make="randn"):
    def forward(self):
        before()
        return Cut.apply(self.x, rounded) @ Cut.apply(self.y, rounded) * scale

    return benchmark(forward, "xy", make, reference=lambda self: self.x @ self.y)


@pytest.mark.parametrize(
    ("rounded", "make"),
    [(True, "randn"), (False, "rand"), pytest.param(False, "randn", marks=pytest.mark.full)],
)
def test_a_tf32_product_passes_where_it_is_asked_for_and_only_there(plug_in, rounded, make):
    plug_in()
    found = examine(product(rounded, make=make), (512, 512), **ON)
    assert (found.checked.check, found.flags, found.versions["tf32"]) == ("passed", (), "on")
    assert torch.backends.cudnn.allow_tf32 and "TRITON_F32_DEFAULT" not in os.environ
    with pytest.raises(Mismatch):
        examine(product(rounded, make=make), (512, 512), device="cuda:0")
    assert os.environ["TRITON_F32_DEFAULT"].lower() == "ieee"


def test_tf32_gradients_pass_and_a_wrong_product_does_not(plug_in):
    plug_in()
    assert examine(product(), (128, 128), mode="both", **ON).checked.check == "passed"
    with pytest.raises(Mismatch):
        examine(product(scale=1.02), (128, 128), **ON)


@pytest.mark.parametrize(
    "switch",
    [
        lambda: torch.set_float32_matmul_precision("high"),
        lambda: setattr(torch.backends.cudnn, "allow_tf32", True),
        lambda: os.environ.update(TRITON_F32_DEFAULT="tf32"),
    ],
)
def test_the_benchmark_s_own_switch_is_read_back(plug_in, switch):
    plug_in()
    found = examine(product(before=switch), (64, 64), device="cuda:0")
    torch.set_float32_matmul_precision("highest")
    assert (found.checked.check, found.versions["tf32"]) == ("passed", "on")
    assert "its own code or the environment turned TF32 on" in found.notes


def newer_switch():
    import torch

    from benchfw.engines._torch import tf32

    tf32.allow(False)
    before = tf32.is_allowed()
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    return before, tf32.is_allowed()


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="it came with 2.9")
def test_pytorch_s_newer_switch_is_read_back():
    assert isolated(newer_switch) == (False, True)


@pytest.mark.parametrize("where", ["cpu", "cuda:0"])
def test_it_is_off_on_a_cpu_and_under_nvidia_s_override(plug_in, monkeypatch, where):
    plug_in()
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    with pytest.raises(Mismatch):
        examine(product(), (512, 512), **ON | {"device": where})
    found = session(benchmark(lambda self: self.x * 2), **ON | {"device": where}).examine()
    assert found.versions.get("tf32", "off") == "off"
    assert any(note.startswith("TF32 is off") for note in found.notes)


def test_each_framework_measures_a_gpu_s_ceiling_and_all_get_the_highest(monkeypatch):
    def measure(host, task):
        rate = {"jax": 40e3, "torch": 50e3}[task.engine.framework]
        fast = 8 if dict(task.case.options)["tf32"] == "on" else 1
        return Ceiling(((1 << 30, 3000.0),), {"float32": rate * fast}, 50 << 20)

    def side(task, tf32):
        found = Side(task, Settings(), Launcher(), 0)
        found.examined = type("Examined", (), {"versions": {"tf32": tf32}, "threads": 1})
        found.examined.workload = Workload()
        return found

    monkeypatch.setattr(ceilings, "measure_ceiling", measure)
    axes = {"engine": ["jax", "pt"], "device": ["cuda"], "mode": ["fwd"]}
    jax, pt = plan(open_catalogue([], print), Request(["softmax"], axes))[0].tasks
    known = ceilings.Ceilings(Host(Settings(), print))
    asked = [(jax, "off"), (pt, "off"), (jax, "off"), (pt, "on")]
    rates = [known.ceiling(side(*each)).gflops["float32"] for each in asked]
    assert rates == [40e3, 50e3, 50e3, 400e3]
