"""Every registered benchmark, at a tiny shape, on every engine. Registering one covers it.

The cheap engines get every case. The others get each distinct `forward` once, and the rest with
--full.
"""

import re

import pytest
from isolated import isolated, outcome

import benchfw.benchmarks  # noqa: F401
from benchfw._binding.program import Program
from benchfw._core.case import Case, freeze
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
CHEAP = ["numpy", "pt"]
#: Another engine of their framework runs the same ops, eagerly or traced.
LIKE_OTHERS = ["tf-async", "tf-graph"]
RUNTIMES = ["onnxruntime", "openvino"]
OTHERS = [engine for engine in ENGINES.built_in if engine not in CHEAP + RUNTIMES]
#: These run the kernels that `tf` does, so every op's gradient is left to --full.
SAME_KERNELS = ["tf-async", "tf-graph"]
#: The long lists come in parts, so that parallel test processes finish together.
PARTS = 4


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
            for mode in ["both"] if once else ["fwd", "both"]:
                yield name, config, mode


def reasons_to_skip(label, name, config, mode):
    case = " ".join([name, *map(str, config), mode])
    if not _REGISTRY.get(name)._has_gradient:
        case = case.replace(" both", " fwd")
    return [why for e, c, why in SKIPS if re.fullmatch(e, label) and re.fullmatch(c, case)]


def distinct_cases(engine):
    """One case that runs for each `forward`, with gradients where those are cheap to check."""
    first = {}
    # Under XLA and eager TensorFlow, gradients take several times as long.
    mode = "fwd" if engine in ("jax", "tf", "tf-xla") else "both"
    for case in sorted(cases_for(engine), key=lambda case: case[2] != mode):
        name, config, _ = case
        # A word in a config, such as an `impl` or a group of ops, chooses among branches.
        words = tuple(value for value in config if isinstance(value, str))
        if name == "conformance_ops" and engine in SAME_KERNELS and case[2] == "both":
            continue
        if not reasons_to_skip(engine, *case):
            first.setdefault((_REGISTRY.get(name).forward.__code__, words), case)
    return list(first.values())


def outcomes(engine, cases, options):
    return [
        outcome(engine, name, config, mode=mode, options=options) for name, config, mode in cases
    ]


def outcomes_without_cpp(*arguments):
    """Traces the forward and the backward pass as Inductor does, and runs the graphs op by op."""
    from torch._dynamo import lookup_backend
    from torch._inductor import compile_fx

    compile_fx.compile_fx = lookup_backend("aot_eager")
    return outcomes(*arguments)


def surprises(engine, cases, options=(), run=outcomes):
    assert len(cases) > 20
    label = " ".join([engine, *map("=".join, options)])
    wrong = []
    for case, got in zip(cases, isolated(run, engine, cases, options), strict=True):
        reasons = reasons_to_skip(label, *case)
        skipped = got.startswith("skipped") and any(reason in got for reason in reasons)
        if not (skipped if reasons else got == "passed"):
            wrong.append(f"{case}: {got}")
    return wrong


@pytest.mark.parametrize("engine", CHEAP)
def test_every_benchmark_passes_its_check_or_is_skipped_for_a_known_reason(engine):
    assert surprises(engine, list(cases_for(engine))) == []


@pytest.mark.parametrize("engine", [engine for engine in OTHERS if engine not in LIKE_OTHERS])
def test_each_distinct_forward_passes_its_check(engine):
    # Building C++ takes three seconds a case. Other tests do it for a few, and --full for all.
    run = outcomes_without_cpp if engine == "pt-compile" else outcomes
    assert surprises(engine, distinct_cases(engine), run=run) == []


@pytest.mark.full
@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("engine", OTHERS)
def test_the_rest_of_the_matrix(engine, part):
    done = [] if engine in ("pt-compile", *LIKE_OTHERS) else distinct_cases(engine)
    cases = [case for case in cases_for(engine) if case not in done]
    assert surprises(engine, cases[part::PARTS]) == []


@pytest.mark.full
@pytest.mark.parametrize("engine", RUNTIMES)
def test_a_runtime_passes_nine_in_ten_and_skips_the_rest(engine):
    cases = [c for c in cases_for(engine) if c[2] == "fwd" and not reasons_to_skip("pt", *c)]
    found = dict(zip(cases, isolated(outcomes, engine, cases, ()), strict=True))
    others = {case: got for case, got in found.items() if got != "passed"}
    assert [pair for pair in others.items() if not pair[1].startswith("skipped: ")] == []
    assert len(others) <= len(cases) / 10, others


@pytest.mark.full
@pytest.mark.parametrize("engine", ["tf", "tf-async"])
def test_all_twenty_layers_run_on_tf_keras(engine):
    cases = [case for case in cases_for(engine) if case[0].startswith("layer_")]
    assert len({name for name, _, _ in cases}) == 20
    assert surprises(engine, cases, (("keras", "2"),)) == []
