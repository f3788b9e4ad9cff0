import pytest
from in_process import benchmark

from benchfw import Benchmark, UsageError, register_benchmark_class
from benchfw._core.ops import Ops
from benchfw.benchmark import _REGISTRY


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(_REGISTRY, "added", {})


def test_registration_returns_the_class_and_refuses_a_second_of_its_name():
    first, second = (benchmark(lambda self: -self.x) for _ in range(2))
    assert register_benchmark_class(first) is first
    with pytest.raises(UsageError, match="'planted' is registered twice"):
        register_benchmark_class(second)


def test_missing_hooks_are_named():
    class Incomplete(Benchmark):
        def forward(self):
            return None

    with pytest.raises(UsageError, match=r"Incomplete must define default_configs\(\), module\(\)"):
        register_benchmark_class(Incomplete)


def test_a_hook_that_needs_an_instance_is_refused():
    with pytest.raises(UsageError, match="module must be a @staticmethod"):
        register_benchmark_class(benchmark(lambda self: -self.x, module=lambda self: "name"))


def test_a_constructor_allocates_nothing():
    instance = benchmark(lambda self: -self.x)("both", "cpu", "float16", 1 << 30, 1 << 20)
    assert (instance.x.nbytes, instance.x.requires_grad) == (1 << 51, True)


def test_every_op_is_a_documented_typed_method():
    ops = [op for name, op in vars(Ops).items() if not name.startswith("_")]
    assert len(ops) > 40
    assert all(op.__doc__ and "return" in op.__annotations__ for op in ops)
    assert all(getattr(Benchmark, op.__name__) is op for op in ops)
