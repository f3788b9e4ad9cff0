"""The timer and the ceilings, on a clock that only the calls advance."""

import numpy as np
import pytest
from in_process import benchmark, session
from isolated import isolated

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
    assert events == ["call"] * 2 + ["flush", "call"] * 3


def test_the_cpu_s_ceiling_is_bytes_and_flops_over_time(clock, monkeypatch):
    # GB/s by bytes read plus written. The dip at 1 MiB stands for a disturbance.
    rates = {1 << 20: 30, 2 << 20: 60}

    def copy(target, source):
        clock.now += 2 * source.nbytes / rates[2 * source.nbytes] / 1e9

    def multiply(a, b, out):
        clock.now += 2 * a.size * len(a) / (400e9 / a.itemsize)

    monkeypatch.setattr(ceiling, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(ceiling, "_private_rate", lambda source, target: 100)
    monkeypatch.setattr(np, "copyto", copy)
    monkeypatch.delitem(ceiling.sys.modules, "torch", raising=False)
    monkeypatch.setattr(np, "matmul", multiply)
    found = ceiling.PeakKernels(threads=1, memory=16 << 20).ceiling()
    private = dict.fromkeys([16 << 10, 64 << 10, 256 << 10], 100)
    assert dict(found.curve) == pytest.approx(private | rates | {1 << 20: 60, 8 << 20: 60})
    assert found.gflops == pytest.approx({"float32": 100, "float64": 50})


def peaks(engine):
    def forward(self):
        return self.x.mul_(-1)

    left = np.ones(200 << 20, np.uint8)  # As a check leaves the process's peak.
    del left
    found = []
    for cache in ("warm", "cold"):
        worker = session(benchmark(forward), [1 << 23], cache=cache)
        worker.prepared.keep_restoring([0] * (cache == "cold"))
        worker.start_timer()
        worker.block(1, 0)
        found.append((worker.usage().figures.peak_memory_bytes, worker.usage().footprint.host))
        del worker
        timing.gc.unfreeze()
        timing.gc.collect()
    return found


def test_peak_memory_leaves_out_the_check_the_flush_and_spare_inputs():
    (warm, all_of_it), (cold, _) = isolated(peaks, "pt")
    assert all_of_it > warm + (100 << 20)
    assert cold == pytest.approx(warm, abs=12 << 20)
