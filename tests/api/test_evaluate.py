import numpy as np
import pytest
from own_code import own_session  # noqa: F401

import benchfw

X, DY = np.random.default_rng(0).standard_normal((2, 2, 3, 4, 5))


@pytest.mark.parametrize("engine", ["pt", "tf-graph", "jax"])
def test_a_built_in_gives_the_formula_s_values_on_our_arrays(engine):
    found = benchfw.evaluate("layernorm", [X], cotangents=[DY], engine=engine)

    def mean(values):
        return values.mean((2, 3), keepdims=True)

    std = np.sqrt(mean((X - mean(X)) ** 2) + 1e-5)
    y = (X - mean(X)) / std
    assert found.config == [2, 3, 4, 5] and found.outputs[0].dtype == np.float64
    np.testing.assert_allclose(found.outputs[0], y, atol=1e-9)
    np.testing.assert_allclose(
        found.gradients["data"], (DY - mean(DY) - y * mean(DY * y)) / std, atol=1e-9
    )


def test_a_function_s_gradients_are_those_of_the_sum():
    found = benchfw.evaluate(lambda a, b: a * a, {"b": DY, "a": X}, dtype="bfloat16")
    np.testing.assert_allclose(found.inputs["a"], X, rtol=2**-8)
    np.testing.assert_array_equal(found.gradients["a"], 2 * found.inputs["a"])
    assert not found.gradients["b"].any()


def test_inputs_that_are_not_given_are_drawn_and_returned():
    found = benchfw.evaluate("batchnorm", {"data": X}, engine="numpy", mode="fwd")
    mean, var = (found.inputs[name][:, None, None] for name in ("running_mean", "running_var"))
    np.testing.assert_allclose(found.outputs[0], (X - mean) / np.sqrt(var + 1e-5))
    assert found.gradients == {}


@pytest.mark.parametrize(
    ("target", "inputs", "arguments", "cause"),
    [
        ("normalization", [X], {}, "takes one benchmark"),
        ("layernorm", [X], {"mode": "both"}, 'use mode="fwd"'),
        ("layernorm", {"date": X}, {}, "did you mean 'data'"),
        ("layernorm", [X], {"config": [1, 1, 2, 2]}, r"has the shape \(1, 1, 2, 2\)"),
        ("layernorm", [X, X], {"config": X.shape}, "2 were given"),
    ],
)
def test_what_does_not_fit_is_refused(target, inputs, arguments, cause):
    with pytest.raises(benchfw.UsageError, match=cause):
        benchfw.evaluate(target, inputs, **{"engine": "numpy", "mode": "fwd"} | arguments)
