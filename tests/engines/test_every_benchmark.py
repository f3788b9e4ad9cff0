"""Every registered benchmark, at a tiny shape, on every engine. Registering one covers it."""

import re

import pytest
from isolated import isolated, outcome

import benchfw.benchmarks  # noqa: F401
from benchfw._binding.program import Program
from benchfw._core.case import MODES, Case, freeze
from benchfw.benchmark import _REGISTRY
from benchfw.engines._engine import ENGINES

FUSED = r"(rmsnorm|layernorm_affine|groupnorm|scaled_dot_product_attention|linear)"

#: Each skip that is right: the engines, the cases and the reason. These cases must be skipped.
SKIPS = [
    ("numpy", r".* both", "NumPy has no gradients"),
    ("pt.*|jax|numpy", r"instance_norm_3d .*addons.*", "on the TensorFlow engines only"),
    ("jax|numpy", r"layer_.*", "has no layer objects"),
    ("tf.*|jax", r"conformance_strides .*", "has no transposed"),
    ("tf.*|jax|numpy", rf"{FUSED} .*\bfused.*", "has no fused"),
    ("tf.*|numpy", r"(gelu|swiglu) .*\bfused.*", "has no fused"),
    ("jax|numpy", r"(batchnorm_train|cross_entropy) .*\bfused.*", "has no fused"),
    ("pt.*|tf.*", r"layer_embedding both", "no gradient"),
    ("tf[a-z-]*", r"layer_(thresholded_relu|batchnorm_fused_\w+) .*", "use --opt keras=2"),
    ("pt.*", r"layer_masking .*", "torch.nn has no masking layer"),
    ("pt.*", r"layer_batchnorm_unfused_.*", "no batch norm that is not fused"),
    ("pt.*", r"layer_batchnorm_fused_training .*", "refuses to train on one value"),
]
#: The slow engines come in parts, so that parallel test processes finish together.
PARTS = {"pt-compile": 4, "tf-xla": 2}


def tiny_configs(name, cls):
    """One for each variant, such as an `impl` or a layout, among the default configs."""
    configs = list(cls.default_configs())
    if name == "instance_norm_3d":
        configs.append([*configs[0][:3], "addons"])
    benchmarks = (Program(cls, Case(name, freeze(config))).benchmark for config in configs)
    return list(dict.fromkeys(freeze(b.small_config() or b.config()) for b in benchmarks))


def cases_for(engine):
    for name, cls in _REGISTRY.built_in.items():
        # Compiling takes seconds, and `both` checks the outputs as well.
        once = engine == "pt-compile" and name not in ("layer_embedding", "batchnorm")
        for config in tiny_configs(name, cls):
            for mode in ["both"] if once else MODES:
                yield name, config, mode


def outcomes(engine, cases, options):
    return [
        outcome(engine, name, config, mode=mode, options=options) for name, config, mode in cases
    ]


def surprises(engine, cases, options=()):
    label = " ".join([engine, *map("=".join, options)])
    wrong = []
    found = isolated(outcomes, engine, cases, options)
    for (name, config, mode), got in zip(cases, found, strict=True):
        case = " ".join([name, *map(str, config), mode])
        if not _REGISTRY.get(name)._has_gradient:
            case = case.replace(" both", " fwd")
        reasons = [why for e, c, why in SKIPS if re.fullmatch(e, label) and re.fullmatch(c, case)]
        skipped = got.startswith("skipped") and any(reason in got for reason in reasons)
        if not (skipped if reasons else got == "passed"):
            wrong.append(f"{case}: {got}")
    return wrong


@pytest.mark.parametrize(
    ("engine", "part"),
    [(engine, part) for engine in ENGINES.built_in for part in range(PARTS.get(engine, 1))],
)
def test_every_benchmark_passes_its_check_or_is_skipped_for_a_known_reason(engine, part):
    cases = list(cases_for(engine))[part :: PARTS.get(engine, 1)]
    assert len(cases) > 20
    assert surprises(engine, cases) == []


@pytest.mark.parametrize("engine", ["tf", "tf-async"])
def test_all_twenty_layers_run_on_tf_keras(engine):
    cases = [case for case in cases_for(engine) if case[0].startswith("layer_")]
    assert len({name for name, _, _ in cases}) == 20
    assert surprises(engine, cases, (("keras", "2"),)) == []
