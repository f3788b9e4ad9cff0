import numpy as np
import pytest
import torch
import torch.nn.functional as F
from in_process import LocalWorker, benchmark, examine

from benchfw import UsageError
from benchfw._core.case import Case
from benchfw._core.errors import Unsupported
from benchfw._protocol import CheckSize, Job, Mismatch
from benchfw.engines._engine import ENGINES
from benchfw.engines._torch.ops import TorchOps

DTYPES = ["float32", "float64", "float16", "bfloat16"]
NORM = benchmark(lambda self: self.layer_norm(self.x, self.x.shape[-1:]))


def with_gradient(forward, backward):
    """An op whose forward pass is right and whose backward pass is `backward(x, y, cotangent)`."""

    class Op(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = forward(x)
            ctx.save_for_backward(x, y)
            return y

        @staticmethod
        def backward(ctx, cotangent):
            x, y = ctx.saved_tensors
            wide = torch.promote_types(x.dtype, torch.float32)
            return backward(x.to(wide), y.to(wide), cotangent.to(wide)).to(x.dtype)

    return Op.apply


def plant(monkeypatch, name, op):
    monkeypatch.setattr(TorchOps, name, lambda self, x, *_: op(x))


def norm_gradient(mean=1.0, variance=1.0, factor=1.0):
    def backward(x, y, c):
        rstd = (x.var(-1, unbiased=False, keepdim=True) + 1e-5).rsqrt()
        terms = mean * c.mean(-1, keepdim=True) + variance * y * (c * y).mean(-1, keepdim=True)
        return factor * rstd * (c - terms)

    return with_gradient(lambda x: F.layer_norm(x, x.shape[-1:]), backward)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_right_gradient_passes(monkeypatch, dtype):
    plant(monkeypatch, "layer_norm", norm_gradient())
    checked = examine(NORM, mode="both", dtype=dtype).checked
    assert (checked.check, checked.against) == ("passed", "NumPy in float64")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fault", [{"mean": 0}, {"variance": 0}, {"factor": 1.05}, {"factor": 0}])
def test_a_wrong_gradient_is_a_mismatch(monkeypatch, dtype, fault):
    plant(monkeypatch, "layer_norm", norm_gradient(**fault))
    with pytest.raises(Mismatch, match="gradient of x"):
        examine(NORM, (8, 4096), mode="both", dtype=dtype)


@pytest.mark.parametrize(
    ("dtype", "factor"),
    [("float64", 1 + 1e-7), ("float32", 1.001), ("float16", 1.01), ("bfloat16", 1.05)],
)
def test_a_wrong_value_is_a_mismatch(monkeypatch, dtype, factor):
    plant(monkeypatch, "layer_norm", lambda x: F.layer_norm(x, x.shape[-1:]) * factor)
    with pytest.raises(Mismatch, match="the output is off"):
        examine(NORM, dtype=dtype)


def spoil_one(y, value):
    y = y.clone()
    y[-1, -1] = value
    return y


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda y: spoil_one(y, 9), "is off in"),
        (
            lambda y: spoil_one(y, float("nan")),
            r"in 1 of 2,048 elements \(worst at \[31, 63\]: got nan",
        ),
        (lambda y: y[1:], r"shape \[31, 64\]"),
        (lambda y: (y, y + 1), "2 outputs, not 1"),
    ],
)
def test_each_kind_of_wrong_output_is_named(monkeypatch, fault, message):
    plant(monkeypatch, "layer_norm", lambda x: fault(F.layer_norm(x, x.shape[-1:])))
    with pytest.raises(Mismatch, match=message):
        examine(NORM)


def test_one_wrong_element_of_a_gradient_is_found(monkeypatch):
    plant(
        monkeypatch,
        "tanh",
        with_gradient(torch.tanh, lambda x, y, c: spoil_one(c * (1 - y * y), 3)),
    )
    with pytest.raises(Mismatch):
        examine(benchmark(lambda self: self.tanh(self.x)), mode="both")


def test_huge_values_do_not_hide_an_error_in_the_rest(monkeypatch):
    plant(monkeypatch, "exp", lambda x: torch.where(x < 9, x.exp() * 1.02, x.exp()))
    with pytest.raises(Mismatch, match="half of its elements"):
        examine(benchmark(lambda self: self.exp(self.x * 5)))


def test_a_detached_output_is_a_wrong_gradient(monkeypatch):
    plant(monkeypatch, "tanh", lambda x: x.tanh().detach())
    with pytest.raises(Mismatch):
        examine(benchmark(lambda self: self.tanh(self.x)), mode="both")


KINKED = {
    "relu": lambda self: self.relu(self.x - 0.5),
    "maximum": lambda self: self.maximum(self.x, self.y),
    "clamp": lambda self: self.x * self.clamp(self.x * 8 - 1, 0, 6),
    "pooling": lambda self: self.max_pool2d(self.x, 3),
    "amax": lambda self: self.amax(self.x, -1),
    "summed": lambda self: self.sum(self.maximum(self.x, self.y), [2, 3]),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", KINKED)
def test_kinks_and_ties_do_not_fail_a_right_gradient(name, dtype):
    cls = benchmark(KINKED[name], "xy", "rand")
    assert examine(cls, (2, 4, 32, 64), mode="both", dtype=dtype).checked.check == "passed"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "slope", [lambda x: 1, lambda x: (x > 0) + 0.2 * (x <= 0), lambda x: x > 0.1]
)
def test_kinks_do_not_excuse_a_wrong_gradient(monkeypatch, dtype, slope):
    plant(monkeypatch, "relu", with_gradient(torch.relu, lambda x, y, c: c * slope(x)))
    with pytest.raises(Mismatch):
        examine(benchmark(KINKED["relu"], make="rand"), (128, 128), mode="both", dtype=dtype)


def test_ties_do_not_excuse_a_pooling_gradient_that_goes_to_the_whole_window(monkeypatch):
    def spread(x, y, c):
        return F.conv_transpose2d(c, torch.full((4, 1, 3, 3), 1 / 9), groups=4)

    plant(monkeypatch, "max_pool2d", with_gradient(lambda x: F.max_pool2d(x, 3, 1), spread))
    with pytest.raises(Mismatch):
        cls = benchmark(KINKED["pooling"], make="rand")
        examine(cls, (2, 4, 32, 64), mode="both", dtype="bfloat16")


NOISY = benchmark(lambda self: self.x * self.rand_like(self.x), make="rand")


@pytest.mark.parametrize("mode", ["fwd", "both"])
def test_a_random_op_is_checked_by_its_distribution(mode):
    examined = examine(NOISY, mode=mode)
    assert examined.checked.check == "passed"
    assert "random, so checked by its distribution" in examined.notes


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (torch.randn_like, "wrong distribution"),
        (lambda x: torch.rand_like(x) * 0.8, "wrong distribution"),
        (lambda x: torch.rand(x.shape, generator=torch.Generator()), "same on every call"),
    ],
)
def test_a_wrong_random_op_is_a_mismatch(monkeypatch, op, message):
    plant(monkeypatch, "rand_like", op)
    with pytest.raises(Mismatch, match=message):
        examine(NOISY)


@pytest.mark.parametrize("rows", [2, 8, 64])
def test_few_random_values_that_are_broadcast_are_not_taken_for_many(rows):
    cls = benchmark(lambda self: self.x + 9 * self.rand_like(self.x[:, :1]))
    assert examine(cls, (rows, 2048)).checked.check == "passed"


def test_integer_outputs_must_be_equal(monkeypatch):
    cls = benchmark(lambda self: self.argmax(self.x, 1))
    assert examine(cls).checked.check == "passed"
    with pytest.raises(Unsupported, match="no output is floating-point"):
        examine(cls, mode="both")
    plant(monkeypatch, "argmax", lambda x: x.argmin(1))
    with pytest.raises(Mismatch, match="off in 32 of 32"):
        examine(cls)


def test_the_reference_hook_checks_code_that_calls_torch():
    def hook(self):
        return np.tanh(self.numpy(self.x))

    right = examine(benchmark(lambda self: torch.tanh(self.x), reference=hook), mode="both")
    assert right.checked.against == "the reference hook"
    with pytest.raises(Mismatch):
        examine(benchmark(lambda self: torch.sigmoid(self.x), reference=hook))


def test_a_hook_that_raises_falls_back_and_says_so():
    examined = examine(benchmark(lambda self: self.tanh(self.x), reference=lambda self: 1 / 0))
    assert (examined.checked.check, examined.checked.against) == ("unchecked", "NumPy in float64")
    assert "ZeroDivisionError" in examined.notes[0]


def test_without_a_reference_the_row_is_unchecked():
    assert examine(benchmark(lambda self: torch.tanh(self.x))).checked.check == "unchecked"


@pytest.mark.parametrize("hook", [None, lambda self: np.tanh(self.x.astype(np.float32))])
def test_a_wrong_backward_is_found_without_a_float64_reference(hook):
    hooks = {"reference": hook} if hook else {}
    right = with_gradient(torch.tanh, lambda x, y, c: c * (1 - y * y))
    wrong = with_gradient(torch.tanh, lambda x, y, c: c * (1 - y))
    checked = examine(benchmark(lambda self: right(self.x), **hooks), mode="both").checked
    assert checked.check == ("passed" if hook else "unchecked")
    with pytest.raises(Mismatch, match="gradient"):
        examine(benchmark(lambda self: wrong(self.x), **hooks), mode="both")


def test_code_that_rounds_inside_is_not_accused_of_a_wrong_gradient():
    cls = benchmark(lambda self: torch.tanh(self.x.float()))
    assert examine(cls, mode="both").checked.check == "unchecked"


def test_a_users_case_is_checked_at_the_size_that_is_timed(monkeypatch):
    cls = benchmark(lambda self: self.tanh(self.x), small_config=lambda self: [4, 8])
    assert examine(cls, (1024, 1024)).checked.config is None
    plant(monkeypatch, "tanh", lambda x: x.tanh() * (1 + (len(x) > 512)))
    with pytest.raises(Mismatch):
        examine(cls, (1024, 1024))


def test_a_smaller_size_stands_in_on_request_or_for_want_of_memory_and_the_row_says_so():
    cls = benchmark(lambda self: self.tanh(self.x), small_config=lambda self: [4, 8])
    assert examine(cls, (1024, 1024), check=CheckSize.SMALL).checked.config == (4, 8)
    assert examine(cls, (32, 64), check=CheckSize.SMALL).checked.config is None
    checked = examine(benchmark(cls.forward), (1024, 1280), memory=100 << 20).checked
    assert checked.config == (512, 640) and "too large to check at full size" in checked.notes[0]


def test_an_overflow_at_full_size_is_not_hidden_by_the_small_config():
    cls = benchmark(lambda self: self.sum(self.x), make="rand", small_config=lambda self: [4, 8])
    with pytest.raises(Mismatch, match="at full size"):
        examine(cls, (1024, 1024), dtype="float16", check=CheckSize.SMALL)


def test_a_compiled_built_in_is_also_checked_at_full_size(monkeypatch):
    def checked(engine):
        return LocalWorker(Job(Case("softmax", (1024, 1024), engine=engine))).check()

    assert checked("pt").config is not None
    assert checked("pt-script").config is None
    compile_ = ENGINES.built_in["pt-script"].compile

    def wrong_when_large(self, function, inputs):
        def spoiled(*xs):
            return tuple(y * (1 + (len(y) > 512)) for y in function(*xs))

        return compile_(spoiled, inputs)

    monkeypatch.setattr(ENGINES.built_in["pt-script"], "compile", wrong_when_large)
    with pytest.raises(Mismatch, match="of 1,048,576 elements"):
        checked("pt-script")


def test_a_case_that_is_too_large_to_check_is_unchecked():
    cls = benchmark(lambda self: self.tanh(self.x))
    examined = examine(cls, (16,) * 6, memory=200 << 20)
    assert examined.checked.check == "unchecked"
    assert "small_config" in examined.notes[0]


@pytest.mark.parametrize("result", [None, (), 1.5])
def test_no_output_is_an_error(result):
    with pytest.raises(UsageError, match="returns no tensor"):
        examine(benchmark(lambda self: result))


def test_masks_that_outnumber_the_values_do_not_drown_them():
    def forward(self):
        return self.where(self.x > 1, self.x * 3, self.x * 0 - 6e4)

    assert examine(benchmark(forward), dtype="float16").checked.check == "passed"


@pytest.mark.parametrize(
    ("forward", "hook", "check"),
    [
        (lambda s: s.x.float() * 2, lambda s: s.x * 2, "unchecked"),
        (lambda s: s.x.float() * 2, lambda s: (s.x * 2).astype(np.float32), "passed"),
        (lambda s: s.x.float().sum(1), lambda s: s.x.sum(1), "passed"),
    ],
)
def test_a_wider_output_passes_if_it_is_a_reduction_or_the_hook_asks_for_it(forward, hook, check):
    assert examine(benchmark(forward, reference=hook), dtype="bfloat16").checked.check == check
