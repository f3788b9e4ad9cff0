"""Each guard's fault is planted, and its honest neighbour is not accused."""

import numpy as np
import pytest
import torch
from in_process import benchmark, examine

from benchfw import Benchmark
from benchfw._protocol import Mismatch


def flags(forward, inputs="x", **axes):
    return set(examine(benchmark(forward, inputs), **axes).flags)


@pytest.mark.parametrize("mode", ["fwd", "both"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_honest_benchmark_has_no_flag(mode, dtype):
    assert flags(lambda self: self.x * self.y, "xy", mode=mode, dtype=dtype) == set()


@pytest.mark.parametrize("engine", ["pt", "numpy"])
@pytest.mark.parametrize(
    "forward",
    [lambda self: self.x, lambda self: self.x[4:], lambda self: self.permute(self.x, [1, 0])],
)
def test_a_view_of_an_input(forward, engine):
    assert flags(forward, engine=engine) == {"view"}


def test_gradients_that_are_views():
    joined, summed = (lambda self: self.cat([self.x, self.y])), (lambda self: self.sum(self.x))
    assert flags(joined, "xy") == flags(summed) == set()
    assert flags(joined, "xy", mode="both") == flags(summed, mode="both") == {"view"}


@pytest.mark.parametrize("engine", ["pt", "numpy"])
def test_a_stored_result(engine):
    def forward(self):
        if not hasattr(self, "stored"):
            self.stored = self.tanh(self.x)
        return self.stored + 0

    with pytest.raises(Mismatch):
        flags(forward, engine=engine)


def test_a_result_that_is_stored_for_each_input():
    stored = {}

    def forward(self):
        if id(self.x) not in stored:
            stored[id(self.x)] = self.x, self.tanh(self.x)
        return stored[id(self.x)][1]

    with pytest.raises(Mismatch, match="not computed afresh"):
        flags(forward)


def test_a_reused_output_buffer_is_honest():
    buffer = torch.empty(32, 64)
    assert flags(lambda self: torch.tanh(self.x, out=buffer)) == set()


def test_an_output_that_ignores_the_inputs():
    assert "constant-output" in flags(lambda self: torch.ones_like(self.x))


@pytest.mark.parametrize(
    "change", [torch.Tensor.relu_, torch.Tensor.neg_, lambda x: x[3, 5].add_(1)]
)
def test_changed_inputs(change):
    def forward(self):
        change(self.x)
        return torch.tanh(self.x)

    assert flags(forward) == {"mutates-inputs"}


def test_an_op_in_place_is_no_view():
    assert flags(lambda self: torch.relu_(self.x)) == {"mutates-inputs"}


@pytest.mark.parametrize("mode", ["fwd", "both"])
def test_non_finite_outputs(mode):
    assert flags(lambda self: self.sqrt(self.x), mode=mode) == {"non-finite"}


@pytest.mark.parametrize(("scale", "expected"), [(1e-40, ("denormals",)), (1e-20, ())])
def test_denormal_inputs(scale, expected):
    def __init__(self, mode, device, dtype, *shape):
        Benchmark.__init__(self, mode, device, dtype)
        self.x = self.from_numpy(np.full(shape, scale, np.float32))

    assert examine(benchmark(lambda self: self.x * 2, __init__=__init__)).flags == expected


def declaring(count):
    hook = lambda self: {"sol": count, "algorithmic": 1.5 * count}  # noqa: E731
    return benchmark(lambda self: self.tanh(self.x), memory_workload=hook)


@pytest.mark.parametrize(
    ("dtype", "count", "true", "cause"),
    [
        ("float32", 2 * 2048, 16384, "counts elements"),
        ("float16", 2 * 2048, 8192, "counts elements"),
        ("float16", 8 * 2048, 8192, "assumes 4 bytes"),
        ("float64", 8 * 2048, 32768, "assumes 4 bytes"),
        ("float32", 32 * 2048, 16384, "element size twice"),
    ],
)
def test_declared_bytes_that_are_far_off_are_corrected(dtype, count, true, cause):
    examined = examine(declaring(count), dtype=dtype)
    assert (examined.workload.sol, examined.workload.algorithmic) == (true, 1.5 * true)
    assert examined.flags == ("declared-bytes",)
    assert cause in examined.notes[0]


def test_right_declared_bytes_stand():
    examined = examine(declaring(16384))
    assert (examined.workload.sol, examined.workload.algorithmic, examined.flags) == (
        16384,
        24576,
        (),
    )


@pytest.mark.parametrize(("mode", "buffers"), [("fwd", 3), ("both", 6)])
def test_derived_bytes_leave_out_inputs_that_are_not_read(mode, buffers):
    def forward(self):
        x, y, _handed_but_ignored = self.x, self.y, self.z
        return x * y

    assert examine(benchmark(forward, "wxyz"), mode=mode).workload.sol == buffers * 8192
