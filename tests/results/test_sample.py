"""Real runs in format version 1. They must open for good, so never edit or regenerate a file."""

import json
import re
from pathlib import Path

import pytest
from command import benchfw

from benchfw._core.case import Case
from benchfw._reports.comparisons import groups, is_baseline
from benchfw._results import codec
from benchfw._results.json_values import Fields
from benchfw._results.records import Check, ProfiledOp, RunInfo, Status, Traffic, Verdict, Workload
from benchfw._results.store import read_run

SAMPLE = Path(__file__).parent.parent / "samples" / "format-1.jsonl"
SAMPLES = sorted(SAMPLE.parent.glob("format-*.jsonl"))
each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
#: Null in every sample. They take a GPU, a path, and an engine that is surely faster.
WITHOUT_A_VALUE = {"device_us", "python", "break_even_calls"}


def run_of(kind):
    return read_run(SAMPLE.with_stem(f"format-1-{kind}"))


def records_of(kind):
    return run_of(kind).records


def lines_of(sample):
    return [json.loads(line) for line in sample.read_text().splitlines()]


def test_the_sample_keeps_its_values():
    run = read_run(SAMPLE)
    assert run.info == RunInfo(started="2026-12-25T09:01:43+00:00", planned=4)
    (pt, numpy), (_, skipped) = groups(run.records)
    assert pt.case == Case("layernorm", (16, 32, 64, 64), tuple("NCHW"), "normalization")
    assert (pt.status, pt.check, pt.checked_config) == (Status.OK, Check.PASSED, (4, 8, 16, 32))
    assert (pt.time.low, pt.us, pt.time.high) == pytest.approx((5095.7017, 6863.7028, 9245.1282))
    assert pt.workload == Workload(2**24, 3 * 2**23)
    assert (pt.sol, pt.ceiling) == pytest.approx((2.444339, 46.871216))
    assert (pt.threads, pt.flags) == (2, ("cache-resident", "busy"))
    assert (pt.replicates[1].round, pt.replicates[1].calls_per_block) == (2, 4)
    assert pt.replicates[1].samples_us[0] == pytest.approx(8203.237)
    assert pt.environment["torch"] == "2.13.0+cpu"
    assert is_baseline(pt)
    assert numpy.comparison.ratio.value == pytest.approx(1.34, abs=0.005)
    assert numpy.comparison.verdict is Verdict.UNCLEAR
    assert (skipped.status, skipped.reason) == (Status.SKIPPED, "NumPy has no gradients")


def test_a_profiled_run_keeps_its_kernel_times_ops_and_settings():
    pt, jax = records_of("profile")
    assert (pt.us, pt.as_kernel().time.value) == pytest.approx((36228.881, 8508.944))
    assert len(pt.kernel.replicates) == 7
    assert jax.comparison.verdict is Verdict.UNCLEAR
    assert jax.as_kernel().comparison.verdict is Verdict.SLOWER
    assert jax.as_kernel().comparison.ratio.value == pytest.approx(1.7390797)
    slowest = ProfiledOp("aten::native_layer_norm", "32x32x128x128", 1, pytest.approx(8891.1888))
    assert (pt.profile[0], len(jax.profile)) == (slowest, 5)
    assert dict(pt.case.env) == {"HF_TOKEN": "digest:06f909da2769"}
    assert pt.environment["inherited"] == "MALLOC_ARENA_MAX=2"


def test_a_models_run_keeps_its_ops():
    whole, down, *_, add = records_of("model")
    assert (whole.case.benchmark, whole.us) == ("model", pytest.approx(2382.5113))
    assert (down.arguments, down.modules) == ("64x2048, 512x2048, 512", ("down",))
    assert (down.calls, down.model_share) == (1, pytest.approx(0.4606063))
    assert (add.minor, add.status) == (True, Status.SKIPPED)


def test_a_tuned_run_keeps_its_race():
    _, *racers = records_of("best")
    assert [(r.tuned, r.best) for r in racers] == [(("rows",), won) for won in (False, False, True)]
    assert [r.over_best for r in racers] == pytest.approx([6.643565, 1.557209, 1])


def test_a_run_of_revisions_keeps_them():
    old, new = records_of("git")
    commit = "e45e3613a2c00b83020f658d4ae2f7bed364f733"
    assert (old.case.revision, old.commit) == ("main", commit)
    assert (new.case.revision, new.commit) == (".", f"{commit}-dirty")
    assert (new.comparison.axis, new.comparison.verdict) == ("revision", Verdict.SLOWER)


def test_a_training_step_keeps_its_phases_and_its_times_in_the_pass():
    whole, *ops = records_of("training")
    assert {op.phase for op in ops} == {None, "forward", "backward", "optimizer"}
    assert sum(op.calls * op.pass_us for op in ops) == pytest.approx(whole.us)
    (linear,) = (op for op in ops if op.case.benchmark == "linear_439f")
    assert (linear.us, linear.pass_us) == pytest.approx((13.892936, 46.942028))
    assert linear.pass_limit_share == pytest.approx(0.1360086)
    assert linear.model_share_interval == pytest.approx((0.1057019, 0.1239343))
    part = whole.parts["linear_439f"]
    assert (len(part.shares), part.weight_bytes) == (3, 16640)


def test_a_decoding_run_keeps_its_tokens_and_its_loss():
    prefill, _, step, lossy = records_of("decode")
    assert (prefill.phase, step.phase, lossy.case.precision) == (
        "prefill",
        "decode",
        "int8-weights",
    )
    assert (prefill.tokens_per_s, step.tokens_per_s) == pytest.approx((2374.0135, 650.60172))
    assert (lossy.snr_db, lossy.cosine, lossy.top1) == pytest.approx((31.050225, 0.9997666, 1))
    assert step.snr_db is None and step.workload.flops_by_dtype == {"float32": 2336}


def test_a_run_of_fastest_keeps_its_winner():
    native, half, left_out = records_of("fastest")
    assert (native.best, native.best_exact, native.min_snr) == (True, True, 30)
    assert (half.case.precision, half.best, half.best_exact) == ("bfloat16", False, False)
    assert (half.snr_db, half.over_best) == pytest.approx((51.251528, 6.2492713))
    assert (left_out.case.engine, left_out.status) == ("onnxruntime", Status.SKIPPED)


def test_a_run_of_why_keeps_its_causes_and_its_trials_apart():
    run = run_of("why")
    (given,), (tried, _) = run.records, run.trials
    assert (given.bottleneck, given.kernels) == ("memory", ("aten::add (AVX2)",))
    assert given.causes == ("aten::add combines tensors of different memory layouts.",)
    assert (tried.remedy, tried.code) == ("layout", ("f = lambda a: a + a.t().contiguous()",))
    assert (tried.case.changes, tried.case.origin) == (("operands of one layout",), "f9c35a2744ec")
    assert tried.comparison.baseline == given.case.key


def test_a_run_keeps_what_was_not_counted_and_the_curve_of_its_traffic():
    unknown, reading = records_of("counts")
    assert (unknown.workload.unknown, unknown.limit) == (("flops",), None)
    assert reading.workload.traffic is Traffic.READ and reading.time.assumed
    assert reading.device_ceiling.of(Traffic.READ).at(8_000_004) == pytest.approx(78.308919)


def test_a_built_run_keeps_its_settings_and_its_time_in_page_faults():
    run = run_of("build")
    assert (run.info.label, run.info.build) == ("nightly", "digest:3c953d935ebb")
    assert run.info.load_per_revision and run.info.different_values
    assert sum(run.records[0].replicates[0].faults_us) == pytest.approx(46080.384)


def test_a_compiled_run_keeps_its_options():
    _, compiled = records_of("compiled")
    assert (compiled.case.options, compiled.recompiles) == ((("dynamic", "on"),), 0)


def written(run):
    rows = (codec.encode(row, samples=True) for row in run.rows)
    return [json.loads(codec.dumps(line)) for line in (codec.encode_header(run.info), *rows)]


@each_sample
def test_every_key_of_version_1_is_still_written_with_its_value(sample):
    for line, again in zip(lines_of(sample), written(read_run(sample)), strict=True):
        for key, value in line.items():
            assert again[key] == (pytest.approx(value) if type(value) is float else value), key


@each_sample
def test_every_sample_is_reported(sample, tmp_path):
    rows = benchfw("report", sample, "--output=json").rows
    assert [row["key"] for row in rows] == [line["key"] for line in lines_of(sample)[1:]]
    for output in ("table", "markdown", "csv"):
        done = benchfw("report", sample, f"--output={output}")
        assert done.status == 0 and done.stdout, done.stderr


def names_in(value):
    """The keys of objects at any depth."""
    if isinstance(value, dict):
        return {*value, *names_in(list(value.values()))}
    return set().union(*map(names_in, value)) if isinstance(value, list) else set()


def test_every_key_that_is_written_has_a_value_in_some_sample():
    """A new key needs a new sample."""
    keys = {key for sample in SAMPLES for line in written(read_run(sample)) for key in line}
    items = [item for sample in SAMPLES for line in lines_of(sample) for item in line.items()]
    assert keys <= {key for key, _ in items}
    assert keys - {key for key, value in items if value not in (None, [], {})} == WITHOUT_A_VALUE


def test_every_key_that_is_read_is_in_some_sample(monkeypatch):
    """That includes the inner keys, and those that only some records have."""
    asked = set()

    def get(fields, key, kind, usual=Fields.get):
        asked.add(key)
        return usual(fields, key, kind)

    monkeypatch.setattr(Fields, "get", get)
    for sample in SAMPLES:
        read_run(sample)
    assert {"other_curves", "faults_us", "weight_bytes"} <= asked
    assert asked - names_in(list(map(lines_of, SAMPLES))) == set()


@each_sample
def test_no_sample_holds_an_absolute_path(sample):
    assert re.findall(r"""["' =](?:~|/\w+)/[^"]*""", sample.read_text()) == []


def test_a_run_from_before_kernel_times_gives_none_where_it_took_faults():
    quiet, _, faulting, _ = read_run(SAMPLE).records
    assert (quiet.as_kernel().time, faulting.as_kernel().time) == (quiet.time, None)


def test_the_manual_names_every_key():
    manual = (SAMPLE.parents[2] / "docs" / "results.md").read_text(encoding="utf-8")
    run = read_run(SAMPLE)
    keys = codec.encode(run.records[0], samples=True)
    later = {"kernel_replicates", "uneven", "warm_up_calls", "settled"}
    names = {*keys, *later, *keys["replicates"][0], *codec.encode_header(run.info)} - {
        "format",
        "version",
    }
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_a_run_of_checks_keeps_its_failing_config():
    model, rival = records_of("check")
    assert (model.status, model.timed, model.time) == (Status.OK, False, None)
    assert (rival.status, rival.failing_config) == (Status.MISMATCH, ((8, 16), 1))
