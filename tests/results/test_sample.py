"""Real runs in format version 1. They must open for good, so never edit or regenerate a file."""

import json
from pathlib import Path

import pytest

from benchfw._core.case import Case
from benchfw._reports.comparisons import groups, is_baseline
from benchfw._results import codec
from benchfw._results.records import Check, ProfiledOp, RunInfo, Status, Verdict, Workload
from benchfw._results.store import read_run

SAMPLE = Path(__file__).parent.parent / "samples" / "format-1.jsonl"
SAMPLES = sorted(SAMPLE.parent.glob("format-*.jsonl"))


def records_of(kind):
    return read_run(SAMPLE.with_stem(f"format-1-{kind}")).records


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


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_every_key_of_version_1_is_still_written_with_its_value(sample):
    _, *lines = map(json.loads, sample.read_text().splitlines())
    for line, record in zip(lines, read_run(sample).records, strict=True):
        written = json.loads(codec.dumps(codec.encode(record, samples=True)))
        for key, value in line.items():
            assert written[key] == (pytest.approx(value) if type(value) is float else value), key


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
