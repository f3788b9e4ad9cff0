"""The built-ins' bytes against real tensors and known values, and the check in every dtype."""

import pytest
from in_process import LocalWorker

import benchfw.benchmarks  # noqa: F401
from benchfw._core.case import Case, freeze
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
            for mode in ("fwd", "both"):
                yield LocalWorker(Job(Case(name, config, mode=mode, dtype=dtype)))


@pytest.mark.parametrize("name", [name for name in NAMES if "conformance" not in name])
def test_the_declared_outputs_are_the_real_ones_and_the_sol_is_left_to_benchfw(name):
    for dtype in ("float32", "float64", "bfloat16"):
        for session in sessions(name, dtype):
            for feed in session.prepared.feeds:
                counts = workload.declared(feed.program)
                assert counts["outputs"] == sum(output.nbytes for output in feed.types)
                assert set(counts) <= {"outputs", "extra"}


@pytest.mark.parametrize(
    ("name", "config", "buffer", "counts"),
    [
        ("layernorm", (4, 8, 16, 32), 2**14, (2, 3, 4, 7)),
        ("batchnorm", (4, 8, 16, 32), 2**14, (2, 3, 4, 7)),
        ("element_split_mul", (64,), 64, (5, 5, 10, 17)),
        ("element_split_exp", (64,), 64, (5, 5, 10, 17)),
        ("element_shared_mul", (64,), 64, (2, 2, 4, 5)),
        ("element_split_rand_like", (64,), 64, (1, 1, 1, 1)),
        ("simple_element", (64,), 64, (2, 2, 4, 4)),
        ("broadcast_row", (1, 256, 256), 2**16, (1, 1, 2, 3)),
        ("broadcast_3args", (16, 16, 16, 16), 2**16, (1, 1, 2, 4)),
        ("reduce_mid", (16, 4, 16, "s0"), 2**10, (1, 1, 2, 2)),
        ("reduce_full", (1024, "s1"), 2**10, (1, 1, 2, 2)),
        ("softmax", (480, 20), 9600, (2, 4, 4, 8)),
        ("concatGraphOpt", (1, 160, 1, 14, 1), 174, (2, 4, 4, 8)),
        ("swish", (8, 16), 128, (2, 4, 4, 8)),
        ("concat_many", (20, 8, 0, False, 6), 960, (2, 2, 4, 4)),
    ],
)
@pytest.mark.parametrize(("dtype", "size"), [("float32", 4), ("bfloat16", 2)])
def test_bytes_are_the_known_multiples_of_the_main_buffer(
    name, config, buffer, counts, dtype, size
):
    workers = (LocalWorker(Job(Case(name, config, mode=m, dtype=dtype))) for m in ("fwd", "both"))
    found = [workload.workload(worker.prepared)[0] for worker in workers]
    multiples = [count / (buffer * size) for w in found for count in (w.sol, w.algorithmic)]
    # The small operands and outputs are counted too; the largest are broadcast_row's, at 0.8%.
    assert multiples == pytest.approx(counts, rel=0.012)


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
@pytest.mark.parametrize("name", NAMES)
def test_the_inputs_suit_every_float_dtype(name, dtype):
    for session in sessions(name, dtype):
        assert session.check().check is Check.PASSED
