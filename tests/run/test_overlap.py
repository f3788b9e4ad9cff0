"""What runs side by side, and what runs alone."""

import pytest
from command import quick, write

from benchfw._core import machine
from benchfw._protocol import Requests
from benchfw._run import examining
from benchfw._run.processes.launcher import Worker

TIMED = (Requests.first_call, Requests.block, Requests.ceiling)


@pytest.fixture
def beside(monkeypatch):
    """Each pair of requests that were open at once."""
    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.setattr(examining, "_SLOW_US", 1e9)
    waiting, pairs, usual = {}, [], Worker.request

    def request(self, method, *arguments, **keywords):
        pairs.extend((method, other) for other in waiting.values())
        waiting[self], wait = method, usual(self, method, *arguments, **keywords)
        return lambda timeout: (waiting.pop(self), wait(timeout))[1]

    monkeypatch.setattr(Worker, "request", request)
    return pairs


def test_checks_overlap_and_nothing_that_is_timed_does(beside):
    done = quick("expr", "x + x", "2 * x", "x * 2", "--input=x=64")
    assert [row["check"] for row in done.rows] == ["passed"] * 3
    assert (Requests.examine, Requests.examine) in beside
    assert not any(method in TIMED for pair in beside for method in pair)


def test_checks_that_need_much_memory_run_alone(beside, monkeypatch):
    monkeypatch.setattr(examining, "_MOST_OPEN", 1 << 40)
    assert quick("expr", "x + x", "2 * x", "--input=x=64").status == 0
    assert (Requests.examine, Requests.examine) not in beside


def test_a_side_that_hangs_or_dies_beside_others_fails_alone(beside, tmp_path):
    source = """
        import itertools, os, time, benchfw

        register, calls = benchfw.register_function({"x": "64"}), itertools.count()

        @register
        def right(x):
            return x * 2

        @register
        def hangs(x):
            time.sleep(500 * (next(calls) > 2))
            return x * 2

        @register
        def dies(x):
            return os.abort() if next(calls) > 2 else x * 2

        @register
        def other(x):
            return x + x
    """
    done = quick("--load", write(tmp_path / "bench.py", source), "--mode=fwd", "--timeout=8")
    assert [row["status"] for row in done.rows] == ["ok", "timeout", "crashed", "ok"]
