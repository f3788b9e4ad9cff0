"""The timer on a clock that only the calls advance."""

import pytest
from in_process import benchmark, session

from benchfw._worker import ceiling
from benchfw._worker import timer as timing


class Clock:
    def __init__(self, monkeypatch):
        self.now = self.queued = 0.0
        monkeypatch.setattr(timing, "perf_counter", lambda: self.now)

    def work(self, seconds):
        def call():
            self.now += seconds

        return call

    def enqueue(self):
        self.now += 1e-6
        self.queued += 99e-6

    def drain(self, result):
        self.now, self.queued = self.now + self.queued, 0.0


@pytest.fixture
def clock(monkeypatch):
    yield Clock(monkeypatch)
    timing.gc.unfreeze()


@pytest.mark.parametrize(("seconds", "calls"), [(1e-5, 300), (1e-3, 3), (2.0, 1)])
def test_a_block_gives_the_time_per_call_without_its_lead_in(clock, seconds, calls):
    block = timing.Timer([clock.work(seconds)], clock.drain).block(calls, 2)
    assert (block.calls, block.us_per_call) == (calls, pytest.approx(seconds * 1e6))
    assert clock.now == pytest.approx((calls + 2) * seconds)


def test_work_that_is_still_queued_is_on_the_clock(clock):
    timer = timing.Timer([clock.enqueue], clock.drain)
    assert timer.block(30, 10).us_per_call == pytest.approx(100)


def test_changing_shapes_get_equal_turns(clock):
    block = timing.Timer([clock.work(1e-3), clock.work(3e-3)], clock.drain).block(3)
    assert (block.calls, block.us_per_call) == (4, pytest.approx(2000))


def test_a_cold_cache_is_flushed_before_every_call_and_off_the_clock(clock):
    events = []

    def step(name, seconds):
        return lambda: (events.append(name), clock.work(seconds)())

    timer = timing.Timer([step("call", 1e-4)], clock.drain, step("flush", 0.02))
    assert timer.block(3, 2).us_per_call == pytest.approx(100)
    assert events == ["flush", "call"] * 3


def test_the_ceiling_of_a_device_comes_from_its_framework():
    framework = session(benchmark(lambda self: -self.x)).framework
    found = ceiling.device_ceiling(framework, largest=1 << 20, side=64)
    sizes, rates = zip(*found.curve, strict=True)
    assert sizes == tuple(1 << power for power in range(10, 21))
    assert list(rates) == sorted(rates, reverse=True)
    assert set(found.gflops) == {"float32"}
