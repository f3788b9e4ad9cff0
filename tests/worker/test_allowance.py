"""Slow code gets fewer probes, its row says so, and wrong code is refused all the same."""

import pytest
import torch
from command import quick, write
from in_process import benchmark, examine, session

from benchfw._binding import prepared
from benchfw._protocol import CheckSize, Mismatch
from benchfw._verify import allowance, examination
from benchfw._verify.allowance import Allowance


@pytest.fixture
def no_time(monkeypatch):
    """Every call is too slow, unless the check is asked to be full."""
    monkeypatch.setattr(examination, "Allowance", lambda seconds=1e-9: Allowance(seconds))


def test_a_probe_is_cut_to_what_fits_and_is_then_named():
    own = Allowance(2)
    assert (own.count("quick", 24, 1, 0.01), own.left_out) == (24, [])
    assert (own.count("slow", 24, 1, 0.5), own.count("slower", 24, 1, 9)) == (4, 1)
    assert own.left_out == ["slow", "slower"]


def test_slow_code_is_called_less_often_unless_the_check_is_full(no_time):
    calls = []

    def count(check):
        before, cls = (
            len(calls),
            benchmark(lambda self, add=calls.append: (add(1), torch.sin(self.x))[1]),
        )
        found = session(cls, (4,), check=check).examine()
        return len(calls) - before, found.checked

    (few, cut), (many, whole) = count(None), count(CheckSize.FULL)
    assert few < many - 40 and not whole.left_out
    assert set(cut.left_out) == {allowance.RARE_RANDOMNESS, allowance.FLOAT64_RUN}
    assert "left out most repeats that look for randomness" in cut.sentences[0]


def test_an_error_that_was_not_measured_is_not_shown(no_time):
    checked = examine(benchmark(lambda self: self.exp(self.x))).checked
    assert (checked.check, checked.error, checked.left_out) == (
        "passed",
        None,
        (allowance.ERROR_SIZE,),
    )


def test_what_is_not_plainly_right_gets_its_noise_measured(no_time):
    def hook(self):
        return self.x * 3

    cancels = examine(benchmark(lambda self: (self.x + 1e3) - 1e3 + self.x * 2, reference=hook))
    assert cancels.checked.error > 1 and allowance.ERROR_SIZE not in cancels.checked.left_out
    with pytest.raises(Mismatch):
        examine(benchmark(lambda self: self.x * 3.01, reference=hook))


def test_large_inputs_that_share_one_memory_hide_no_fault(monkeypatch):
    monkeypatch.setattr(prepared, "_LARGE", 1)
    kept = {}

    def remembers(self):
        return kept.setdefault(self.x.data_ptr(), self.x * 2).clone()

    with pytest.raises(Mismatch):
        examine(benchmark(remembers, reference=lambda self: self.x * 2))
    in_place = examine(benchmark(lambda self: self.x.mul_(2), reference=lambda self: self.x * 2))
    assert in_place.checked.check == "passed" and "mutates-inputs" in in_place.flags


def test_a_result_that_is_remembered_by_large_values_is_refused():
    kept = {}

    def remembers(self):
        if (key := float(self.x.sum())) not in kept:
            kept[key] = torch.sin(self.x)
        return kept[key].clone()

    with pytest.raises(Mismatch, match="runs less of its code"):
        examine(benchmark(remembers), (1 << 18,))


def test_slow_rivals_are_still_held_against_each_other(tmp_path):
    """The allowance and the calls are both a twentieth of what a user would wait for."""
    write(
        tmp_path / "hurried.py",
        """
        import time
        from benchfw._verify import allowance, examination

        examination.Allowance = lambda: allowance.Allowance(allowance.Allowance.seconds / 20)

        def slowly(y):
            time.sleep(0.15 / 20)
            return y
        """,
    )
    slow = "__import__('hurried').slowly(torch.mul(x, {}))"
    flags = ["--input=x=4", f"--env=PYTHONPATH={tmp_path}"]
    done = quick("expr", *map(slow.format, (2, 2.0, 3)), *flags)
    _, right, wrong = done.rows
    assert right["check"] == "passed" and "left out" in right["notes"][0]
    assert wrong["status"] == "mismatch"
