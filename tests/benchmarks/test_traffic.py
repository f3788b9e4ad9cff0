"""Every declared SOL against the one that real tensors imply, and the check in every dtype."""

import pytest
from in_process import LocalWorker

import benchfw.benchmarks  # noqa: F401
from benchfw._core.case import MODES, Case, freeze
from benchfw._protocol import Job
from benchfw._results.records import Check
from benchfw._verify import workload
from benchfw.benchmark import _REGISTRY

# A layer's call overhead has no bandwidth.
NAMES = [name for name, cls in _REGISTRY.built_in.items() if cls.family != "layers"]


def sessions(name, dtype):
    cls = _REGISTRY.built_in[name]
    configs = (cls("fwd", "cpu", dtype, *config).small_config() for config in cls.default_configs())
    for config in dict.fromkeys(map(freeze, configs)):
        if "addons" not in config:  # That impl is TensorFlow's, and has the same counts.
            for mode in MODES:
                yield LocalWorker(Job(Case(name, config, mode=mode, dtype=dtype)))


@pytest.mark.parametrize("name", NAMES)
def test_the_declared_sol_is_the_derived_one(name):
    for dtype in ("float32", "float64", "bfloat16"):
        for session in sessions(name, dtype):
            prepared = session.prepared
            for feed in prepared.feeds:
                derived = workload.derived_sol(prepared, feed)
                counts = workload.declared(feed.program)
                assert counts.get("sol", derived) == pytest.approx(derived, abs=0.5)
                assert counts.get("algorithmic", derived) >= counts.get("sol", derived)


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
@pytest.mark.parametrize("name", NAMES)
def test_the_inputs_suit_every_float_dtype(name, dtype):
    for session in sessions(name, dtype):
        assert session.check().check is Check.PASSED
