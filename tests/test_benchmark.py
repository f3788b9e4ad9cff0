import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from in_process import benchmark, examine, session

from benchfw import Benchmark, UsageError, register_benchmark_class, tensor_engine
from benchfw._core.errors import Unsupported
from benchfw._core.ops import Ops
from benchfw._verify.workload import least_memory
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

    with pytest.raises(UsageError, match=r"must define default_configs\(\), module\(\)") as raised:
        register_benchmark_class(Incomplete)
    assert '`name = "my_op"`' in str(raised.value) and "`configs = [[" in str(raised.value)
    with pytest.raises(UsageError, match=r"Named must define forward\(\)$"):
        register_benchmark_class(type("Named", (Benchmark,), {"name": "a", "configs": [[]]}))


def short(**members):
    """A class in the short form."""
    usual = {"name": "short", "configs": ((1, 2), [3, 4]), "forward": lambda self: None}
    return type("Short", (Benchmark,), usual | members)


def test_attributes_give_the_name_and_the_configs():
    cls = register_benchmark_class(short())
    assert (cls.module(), cls.default_configs()) == ("short", [[1, 2], [3, 4]])
    assert _REGISTRY.added == {"short": cls}


@pytest.mark.parametrize(
    "wrong", [{"name": ""}, {"name": 3}, {"configs": []}, {"configs": [1024]}, {"configs": 8}]
)
def test_a_wrong_attribute_is_named(wrong):
    with pytest.raises(UsageError, match=rf"Short\.{next(iter(wrong))} must be a"):
        register_benchmark_class(short(**wrong))


@pytest.mark.parametrize("make", [short, lambda: type("Bare", (Benchmark,), {})])
def test_hooks_that_are_assigned_later_win(make):
    cls = make()
    cls.module, cls.default_configs = staticmethod(lambda: "late"), staticmethod(lambda: [[7]])
    cls.forward = lambda self: None
    register_benchmark_class(cls)
    assert _REGISTRY.get("late")("fwd", "cpu", "float32").default_configs() == [[7]]


@pytest.mark.parametrize("value", [False, "text", 7, lambda self, x: x, property(lambda self: 1)])
def test_a_class_with_hooks_may_use_the_short_form_s_names_for_its_own_ends(value):
    names = ["name", "configs", "min_calls", "has_gradient", "note", "_note"]
    cls = benchmark(lambda self: self.x * 2, **dict.fromkeys(names, value))
    assert register_benchmark_class(cls) is _REGISTRY.get("planted")
    found = examine(cls, mode="both")
    assert (found.workload.sol, found.least_calls, found.notes) == (4 * 8192, 1, ())


def test_class_keywords_are_inherited_and_a_note_reaches_the_row():
    class Base(Benchmark, min_calls=50, has_gradient=False):
        name, configs = "planted", [[]]

    class Noise(Base):
        def __init__(self, mode, device, dtype):
            super().__init__(mode, device, dtype, note="mind this")
            self.x = self.rand([64, 96]).reading(0)

        def forward(self):
            return self.rand_like(self.x)

    found = examine(Noise, (), mode="both")
    assert (found.least_calls, found.workload.sol) == (50, 4 * 64 * 96)
    assert "mind this" in found.notes and "the forward pass alone" in found.notes[-1]


@pytest.mark.parametrize(("mode", "sol"), [("fwd", 2 * 8192), ("both", 4 * 8192)])
def test_extra_bytes_are_added_to_the_derived_sol(mode, sol):
    cls = benchmark(lambda self: self.tanh(self.x), memory_workload=lambda self: {"extra": 100})
    found = examine(cls, mode=mode)
    assert (found.workload.sol, found.workload.algorithmic, found.flags) == (sol, sol + 100, ())


@pytest.mark.parametrize("counts", [{"extra": -1}, {"extra": 1, "algorithmic": 2}, {"extras": 1}])
def test_wrong_extra_bytes_are_flagged(counts):
    found = examine(benchmark(lambda self: self.tanh(self.x), memory_workload=lambda self: counts))
    assert found.flags == ("declared-bytes",) and "must return" in found.notes[0]


@pytest.mark.parametrize(("mode", "times"), [("fwd", 1), ("both", 2)])
def test_declared_outputs_count_towards_the_memory_needed(mode, times):
    cls = benchmark(lambda self: -self.x, memory_workload=lambda self: {"outputs": 3 * 8192})
    assert least_memory(session(cls, mode=mode).program) == times * 4 * 8192


def test_from_numpy_calls_a_function_only_for_its_values():
    calls = []

    def ones():
        calls.append(1)
        return np.ones((2, 3))

    instance = short()("fwd", "cpu", "float16")
    right, wrong = (instance.from_numpy(ones, shape=shape) for shape in ([2, 3], [3, 2]))
    assert (right.shape, right.dtype, calls) == ((2, 3), "float16", [])
    assert right.data().sum() == 6
    with pytest.raises(UsageError, match=r"the shape \(2, 3\), not \(3, 2\)"):
        wrong.data()
    with pytest.raises(UsageError, match="needs shape="):
        instance.from_numpy(ones)


def test_require_fused_skips_where_the_framework_composes_the_op():
    def is_supported(self):
        tensor_engine.require_fused(self.gelu)
        return tensor_engine.is_supported(self.gelu) and tensor_engine.is_supported(self.add)

    cls = benchmark(lambda self: self.gelu(self.x), is_supported=is_supported)
    assert examine(cls).checked.check == "passed"
    with pytest.raises(Unsupported, match="NumPy has no fused gelu kernel"):
        examine(cls, engine="numpy")
    with pytest.raises(UsageError, match="takes an op"):
        tensor_engine.require_fused("gelu")


@pytest.mark.parametrize("op", ["add", "exp"])
def test_an_op_needs_an_engine(op):
    method = getattr(short()("fwd", "cpu", "float32"), op)
    assert not tensor_engine.is_supported(method)
    with pytest.raises(UsageError, match=f"{op} needs tensors"):
        method(1, 2)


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
    assert list(inspect.signature(Benchmark.clamp).parameters) == ["self", "x", "min", "max"]
    assert pickle.loads(pickle.dumps(Benchmark.clamp)) is Benchmark.clamp


def test_the_ops_numpy_bodies_do_not_make_benchfw_import_numpy():
    code = "import sys, benchfw.benchmarks; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
