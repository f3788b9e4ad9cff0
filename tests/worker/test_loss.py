"""The loss figures, and the inputs that they and a quantiser's ranges come from."""

import math
from dataclasses import replace

import numpy as np
import pytest

import benchfw
from benchfw._binding.calibration import Calibration
from benchfw._binding.program import Program
from benchfw._core.arrays import store
from benchfw._core.case import Case
from benchfw._protocol import Mismatch, Outputs, OutputSample
from benchfw._sources.definitions import define
from benchfw._sources.inputs import input_set, pattern
from benchfw._verify import loss


def outputs(*arrays, keys=()):
    named = zip(keys or [()] * len(arrays), map(np.asarray, arrays), strict=True)
    samples = tuple(OutputSample(k, y.shape, loss._rows(y)) for k, y in named)
    return Outputs(samples, (), True, False, 1.0)


def test_the_figures_are_those_of_the_worst_output_and_row():
    want = [[3.0, 4.0], [1.0, 0.0]], [1e6, 1e6]
    found = loss.loss(outputs([[3.0, 4.0], [1.0, 1.0]], want[1]), outputs(*want))
    assert found.snr_db == pytest.approx(10 * math.log10(26 / 1))
    assert found.cosine == pytest.approx(math.sqrt(0.5)) and found.top1 is None


def test_logits_pair_up_by_their_keys_and_get_top1():
    logits, flipped = [[1, 2.0], [2, 1], [0, 1], [0, 1]], [[2, 1.0], [2, 1], [0, 1], [0, 1]]
    ours = outputs([7.0], flipped, keys=[("state",), ("logits",)])
    assert loss.loss(ours, outputs(logits, [7.0], keys=[("logits",), ("state",)])).top1 == 0.75


@pytest.mark.parametrize(
    ("got", "want", "snr", "cosine"),
    [
        ([1.0, 2.0], [1.0, 2.0], 200, 1),
        ([0.0, 0.0], [0.0, 0.0], 200, 1),
        ([1.0, -np.inf], [1.0, -np.inf], 200, 1),
        ([0.0, 0.0], [1.0, 2.0], 0, 0),
        ([1.0, 2.0], [0.0, 0.0], -200, 0),
        ([1.0, np.nan], [1.0, 2.0], -200, 0),
        ([1.0, np.inf], [1.0, 2.0], -200, 0),
        ([-1j, -1j], [1j, 1j], -10 * math.log10(4), -1),
        ([], [], 200, 1),
    ],
)
def test_extremes_have_finite_figures(got, want, snr, cosine):
    found = loss.loss(outputs(got), outputs(want))
    assert (found.snr_db, found.cosine) == pytest.approx((snr, cosine))


def test_another_shape_is_a_mismatch():
    with pytest.raises(Mismatch, match=r"shape \[1, 2\], not \[2, 1\]"):
        loss.loss(outputs([[1.0, 2.0]]), outputs([[1.0], [2.0]]))


def program_of(inputs, spare=(), dtype="float32"):
    given = input_set([pattern(*pair) for pair in inputs.items()], {})
    cls = define(" + ".join(inputs), "sum", replace(given, spare=spare)).benchmark_class()
    return Program(cls, Case("sum", given.configs()[0], dtype=dtype))


def test_every_dtype_is_judged_on_the_same_values():
    single, double, half = (
        program_of({"x": "300"}, dtype=dtype).judged_inputs()[0]
        for dtype in ("float32", "float64", "bfloat16")
    )
    assert double.dtype == np.float64 and np.array_equal(single, double)
    assert 45 < loss.snr_db(half, single) < 65


def test_calibration_never_has_the_judged_values():
    random = np.random.default_rng(0)
    given = {"x": random.normal(5, 2, 400).astype("float32"), "ids": random.integers(9, 99, 400)}
    program = program_of({**given, "drawn": "400", "mask": np.arange(400) % 2})
    judged, calibration = program.judged_inputs(), Calibration(program)
    assert "random inputs" in calibration.note and len(calibration.sets()) == 8
    for x, ids, drawn, mask in calibration.sets():
        for ours, theirs in zip((x, ids, drawn), judged, strict=False):
            assert ours.dtype == theirs.dtype and np.mean(ours == theirs) < 0.1
        assert x.mean() == pytest.approx(5, abs=0.5) and 9 <= ids.min() < ids.max() < 99
        assert np.array_equal(mask, judged[3])


def test_a_sample_s_other_lines_calibrate():
    spare = ({"ids": store(np.array([7, 8]), "ids")},)
    calibration = Calibration(program_of({"ids": np.array([2, 3])}, spare))
    assert [[x.tolist() for x in each] for each in calibration.sets()] == [[[7, 8]]]
    assert "other lines" in calibration.note


class Unseeded(benchfw.Benchmark):
    name, framework, configs = "unseeded", "numpy", [[]]

    def __init__(self, mode, device, dtype):
        super().__init__(mode, device, dtype)
        self.x = np.random.default_rng().normal(size=64).astype(dtype)

    def forward(self):
        return self.x * 2


def test_no_figure_is_given_where_the_inputs_differ():
    flags = {"dtype": ["float32", "float16"], "baseline": {"dtype": "float32"}, "mode": "fwd"}
    _, half = benchfw.run(Unseeded, engine="numpy", budget=0, **flags)
    assert half.status == "ok" and half.snr_db is None
    assert "its loss is not known: the baseline has other inputs or weights" in half.notes
