"""An op's name is free for a user's own ends, and a name that is no op gets a clear message."""

import pytest
from command import benchfw, quick, write
from in_process import benchmark, examine, session
from isolated import isolated, outcome

import benchfw as package
from benchfw import Benchmark
from benchfw._sources.expressions import OPS

#: Each of them is built from others on some framework.
USED = ["nll_loss", "var", "roll", "interpolate", "conv1d", "topk"]
OTHERS = [name for name in OPS if name not in USED]


def with_ops(self):
    image = self.x[None, None]
    return (
        self.nll_loss(self.x, self.topk(self.x, 1).indices[:, 0]),
        self.var(self.roll(self.x, 1), 0),
        self.interpolate(image, 3, mode="bilinear"),
        self.conv1d(image[0, :, :1], image[0, :, 1:2], padding=1),
    )


def with_every_other_name_taken(engine):
    members = dict.fromkeys(OTHERS)
    return outcome(engine, benchmark(with_ops, **members), [4, 5], mode="fwd")


@pytest.mark.parametrize(
    "engine", ["numpy", "pt", *(pytest.param(e, marks=pytest.mark.full) for e in ("tf", "jax"))]
)
def test_an_op_does_not_depend_on_the_other_names(engine):
    assert isolated(with_every_other_name_taken, engine) == "passed"


def total(self):
    return sum(getattr(self, name) for name in OPS) * self.x


def total_of_calls(self):
    return sum(getattr(self, name)() for name in OPS) * self.x


def holding(self, mode, device, dtype, *shape):
    Benchmark.__init__(self, mode, device, dtype)
    self.x = self.randn(shape)
    for name in OPS:
        setattr(self, name, self.randn(shape) if name == "var" else 2)


def mixed_in(forward, member):
    mixin = type("Mixin", (), dict.fromkeys(OPS, member))
    return type("Mixed", (benchmark(forward), mixin), {})


@pytest.mark.parametrize(
    "cls",
    [
        benchmark(total, **dict.fromkeys(OPS, 2)),
        benchmark(total, **dict.fromkeys(OPS, property(lambda self: 2))),
        benchmark(total, __init__=holding),
        benchmark(total_of_calls, **dict.fromkeys(OPS, lambda self: 2)),
        mixed_in(total, 2),
        mixed_in(total_of_calls, staticmethod(lambda: 2)),
    ],
    ids=["constants", "properties", "attributes", "methods", "later base", "later base's methods"],
)
@pytest.mark.parametrize("engine", ["numpy", "pt", "pt-script"])
def test_a_class_may_use_every_op_s_name(cls, engine):
    assert examine(cls, engine=engine, mode="fwd").checked.check == "passed"


def test_an_expression_s_inputs_and_parameters_may_have_an_op_s_name():
    inputs = ["--input", "var=4,6", "--input", "stack=4,6", "--set", "pad=1", "--set", "topk=2"]
    text = "ops.var(ops.pad(var, (pad, pad))) + ops.topk(ops.stack([var, stack]), topk).values"
    (row,) = quick("expr", text, *inputs, "--engine=numpy", "--mode=fwd").rows
    assert (row["status"], row["check"]) == ("ok", "passed")


def reason(forward):
    worker = session(benchmark(forward, inputs=["x", "weight"]), mode="fwd")
    with pytest.raises(AttributeError) as raised:
        worker.examine()
    return worker.failure(raised.value).reason


def test_a_misspelt_attribute_is_not_taken_for_an_op():
    assert "'wieght' (did you mean 'weight'?)" in reason(lambda self: self.wieght)


def test_a_tensor_s_missing_method_is_not_taken_for_an_op():
    assert "portable" not in reason(lambda self: self.x.cummax2())


def test_a_class_that_asks_for_an_op_that_we_lack_is_told_what_to_do(tmp_path):
    source = """\
        from benchfw import Benchmark, register_benchmark_class

        @register_benchmark_class
        class Mine(Benchmark):
            name, configs = "mine", [[]]

            def __init__(self, mode, device, dtype):
                super().__init__(mode, device, dtype)
                self.x = self.randn([4])

            def forward(self):
                return self.cummax(self.x, 0)
    """
    done = quick("--load", write(tmp_path / "mine.py", source), "--engine=pt,numpy", "--mode=fwd")
    assert [row["status"] for row in done.rows] == ["error"] * 2
    for row in done.rows:
        assert row["reason"].startswith("mine.py:12: there is no attribute or portable op")
        assert "'cummax' (did you mean " in row["reason"]
        assert "call a framework directly" in row["reason"]


def test_so_is_an_expression():
    done = benchfw("expr", "ops.irfft(x)", "--input", "x=4")
    assert done.status == 2
    assert "no portable op 'irfft' (did you mean 'rfft'?)" in done.stderr
    assert "call a framework directly" in done.stderr


def test_so_is_a_function():
    (result,) = package.run(lambda ops, x: ops.zzz(x), inputs={"x": 4}, engine="numpy", budget=0)
    assert "portable op 'zzz'; for an op that benchfw lacks, call a framework" in result.reason
