"""Names, configs and counts against literal values. Nothing here makes a tensor."""

import inspect
import itertools
import math

import pytest

import benchfw.benchmarks  # noqa: F401
from benchfw import UsageError
from benchfw._binding.program import Program
from benchfw._core.case import Case
from benchfw._verify.workload import least_memory
from benchfw.benchmark import _REGISTRY

BENCHMARKS = _REGISTRY.built_in
OPS = "mul add sub div pow max min erf exp sin cos rand_like"
FORMULAS = [f"{inputs}_{op}" for inputs in ("split", "shared") for op in OPS.split()]
JOINED = [
    [1, 160, 1, 14, 1],
    [1, 580, 1, 174, 1],
    [20, 160, 20, 14, 1],
    [20, 580, 20, 174, 1],
    [8, 512, 8, 512, 1],
    [8192, 1060, 8192, 1040, 1],
    [8192, 2000, 8192, 1074, 1],
    [32768, 1060, 32768, 2670, 1],
    [32768, 5120, 32768, 2512, 1],
]
TENSOREXPR = [
    ("normalization", "batchnorm instance_norm layernorm", "N C H W", [[128, 32, 128, 128]]),
    ("elementwise", " ".join(f"element_{f}" for f in FORMULAS), "N", [[33554432]]),
    ("elementwise", "simple_element simple_dynamic_element", "N", [[33554432]]),
    ("broadcast", " ".join(f"broadcast_{f}" for f in FORMULAS), "M N K", [[256, 128, 512]]),
    ("broadcast", "broadcast_row broadcast_mid broadcast_col", "M N K", [[128, 256, 128]]),
    ("broadcast", "broadcast_3args", "M N K L", [[32, 16, 64, 128]]),
    ("reduction", "reduce_row reduce_mid reduce_col", "M N K skip", [[512, 64, 512, "s0"]]),
    ("reduction", "reduce_full", "M skip", [[16777216, "s1"]]),
    ("reduction", "reduce2d_inner reduce2d_outer", "M N", [[640, 524288]]),
    ("reduction", "reduce2d_dynamic_inner reduce2d_dynamic_outer", "M N", [[640, 524288]]),
    ("softmax", "softmax", "M N", [[480, 20], [32768, 32], [128, 65536]]),
    ("concat", "concat2d2input concatGraphOpt", "rows1 w1 rows2 w2 dim", JOINED),
    ("conv", "conv depthwise_conv", "k N iC H W oC layout", [[3, 64, 32, 128, 128, 64]]),
    ("pooling", "maxpool avgpool", "k N C H W layout", [[3, 16, 32, 256, 256]]),
    ("matmul", "batch_matmul", "B M N K", [[128, 64, 128, 256]]),
    ("attention", "attention", "b t_q t_k n", [[1280, 1, 66, 1024], [128, 10, 128, 1024]]),
    ("rnn", "rnn_eltwise dynamic_lstm", "b hs", [[64, 512]]),
    ("swish", "swish", "M N", [[128, 65536]]),
]
DYNAMIC = ["simple_dynamic_element", "reduce2d_dynamic_inner", "dynamic_lstm"]


def make(name, config=None, mode="fwd", dtype="float32"):
    cls = BENCHMARKS[name]
    return cls(mode, "cpu", dtype, *(cls.default_configs()[0] if config is None else config))


def parameters(name):
    return list(inspect.signature(BENCHMARKS[name]).parameters)[3:]


@pytest.mark.parametrize(("family", "names", "order", "configs"), TENSOREXPR)
def test_tensorexpr_names_and_configs_carry_over(family, names, order, configs):
    for name in names.split():
        assert BENCHMARKS[name].family == family
        assert parameters(name) == order.split()
        assert BENCHMARKS[name].default_configs() == configs


def test_concat_many_has_every_shape_on_both_axes_fixed_and_variable():
    shapes = [(2000, 8), (8, 2000), (100, 18), (1000, 18), (100, 97), (1000, 97)]
    shapes += [(10000, 1), (1, 10000)]
    assert BENCHMARKS["concat_many"].default_configs() == [
        [*shape, axis, variable, 256]
        for shape, axis, variable in itertools.product(shapes, (0, 1), (False, True))
    ]


def test_variable_extents_are_seeded_and_counted():
    first, second = (make("concat_many", [100, 3, 1, True]) for _ in range(2))
    shapes = [x.shape for x in first.inputs]
    assert shapes == [x.shape for x in second.inputs]
    assert len(shapes) == 256
    assert set(shapes) == {(100, n) for n in range(1, 9)}
    assert first.memory_workload()["outputs"] == 4 * sum(map(math.prod, shapes))


def test_batchnorm_train_has_every_shape_in_both_impls_and_layouts():
    shapes = [(128, 4, 4, 32), (32, 8, 8, 32), (256, 16, 16, 32), (128, 64, 64, 32)]
    shapes += [(128, 16, 16, 128)]
    assert sorted(BENCHMARKS["batchnorm_train"].default_configs()) == sorted(
        [*shape, impl, layout]
        for shape, impl, layout in itertools.product(
            shapes, ("composed", "fused"), ("NHWC", "NCHW")
        )
    )
    x = make("batchnorm_train", [2, 3, 4, 5, "fused", "NCHW"]).inputs[0]
    assert (x.shape, x.scale, x.shift) == ((2, 5, 3, 4), 10, 5)


@pytest.mark.parametrize(
    ("name", "config", "fwd", "both"),
    [
        ("broadcast_row", (2**14,) * 3, 2**44 + 2**31, 2**45 + 2**32),
        ("concat_many", (2**20, 2**10, 0), 2**41, 2**42),
        ("rope", (1, 1, 2**30, 2**10), 3 * 2**42, 5 * 2**42),
    ],
)
def test_large_outputs_count_towards_the_memory_that_a_case_needs(name, config, fwd, both):
    programs = (Program(BENCHMARKS[name], Case(name, config, mode=m)) for m in ("fwd", "both"))
    assert list(map(least_memory, programs)) == [fwd, both]


@pytest.mark.parametrize(
    ("name", "flops"),
    [
        ("conv", 2 * 64 * 32 * 64 * 9 * 126 * 126),
        ("depthwise_conv", 2 * 64 * 64 * 9 * 126 * 126),
        ("batch_matmul", 536_870_912),
        ("moe_routing", 2 * 4096 * 4096 * 8),
        ("causal_conv1d", 2 * 2 * 1536 * 2048 * 4),
        ("gqa_decode", 32 * 6145 * 2 * 2 * 128),
        ("linear", 4_831_838_208),
        ("scaled_dot_product_attention", 12 * sum(range(1, 1025)) * 2 * 2 * 64),
    ],
)
def test_flops(name, flops):
    assert make(name).compute_workload() == flops
    assert make(name, mode="both").compute_workload() == 3 * flops


@pytest.mark.parametrize("name", DYNAMIC)
def test_dynamic_shapes_are_seeded_differ_and_fit_in_memory(name):
    full, configs = BENCHMARKS[name].default_configs()[0], make(name).dynamic_configs()
    assert configs == make(name).dynamic_configs()
    assert len(set(map(tuple, configs))) == len(configs) >= 4
    assert all(n / 1.2 <= m <= n for c in configs for m, n in zip(c, full, strict=True))
    assert sum(x.nbytes for c in configs for x in make(name, c).inputs) <= 5 * 2**30


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_small_config_is_small_and_of_the_same_kind(name):
    for config in BENCHMARKS[name].default_configs():
        small = make(name, config).small_config()
        assert Program(BENCHMARKS[name], Case(name, tuple(small))).elements < 50_000
        for parameter, value, kept in zip(parameters(name), config, small, strict=False):
            if isinstance(value, str) or parameter in ("k", "axis", "dim", "variable"):
                assert kept == value


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_wrong_value_for_any_parameter_is_a_usage_error(name):
    config = make(name).small_config()
    for place, right in enumerate(config):
        for wrong in ("wide", -1, None, -2.5 if isinstance(right, float) else 2.5):
            with pytest.raises(UsageError):
                make(name, [*config[:place], wrong, *config[place + 1 :]])


@pytest.mark.parametrize(
    ("name", "config", "cause"),
    [
        ("conv", [5, 1, 2, 4, 9, 2], "5x5 window does not fit in a 4x9 image"),
        ("maxpool", [2, 1, 2, 4, 4, "nhwc"], "did you mean 'NHWC'"),
        ("depthwise_conv", [3, 1, 4, 8, 8, 6], "multiple of iC=4"),
        ("concat2d2input", [2, 3, 4, 5, 1], "cannot be joined on dim 1"),
        ("groupnorm", [1, 10, 2, 2, 4], "10 channels do not make 4 equal groups"),
        ("rope", [1, 1, 4, 7], "width must be even"),
        ("moe_routing", [4, 4, 2, 3], "cannot go to k=3 of 2 experts"),
        ("gqa_decode", [1, 6, 4, 8, 8], "6 query heads cannot share 4"),
        ("gelu", [4, 4, "fuse"], "did you mean 'fused'"),
    ],
)
def test_an_impossible_config_names_its_cause(name, config, cause):
    with pytest.raises(UsageError, match=cause):
        make(name, config)
