"""Mode `bwd`, and complex gradients, on every engine that has gradients."""

import pytest
from in_process import benchmark
from isolated import isolated, outcome, session

from benchfw.engines._framework import ready

SLOW = pytest.mark.full
ENGINES = ["pt", "pt-script", *(pytest.param(name, marks=SLOW) for name in ("jax", "pt-compile"))]
ENGINES += [pytest.param(name, marks=SLOW) for name in ("tf", "tf-async", "tf-graph", "tf-xla")]


NOISY = benchmark(lambda self: self.x * self.rand_like(self.x))
COMPLEX = benchmark(lambda self: (self.x * self.exp(self.y), self.abs(self.x)), "xy")


def outcomes(engine):
    return [
        outcome(engine, "layernorm", (2, 3, 4, 5), mode="bwd"),
        outcome(engine, NOISY, (32, 64), mode="bwd"),
        outcome(engine, COMPLEX, (4, 8), mode="both", dtype="complex64"),
    ]


@pytest.mark.parametrize("engine", ENGINES)
def test_the_gradients_are_right(engine):
    *real, of_complex = isolated(outcomes, engine)
    assert real == ["passed"] * 2
    # TorchScript's own derivatives leave the conjugate out.
    assert of_complex.startswith("mismatch: the gradient" if engine == "pt-script" else "passed")


def backward_graph(engine):
    def forward(self):
        return self.exp(self.x) * 3

    worker = session(engine, benchmark(forward), (4, 8), mode="bwd")
    found = worker.diagnose(True, False, 1)
    return " ".join(op.name for op in found.ops).lower() if engine == "pt" else found.graph


@pytest.mark.parametrize(("engine", "forward"), [("pt", "aten::exp "), ("jax", "exp")])
def test_the_forward_pass_is_not_in_the_timed_call(engine, forward):
    text = isolated(backward_graph, engine) + " "
    assert "mul" in text and forward not in text


def test_each_call_has_a_forward_pass_of_its_own():
    calls = []
    cls = benchmark(lambda self: calls.append(1) or self.tanh(self.x))
    worker = session("pt", cls, (4, 8), mode="bwd")
    timed = ready(worker.prepared.calls[0])
    calls.clear()
    timed()
    assert calls == []
    worker.start_timer()
    block = worker.block(5, 0)
    assert (len(calls), block.calls) == (5, 5) and block.untimed_us > 0
