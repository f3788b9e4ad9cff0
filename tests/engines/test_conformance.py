"""The conformance family passes a right engine, and fails each kind of wrong one."""

import pytest
import torch
from in_process import LocalWorker

import benchfw.benchmarks  # noqa: F401
from benchfw import Engine
from benchfw._core.case import Case, freeze
from benchfw._protocol import Job, Mismatch
from benchfw._results.records import Check
from benchfw.benchmark import _REGISTRY
from benchfw.engines._engine import ENGINES

FAMILY = {name: cls for name, cls in _REGISTRY.built_in.items() if cls.family == "conformance"}


@pytest.fixture
def examine(monkeypatch):
    def examine(wrap, name, mode, config=None):
        class Candidate(Engine):
            name = "candidate"
            framework = "torch"

            def compile(self, function, inputs):
                return wrap(function, inputs)

        monkeypatch.setitem(ENGINES.added, "candidate", Candidate)
        config = freeze(config or FAMILY[name].default_configs()[0])
        return LocalWorker(Job(Case(name, config, engine="candidate", mode=mode))).examine()

    return examine


def right(function, examples):
    return lambda *inputs: function(*inputs)


def drops_an_output(function, examples):
    return lambda *inputs: function(*inputs)[:-1]


def folds_its_inputs(function, examples):
    return lambda *inputs: function(*examples)


def folds_integers_and_masks(function, examples):
    return lambda *inputs: function(
        *(x if x.is_floating_point() else seen for x, seen in zip(inputs, examples, strict=True))
    )


def caches_by_identity(function, examples):
    cache = {}

    def call(*inputs):
        key = tuple(map(id, inputs))
        if key not in cache:
            cache[key] = inputs, function(*inputs)
        return cache[key][1]

    return call


def loses_a_gradient(function, examples):
    return lambda *inputs: function(*inputs[:-1], inputs[-1].detach())


def loses_every_gradient(function, examples):
    return lambda *inputs: function(*(x.detach() for x in inputs))


def repeats_its_draws(function, examples):
    def call(*inputs):
        torch.manual_seed(0)
        return function(*inputs)

    return call


def ignores_strides(function, examples):
    return lambda *inputs: function(
        *(x.as_strided(x.shape, x.contiguous().stride()) for x in inputs)
    )


def keeps_the_first_shape(function, examples):
    return lambda *inputs: function(
        *(x[tuple(map(slice, seen.shape))] for x, seen in zip(inputs, examples, strict=True))
    )


def computes_in_bfloat16(function, examples):
    return lambda *inputs: function(*(x.bfloat16().float() for x in inputs))


#: test_every_benchmark has these slow ones on `pt`, which is all that the right engine runs.
SLOW = ("conformance_ops", "conformance_random")


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.full) if name in SLOW else name for name in FAMILY],
)
def test_a_right_engine_passes(examine, name):
    for config in FAMILY[name].default_configs():
        for mode in ("fwd", "both"):
            assert examine(right, name, mode, config).checked.check is Check.PASSED


@pytest.mark.parametrize(
    ("wrap", "name", "mode", "reason"),
    [
        (drops_an_output, "conformance_outputs", "fwd", "3 outputs, not 4"),
        (folds_its_inputs, "conformance_unused", "fwd", "is off in"),
        (folds_integers_and_masks, "conformance_integers", "fwd", "is off in"),
        (folds_integers_and_masks, "conformance_mask", "fwd", "is off in"),
        (caches_by_identity, "conformance_outputs", "fwd", "not computed afresh"),
        (loses_a_gradient, "conformance_unused", "both", r"gradient of inputs\[3\]"),
        (loses_every_gradient, "conformance_outputs", "both", r"gradient of inputs\[0\]"),
        (repeats_its_draws, "conformance_random", "fwd", "the same on every call"),
        (ignores_strides, "conformance_strides", "fwd", "is off in"),
        (keeps_the_first_shape, "conformance_shapes", "fwd", "has shape|is off in"),
        (computes_in_bfloat16, "conformance_ops", "fwd", "is off in"),
    ],
)
def test_a_wrong_engine_fails(examine, wrap, name, mode, reason):
    with pytest.raises(Mismatch, match=reason):
        examine(wrap, name, mode)
