import numpy as np
import pytest
import torch
from in_process import benchmark, session

from benchfw import Benchmark, UsageError
from benchfw._binding.values import draw, rounded
from benchfw._core.specs import Distribution, Layout, TensorSpec


def test_values_depend_on_the_seed_and_not_on_the_threads():
    spec = TensorSpec((3, 1 << 19), "float32")
    one = draw(spec, (0,), threads=1)
    assert np.array_equal(one, draw(spec, (0,), threads=2))
    assert not np.array_equal(one, draw(spec, (1,)))
    assert not np.array_equal(one[0], one[1])


def test_distributions_are_scaled_and_shifted():
    normal = draw(TensorSpec((100_000,), "float32", Distribution.NORMAL) * 10 + 5, (0,))
    assert (normal.mean(), normal.std()) == pytest.approx((5, 10), abs=0.1)
    whole = draw(TensorSpec((1000,), "int32", Distribution.INTEGERS, parameter=4) - 1, (0,))
    assert set(whole) == {-1, 0, 1, 2}


def test_bfloat16_rounds_as_pytorch_does():
    values = np.random.default_rng(0).standard_normal(10_000).astype(np.float32)
    values[:4] = np.inf, np.nan, 0, 1 + 2**-8
    expected = torch.from_numpy(values).bfloat16().float().numpy()
    assert np.array_equal(rounded(values, "bfloat16"), expected, equal_nan=True)


def test_a_layout_changes_the_strides_and_not_the_values():
    plain = draw(TensorSpec((2, 3, 4, 5), "float32"), (0,))
    last = draw(TensorSpec((2, 3, 4, 5), "float32", layout=Layout.CHANNELS_LAST), (0,))
    assert np.array_equal(plain, last)
    assert torch.from_numpy(last).is_contiguous(memory_format=torch.channels_last)


def test_a_spec_held_twice_is_one_input_and_a_derived_one_shares_its_values():
    def __init__(self, mode, device, dtype, *shape):
        Benchmark.__init__(self, mode, device, dtype)
        self.x = self.rand(shape)
        self.inputs = [self.x, {"shifted": self.x + 1}]

    cls = benchmark(lambda self, x, more: more["shifted"] - x, __init__=__init__)
    prepared = session(cls).prepared
    assert list(prepared.program.named()) == ["x", "inputs[1]"]
    assert np.allclose(prepared.calls[0](), 1)


def test_a_constructor_cannot_compute_with_inputs():
    spec = TensorSpec((2,), "float32")
    with pytest.raises(UsageError, match="belongs in forward"):
        spec + spec
