import json
import math

import numpy as np
import pytest
from factories import compared, failed, faulting, record, run

from benchfw import Results
from benchfw._results import codec
from benchfw._results.json_values import Malformed
from benchfw._results.records import Estimate, ProfiledOp, Replicate, Status, Workload


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def through_json(made, samples=True):
    return strict(codec.dumps(codec.encode(made, samples)))


def test_keys_have_their_documented_values():
    keys = through_json(compared([record(100_000), record(50_000, engine="tf")])[1], False)
    assert keys["desc"] == "tf: layernorm_fwd_cpu_128_32_128_128"
    assert (keys["threads"], keys["threads_requested"]) == (2, None)
    assert keys["config"] == [128, 32, 128, 128]
    assert (keys["status"], keys["reason"], keys["check"]) == ("ok", None, "passed")
    assert keys["interval_us"][0] < keys["us"] == pytest.approx(50_000)
    assert keys["bytes"] == {"sol": 2**29, "algorithmic": 3 * 2**28}
    assert keys["sol"] == pytest.approx(10.737, abs=1e-3)
    assert keys["algorithmic"] == pytest.approx(16.106, abs=1e-3)
    assert (keys["ceiling"], keys["flags"]) == (40.0, [])
    assert (keys["ratio"], keys["verdict"]) == (pytest.approx(0.5), "faster")
    assert "replicates" not in keys


def test_a_profile_is_optional_and_checked():
    made = record(profile=(ProfiledOp("aten::mul", "4x8, 4x8", 2.0, 3.5),))
    keys = through_json(made)
    assert keys["profile"] == [{"name": "aten::mul", "shapes": "4x8, 4x8", "calls": 2, "us": 3.5}]
    assert codec.decode(keys) == made
    assert Results(run([made]))[0].profile == keys["profile"]
    assert codec.decode({k: v for k, v in keys.items() if k != "profile"}).profile == ()
    with pytest.raises(Malformed, match="'profile' 'shapes' is missing"):
        codec.decode(keys | {"profile": [{"name": "aten::mul"}]})


def test_the_kernel_s_keys():
    _, side = compared([faulting(100_000, 25_000), faulting(80_000, 50_000, engine="tf")])
    keys = through_json(side, False)
    assert keys["kernel_interval_us"][0] < keys["kernel_us"] == pytest.approx(50_000)
    assert keys["kernel_sol"] == pytest.approx(10.737, abs=1e-3)
    assert keys["kernel_limit_share"] == pytest.approx(10.737 / 40, abs=1e-3)
    assert (keys["verdict"], keys["kernel_verdict"]) == ("faster", "slower")
    assert keys["kernel_ratio"] == pytest.approx(2)
    assert codec.decode(keys).kernel.time == side.kernel.time


def test_the_kernel_s_time_is_the_plain_one_only_without_faults():
    keys = through_json(record())
    assert (keys["kernel_us"], keys["kernel_interval_us"]) == (keys["us"], keys["interval_us"])
    assert through_json(record(flags=("page-faults",)))["kernel_us"] is None


def test_a_failed_case_has_no_speed_even_if_it_was_timed():
    keys = through_json(record(status=Status.MISMATCH))
    assert [keys[name] for name in ("us", "interval_us", "sol", "algorithmic")] == [None] * 4


@pytest.mark.parametrize(
    "made",
    [
        record(),
        failed(Status.TIMEOUT, "é\n\ud800"),
        record(config=((2, (3,)), "s0", None, True, 1.0, -math.inf), parameters=tuple("abcdef")),
        record(threads=1, options=(("b", "1"), ("a", "2")), env=(("X", ""),), python="/a/python"),
        record(flags=("view",), notes=("a",), checked_config=(1, 2), recompiles=0),
        record(
            workload=Workload(flops=1e9), device_ceiling=None, environment={}, peak_memory_bytes=5
        ),
        record(calls=6, model_share=0.25, arguments="4x8", modules=("a.0", "a.1"), minor=True),
        *compared([record(), record(7.0, engine="tf"), failed(engine="jax")]),
        *compared([faulting(100, 40), faulting(80, 60, engine="tf")]),
        record(replicates=(Replicate(0, 1, (1.0, 9.0), 0, 0, 0, True, 7, False),)),
    ],
)
def test_round_trip(made):
    again = codec.decode(through_json(made))
    assert again == made
    assert again.case.key == made.case.key


def test_nan_and_numpy_scalars_become_strict_json():
    keys = through_json(record(page_fault_share=math.nan, peak_memory_bytes=np.int64(7)))
    assert (keys["page_fault_share"], keys["peak_memory_bytes"]) == (None, 7)


def test_unknown_keys_are_left_for_later_releases():
    assert codec.decode(through_json(record()) | {"energy": {"joules": 3}}) == record()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("us", "12"),
        ("us", True),
        ("us", 0),
        ("us", -1),
        ("us", math.nan),
        ("us", 1e300),
        ("us", None),
        ("interval_us", [1, 2]),
        ("interval_us", [1]),
        ("kernel_us", "12"),
        ("kernel_interval_us", [1, 2]),
        ("status", "fine"),
        ("check", "failed"),
        ("config", "8,32"),
        ("config", [{"a": 1}]),
        ("threads", 1.5),
        ("flags", "busy"),
        ("bytes", {"sol": -4}),
        ("environment", {"cpu": 3}),
        ("replicates", [{"round": 0, "calls_per_block": 1, "samples_us": []}]),
        ("machine", {"curve": [[8, 1.0], [8, 2.0]]}),
        ("benchmark", None),
    ],
)
def test_wrong_values_are_refused_by_name(key, value):
    with pytest.raises(Malformed, match=f"'{key}'"):
        codec.decode(through_json(record()) | {key: value})


def test_the_time_is_read_not_recomputed():
    made = record(time=Estimate(3.0, 2.0, 5.0))
    assert codec.decode(through_json(made)).time == Estimate(3.0, 2.0, 5.0)
