"""What people write in a class of their own is neither accused nor miscounted."""

import random
import types

import numpy as np
import pytest
import torch
from in_process import benchmark, examine, session

from benchfw import Benchmark, UsageError
from benchfw._core.errors import Unsupported
from benchfw._protocol import Mismatch
from benchfw.engines._numpy.ops import NumPyOps
from benchfw.engines._torch.ops import TorchOps

BUFFER = 32 * 64 * 4


def holding(forward, make, **hooks):
    """A benchmark with the input `x`, and whatever `make(self)` returns as `held`."""

    def __init__(self, mode, device, dtype, *shape):
        Benchmark.__init__(self, mode, device, dtype)
        self.x = self.randn(shape, requires_grad=self.requires_grad)
        self.held = make(self)

    return benchmark(forward, __init__=__init__, **hooks)


def deviation(x):
    return x.std(1)


@pytest.mark.parametrize(
    ("forward", "method"),
    [
        (lambda self: deviation(self.x), "std"),
        (lambda self: self.x.max(1)[0], "max"),
        (lambda self: self.x.transpose(0, 1) * 2, "transpose"),
        (lambda self: self.x.repeat(2, 1), "repeat"),
    ],
)
def test_a_method_with_two_meanings_is_noted_and_not_accused(forward, method):
    on_torch, on_numpy = (examine(benchmark(forward), engine=e) for e in ("pt", "numpy"))
    assert on_torch.checked.check == "unchecked"
    for examined in (on_torch, on_numpy):
        assert f".{method}() can mean one thing in PyTorch" in examined.notes[0]


def test_a_method_that_agrees_with_numpy_is_checked():
    examined = examine(benchmark(lambda self: self.x - self.x.max()), mode="both")
    assert (examined.checked.check, examined.notes) == ("passed", ())


def test_a_method_with_two_meanings_is_still_held_to_the_hook():
    with pytest.raises(Mismatch, match="is off in"):
        examine(benchmark(lambda self: self.x.std(1), reference=lambda self: self.x.std(1)))


@pytest.mark.parametrize("draw", [random.random, np.random.rand, lambda: torch.rand(1).item()])
def test_the_reference_holds_what_the_constructor_drew(draw):
    cls = holding(lambda self: self.x * self.held, lambda self: draw())
    assert examine(cls).checked.check == "passed"


def test_a_hook_sees_the_weights_of_the_layer_under_test():
    cls = holding(
        lambda self: self.held(self.x),
        lambda self: torch.nn.Linear(64, 8, bias=False),
        reference=lambda self: self.x @ self.held.weight.detach().numpy().T,
    )
    assert examine(cls, mode="both").checked.against == "the reference hook"


@pytest.mark.parametrize("engine", ["pt", "pt-script", "numpy"])
def test_the_constructor_may_pick_an_op(engine):
    cls = holding(lambda self: self.held(self.x), lambda self: self.relu)
    assert examine(cls, engine=engine).checked.check == "passed"


@pytest.mark.parametrize(
    ("view", "elements"),
    [
        (lambda: torch.randn(32, 256)[:, ::4], 2048),
        (lambda: torch.randn(256)[::4], 64),
        (lambda: torch.randn(64).expand(32, 64), 64),
        (lambda: torch.randn(32, 64, 2).permute(2, 0, 1)[:1], 2048),
    ],
)
def test_a_view_from_the_constructor_keeps_its_strides(view, elements):
    running = session(holding(lambda self: self.x * self.held, lambda self: view()))
    examined = running.examine()
    assert running.prepared.feeds[0].inputs[1].stride() == view().stride()
    assert (examined.checked.check, examined.workload.sol) == ("passed", 2 * BUFFER + 4 * elements)


def test_a_strided_view_is_not_timed_as_a_contiguous_array():
    cls = holding(lambda self: self.x * self.held, lambda self: torch.randn(256)[::4])
    with pytest.raises(Unsupported, match="strided"):
        examine(cls, engine="numpy")


@pytest.mark.parametrize("make", [lambda self: torch.empty(32, 64), lambda s: s.rand([32, 64])])
def test_an_output_buffer_is_neither_read_nor_a_changed_input(make):
    examined = examine(holding(lambda self: torch.tanh(self.x, out=self.held), make))
    assert (examined.flags, examined.workload.sol) == ((), 2 * BUFFER)


def test_an_accumulator_is_read_and_changed():
    examined = examine(holding(lambda self: self.held.add_(self.x), lambda s: torch.zeros(32, 64)))
    assert (examined.flags, examined.workload.sol) == (("mutates-inputs",), 3 * BUFFER)


@pytest.mark.parametrize("engine", ["pt", "pt-script"])
@pytest.mark.parametrize("mode", ["fwd", "both"])
def test_a_number_beside_the_outputs_is_ignored(mode, engine):
    cls = benchmark(lambda self: (self.x * 2, 3))
    assert examine(cls, mode=mode, engine=engine).checked.check == "passed"


def test_a_cast_to_half_precision_is_allowed_its_rounding(monkeypatch):
    cls = benchmark(lambda self: self.cast(self.tanh(self.cast(self.x, "bfloat16")), "float32"))
    assert examine(cls, mode="both").checked.check == "passed"
    monkeypatch.setattr(TorchOps, "tanh", lambda self, x: torch.tanh(x) * 1.001)
    with pytest.raises(Mismatch, match="is off in"):
        examine(benchmark(lambda self: self.tanh(self.x)))


SUM_OF_SOFTMAX = benchmark(lambda self: self.sum(self.softmax(self.x, -1), [0, 1]))


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_rounding_in_a_gradient_of_zero_is_not_wrong(dtype):
    assert examine(SUM_OF_SOFTMAX, mode="both", dtype=dtype).checked.check == "passed"


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_gradient_that_should_be_zero_is_still_checked(monkeypatch, dtype):
    def without_the_sums_term(self, x, *_):
        return x.exp() / x.exp().sum(-1, keepdim=True).detach()

    monkeypatch.setattr(TorchOps, "softmax", without_the_sums_term)
    with pytest.raises(Mismatch, match="gradient of x"):
        examine(SUM_OF_SOFTMAX, mode="both", dtype=dtype)


@pytest.mark.parametrize(
    "make",
    [lambda self: self.x.t(), lambda self: self.x[0], lambda self: torch.tril(self.x)],
)
def test_computing_in_the_constructor_is_explained(make):
    with pytest.raises((UsageError, AttributeError), match="belongs in forward"):
        examine(holding(lambda self: self.held * 2, make))


def test_an_input_that_binding_cannot_reach_is_explained():
    cls = holding(lambda s: s.x * s.held.w, lambda s: types.SimpleNamespace(w=s.rand([64])))
    with pytest.raises(UsageError, match="on an attribute of self"):
        examine(cls)


@pytest.mark.parametrize(
    ("forward", "foreign"),
    [(lambda self: self.x.relu(), True), (lambda self: self.exp(self.x), False)],
)
def test_only_an_error_in_the_users_own_line_may_become_a_skip(monkeypatch, forward, foreign):
    # A portable op that fails inside benchfw's own code.
    monkeypatch.setattr(NumPyOps, "exp", lambda self, x: NumPyOps.reshape(self, x, "wrong"))
    worker = session(benchmark(forward), engine="numpy")
    with pytest.raises((AttributeError, TypeError)) as raised:
        worker.check()
    failure = worker.failure(raised.value)
    assert (failure.status, failure.foreign) == ("error", foreign)


def test_a_table_that_is_counted_in_full_is_noted():
    def notes(**hooks):
        def forward(self):
            return torch.from_numpy(self.x.numpy()[self.held.numpy()])

        return examine(holding(forward, lambda self: self.randint(0, 32, [2]), **hooks)).notes

    assert "SOL is an upper bound" in notes()[0]
    assert notes(memory_workload=lambda self: {"sol": 1040}, compute_workload=lambda self: 0) == ()


@pytest.mark.parametrize("count", [-5, float("nan"), "many"])
def test_a_flop_count_that_is_none_is_refused(count):
    cls = benchmark(lambda self: self.x * 2, compute_workload=lambda self: count)
    with pytest.raises(UsageError, match="compute_workload must return"):
        examine(cls)
