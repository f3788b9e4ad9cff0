"""Right code keeps its pass and its state, and nothing passes on a comparison of nothing."""

import types

import numpy as np
import pytest
import torch
from in_process import LocalWorker, benchmark, examine, session

from benchfw import Benchmark
from benchfw._core.case import Case
from benchfw._protocol import Job, Mismatch
from benchfw._sources import snapshot
from benchfw.benchmark import _REGISTRY


class InAList(Benchmark):
    """As tensorexpr writes its softmax."""

    name, configs = "planted", ([32, 64],)

    def __init__(self, mode, device, dtype, M, N):
        super().__init__(mode, device, dtype)
        self.inputs = [self.randn([M, N], requires_grad=self.requires_grad)]

    def forward(self, x):
        return self.tanh(x)

    def reference(self):
        return np.tanh(self.numpy(self.inputs))


@pytest.mark.parametrize("mode", ["fwd", "both"])
def test_a_hook_may_take_the_list_of_inputs_for_an_array(mode):
    checked = examine(InAList, mode=mode).checked
    assert (checked.check, checked.against) == ("passed", "the reference hook")


FORMS = {
    "an axis of size 1": (lambda s: s.x.sum(1)[:, None], lambda s: s.x.sum(1)),
    "another kind of number": (lambda s: (s.x > 0) * 1.0, lambda s: s.x > 0),
    "another precision": (lambda s: s.x.double() * 2, lambda s: s.x * 2),
    "other keys": (lambda s: {"y": s.x * 2}, lambda s: {"out": s.x * 2}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_portable_forward_needs_only_its_hooks_values(form):
    forward, hook = FORMS[form]
    checked = examine(benchmark(forward, reference=hook)).checked
    assert checked.check == "passed" and "confirms its values alone" in checked.notes[0]
    with pytest.raises(Mismatch, match="is off"):
        negated = lambda s: hook(types.SimpleNamespace(x=-s.x))  # noqa: E731
        examine(benchmark(forward, reference=negated))
    with pytest.raises(Mismatch, match=", not "):
        examine(benchmark(forward, reference=hook, framework="torch"))


def test_a_norms_gradient_is_confirmed_where_float16_sums_overflow():
    case = Case("layernorm", (8, 8, 32, 32), mode="both", dtype="float16")
    assert LocalWorker(Job(case)).check().check == "passed"


@pytest.mark.parametrize("blank", [0.0, float("nan")])
def test_a_blank_result_is_not_confirmed(blank):
    checked = examine(benchmark(lambda self: self.relu(self.x - 9) + blank)).checked
    assert checked.check == "unchecked" and "all zero or not finite" in checked.doubts[0]


def test_nor_is_one_that_a_weight_of_zeros_gives():
    layer = torch.nn.Linear(64, 64, bias=False)
    torch.nn.init.zeros_(layer.weight)
    cls = benchmark(lambda self: self.layer(self.x), framework="torch")
    construct = cls.__init__
    cls.__init__ = lambda self, *config: construct(self, *config) or setattr(self, "layer", layer)
    assert "all zero or not finite" in examine(cls).checked.doubts[0]


def test_a_zero_that_no_input_changes_is():
    assert examine(benchmark(lambda self: self.x - self.x)).checked.check == "passed"


def test_a_zero_beside_other_results_is():
    forward = benchmark(lambda self: (self.x * 2, self.sum(self.relu(self.x - 9))))
    assert examine(forward).checked.check == "passed"


LAST = torch.zeros(64)


class Caching(torch.nn.Module):
    """Keeps what it has seen in every way. None of that may come from a float64 pass."""

    def __init__(self):
        super().__init__()
        self.register_buffer("buffer", torch.zeros(64))
        self.layer, self.calls = torch.nn.Linear(64, 64), torch.zeros(())
        self.cache = types.SimpleNamespace(keys=[], by_step={})

    def forward(self, x):
        global LAST
        y = self.layer(x)
        LAST = self.buffer = self.latest = y[0].detach()
        self.cache.keys.append(LAST)
        self.cache.by_step[len(self.cache.keys)] = LAST
        self.calls += 1
        return y


@pytest.mark.parametrize("mode", ["fwd", "both"])
def test_the_reference_leaves_a_modules_state_as_it_found_it(mode):
    net = Caching()
    cls = benchmark(lambda self: self.net(self.x) + 0 * LAST, framework="torch")
    construct = cls.__init__
    cls.__init__ = lambda self, *config: construct(self, *config) or setattr(self, "net", net)
    session(cls, mode=mode).check()
    kept = [LAST, net.buffer, net.latest, *net.cache.keys, *net.cache.by_step.values()]
    assert {x.dtype for x in kept} == {torch.float32}
    assert net.calls == len(net.cache.keys) == len(net.cache.by_step)


def test_a_mapped_file_and_a_librarys_object_are_left_alone(tmp_path):
    mapped = np.memmap(tmp_path / "data", np.float32, "w+", shape=(64,))
    library = pytest.MonkeyPatch()
    held = snapshot.held_by([mapped, library])
    with snapshot.restored(held):
        mapped[0] = library.compiled = 1
    assert mapped[0] == library.compiled == 1


def test_a_subclass_of_a_built_in_benchmark_is_the_users_code():
    import benchfw.benchmarks  # noqa: F401

    class Mine(_REGISTRY.get("layernorm")):
        def forward(self):
            raise ValueError("mine")

    worker = session(Mine, (2, 2, 4, 4), dtype="int32")
    assert worker.failure(ValueError("mine")).status == "error"
