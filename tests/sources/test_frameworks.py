"""The same code, as an expression, a function and a class, is given to the same engines."""

import functools
import subprocess
import sys

import numpy as np
import pytest
import torch
from in_process import benchmark, examine

from benchfw._core.errors import Unsupported
from benchfw._protocol import Mismatch, Source, SourceKind
from benchfw._sources import describe, frameworks
from benchfw._sources.definitions import define
from benchfw._sources.inputs import input_set, pattern
from benchfw.engines._torch.ops import TorchOps

INPUTS = input_set([pattern("x", "8,8")], {"N": [2]})
SCOPE = {"np": np, "torch": torch, "F": torch.nn.functional, "N": 2}
SCOPE |= {"TENSOR": torch.ones(8), "DTYPE": torch.float64, "LAYER": torch.nn.Linear(8, 8)}


def defined(code):
    return define(code, None, INPUTS).benchmark_class()


def function(text):
    return defined(eval(f"lambda x, N{', ops' * ('ops.' in text)}: {text}", SCOPE))


def forward(text):
    return benchmark(
        eval(f"lambda self: (lambda x: {text.replace('ops.', 'self.')})(self.x)", SCOPE)
    )


def examined(cls, engine):
    return examine(cls, cls.default_configs()[0], engine=engine)


def outcome(cls, engine):
    try:
        found = examined(cls, engine)
    except Unsupported:
        return "skipped"
    except (AttributeError, TypeError):
        return "lacking"  # The parent makes a skip of it once it has seen the code run elsewhere.
    return f"{found.checked.check}{', noted' * any('can mean one' in n for n in found.notes)}"


def default_framework(cls):
    return describe.benchmark_info("code", cls, Source(SourceKind.PICKLE, "", b"")).framework


@pytest.mark.parametrize("form", [defined, function, forward])
@pytest.mark.parametrize(
    ("text", "on_torch", "on_numpy"),
    [
        ("x[0] + x.sum(axis=0)", "passed", "passed"),
        ("ops.softmax(x) * np.pi", "passed", "passed"),
        ("x * np.sqrt(N)", "passed", "passed"),
        ("x - x.max()", "passed", "passed"),
        ("x.max(0)[0]", "unchecked, noted", "passed, noted"),
        ("x.std()", "unchecked, noted", "passed, noted"),
        ("x.unsqueeze(0) * 2", "unchecked", "lacking"),
        ("x.sum(dim=0)", "unchecked", "lacking"),
        ("x.astype('float16')", "lacking", "passed"),
        ("(x * 1e7).round() % 2", "unchecked", "unchecked"),
        ("F.relu(x) * np.sqrt(2)", "unchecked", "skipped"),
        ("x.to(torch.float64)", "unchecked", "skipped"),
    ],
)
def test_every_form_has_the_same_outcome(form, text, on_torch, on_numpy):
    assert [outcome(form(text), engine) for engine in ("pt", "numpy")] == [on_torch, on_numpy]


@pytest.mark.parametrize("form", [function, forward])
@pytest.mark.parametrize(
    ("text", "needed"), [("LAYER(x)", "torch"), ("x * TENSOR", None), ("ops.cast(x, DTYPE)", None)]
)
def test_a_layer_ties_code_to_its_framework_and_a_constant_does_not(form, text, needed):
    assert frameworks.framework_needed(form(text)) == needed


def test_a_tensor_that_the_calls_change_is_not_held_against_numpy():
    counter = torch.zeros(1)
    assert outcome(defined(lambda x: x * counter.add_(1).item()), "pt") == "unchecked"


def test_a_method_with_one_meaning_excuses_no_wrong_result(monkeypatch):
    monkeypatch.setattr(TorchOps, "tanh", lambda self, x: torch.tanh(x) * 1.01)
    with pytest.raises(Mismatch, match="is off in"):
        examined(function("ops.tanh(x) - x.max()"), "pt")


@pytest.mark.parametrize(
    ("code", "needed", "default"),
    [
        ("x.sum(-1) + x.max()", None, None),
        ("x * np.sqrt(N)", None, None),
        ("x.unsqueeze(0)", None, "torch"),
        ("x.sum(dim=0)", None, "torch"),
        ("np.linalg.norm(np.sqrt(2) * x)", "numpy", "numpy"),
        ("[np.exp(row) for row in x]", "numpy", "numpy"),
        ("np.ones(N)", "numpy", "numpy"),
        ("jax.nn.relu(jnp.abs(x)) * np.sqrt(x.size)", "jax", "jax"),
        ("tf.abs(x)", "tensorflow", "tensorflow"),
        (lambda x: x * np.pi, None, None),
        (lambda x: x.std(), None, "torch"),
        (lambda x: x * np.sqrt(2), None, "numpy"),
        (lambda ops, x: ops.exp(x) / np.sqrt(x.shape[-1]), None, None),
        (lambda x, weight=SCOPE["TENSOR"]: x * weight, None, "torch"),
        (lambda x, act=torch.relu: x, None, None),
        (lambda x: np.sort(x), "numpy", "numpy"),
        (lambda x, op=np.exp: op(x), "numpy", "numpy"),
        (np.exp, "numpy", "numpy"),
        (lambda x: x[np.s_[::2]].tanh(), None, None),
        (functools.partial(np.sum, axis=0), "numpy", "numpy"),
        (torch.relu, "torch", "torch"),
        (SCOPE["LAYER"].forward, "torch", "torch"),
    ],
)
def test_the_framework_and_the_default_engine(code, needed, default):
    cls = defined(code)
    assert (frameworks.framework_needed(cls), default_framework(cls)) == (needed, default)


def test_a_class_that_calls_numpy_is_portable_unless_it_declares_otherwise():
    cls = forward("np.exp(x)")
    assert frameworks.framework_needed(cls) is None
    cls.framework = "numpy"
    assert outcome(cls, "pt") == "skipped"


def test_an_expression_is_judged_without_importing_its_framework():
    code = """if True:
        import sys
        from benchfw._sources import definitions, frameworks, inputs

        shared = inputs.input_set([inputs.pattern("x", "4")], {})
        for text, needed in [("F.relu(x)", "torch"), ("np.exp(x)", "numpy")]:
            cls = definitions.define(text, None, shared).benchmark_class()
            assert frameworks.framework_needed(cls) == needed and needed not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)
