"""The timer on a clock that only the calls advance."""

import pytest
from in_process import benchmark, session

from benchfw._worker import ceiling, timing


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
def test_blocks_are_calibrated_and_give_the_time_per_call(clock, seconds, calls):
    timer = timing.Timer([clock.work(seconds)], clock.drain)
    assert timer.warm_up(0, 1, seconds) == calls
    assert timer.block().us_per_call == pytest.approx(seconds * 1e6)


def test_work_that_is_still_queued_is_on_the_clock(clock):
    timer = timing.Timer([clock.enqueue], clock.drain)
    timer.warm_up(0, 1, 0)
    assert timer.block().us_per_call == pytest.approx(100)


def test_changing_shapes_get_equal_turns(clock):
    timer = timing.Timer([clock.work(1e-3), clock.work(3e-3)], clock.drain)
    assert timer.warm_up(1, 1, 1e-3) % 2 == 0
    assert timer.block().us_per_call == pytest.approx(2000)


def test_a_cold_cache_is_flushed_before_every_call_and_off_the_clock(clock):
    events = []

    def step(name, seconds):
        return lambda: (events.append(name), clock.work(seconds)())

    timer = timing.Timer([step("call", 1e-4)], clock.drain, step("flush", 0.02))
    timer.warm_up(0, 3, 1e-4)
    events.clear()
    assert timer.block().us_per_call == pytest.approx(100)
    assert events == ["flush", "call"] * 3


def test_a_least_number_of_calls_is_kept(clock):
    assert timing.Timer([clock.work(1e-3)], clock.drain).warm_up(0, 500, 1e-3) == 500


def test_the_ceiling_of_a_device_comes_from_its_framework():
    framework = session(benchmark(lambda self: -self.x)).framework
    found = ceiling.device_ceiling(framework, largest=1 << 20, side=64)
    sizes, rates = zip(*found.curve, strict=True)
    assert sizes == tuple(1 << power for power in range(10, 21))
    assert list(rates) == sorted(rates, reverse=True)
    assert set(found.gflops) == {"float32"}
