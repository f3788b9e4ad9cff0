"""Times calls on a GPU, between two events of the device's own.

The stream is held while the calls are launched, so they run back to back and launching takes none
of that time.
"""

from collections.abc import Sequence
from statistics import fmean, median
from time import perf_counter

from benchfw._core.cuda import Gpu, Handle
from benchfw._core.nvml import Card
from benchfw.engines._framework import Call, Framework, Staged, ready

#: Launching blocks once a queue is full, which JAX's is at 32 calls.
_MOST_CALLS = 16
#: The hold lasts twice as long as launching did, and this much more, up to the second figure.
_LEAST_HOLD_US, _MOST_HOLD_US = 200.0, 200e3
#: A difference counts as work that the events have missed from this long on, and from this share.
_MISSED_US, _MISSED_SHARE = 25.0, 0.1
#: The L2 does not simply drop its oldest line, so the flush writes it over several times.
_FLUSH_SIZES = 4
_TRIES = 5


class DeviceClock:
    """Gives the device's time for calls that the host has just timed.

    The events stand in the framework's stream if it is known and all work is on it. Otherwise
    they are fenced: every stream waits for the first, and the second waits for every stream.
    """

    def __init__(self, gpu: Gpu, framework: Framework | None = None, cold: bool = False) -> None:
        """Without a framework, the calls must put their work on `self.stream`."""
        stream = framework.stream() if framework else None
        self._gpu, self._framework, self.card = gpu, framework, Card(gpu.bus_id())
        self.stream = gpu.new_stream() if stream is None else Handle(stream)
        self._start, self._end, self._fence = (gpu.new_event() for _ in range(3))
        self._flush_bytes = _FLUSH_SIZES * gpu.l2_bytes * cold
        self._flushed = gpu.allocate(self._flush_bytes) if cold else None
        #: None until it is known whether the calls keep to the stream.
        self._fenced: bool | None = bool(framework) if stream is None else None
        self._launch_us = _MOST_HOLD_US
        self._idle_wait_us = median(self._wait_us() for _ in range(_TRIES))
        self._fence_us = 0.0
        if gpu.has_fences:
            plain, fenced = (self._least([], 0, fenced) for fenced in (False, True))
            self._fence_us = max(fenced - plain, 0)

    def flush(self) -> None:
        """Push everything out of the L2, and wait for that."""
        self._queue_flush()
        self._gpu.synchronize()

    def _queue_flush(self) -> None:
        if self._flushed:
            self._gpu.fill(self._flushed, self._flush_bytes, self.stream)

    @staticmethod
    def some_of(calls: Sequence[Call], turn: int) -> Sequence[Call]:
        """As many whole turns of `turn` calls as can be queued."""
        return calls[: max(_MOST_CALLS // turn, 1) * turn]

    def us_per_call(self, calls: Sequence[Call], host_us: float) -> float | None:
        """Each took the host `host_us`. None if the events do not span all of the work."""
        staged = isinstance(calls[0], Staged)
        if self._fenced is None:
            many = min(_MOST_CALLS, round(1e3 / host_us))
            self._fenced = self._strays([calls[0]] * (1 if staged else max(many, 1)), host_us)
        if self._fenced and not self._gpu.has_fences:
            return None
        stretches = [[call] for call in calls] if self._flushed or staged else [calls]
        found = []
        for stretch in stretches:
            hold = _LEAST_HOLD_US + 2 * len(stretch) * min(host_us, self._launch_us)
            us, left = self._between_events(stretch, hold, self._fenced, flush=True)
            if _is_work(left, us):
                return None
            found.append(us / len(stretch))
        # A call that launches nothing may take no time that the events can tell.
        return max(fmean(found), 1e-3)

    def _strays(self, calls: Sequence[Call], host_us: float) -> bool:
        """Whether work goes on beside the stream, which never waits for it."""
        if not self._gpu.has_fences:
            tries = (self._between_events(calls, 0, fenced=False) for _ in range(_TRIES))
            return all(_is_work(left, us) for us, left in tries)
        hold, tries_each = _LEAST_HOLD_US + 2 * len(calls) * host_us, 1 if host_us > 1e4 else 3
        plain, fenced = (self._least(calls, hold, each, tries_each) for each in (False, True))
        return _is_work(fenced - plain, plain)

    def _least(
        self, calls: Sequence[Call], hold: float, fenced: bool, tries: int = _TRIES
    ) -> float:
        hold = max(hold, _LEAST_HOLD_US)
        return min(self._between_events(calls, hold, fenced)[0] for _ in range(tries))

    def _between_events(
        self, calls: Sequence[Call], hold: float, fenced: bool, flush: bool = False
    ) -> tuple[float, float]:
        """The µs between the events, and those for which the device still worked after them."""
        gpu, result = self._gpu, None
        calls = list(map(ready, calls))
        if hold:
            gpu.hold(self.stream, min(hold, _MOST_HOLD_US))
        if flush:
            self._queue_flush()
        began = perf_counter()
        gpu.record(self._start, self.stream)
        if fenced:
            gpu.all_wait_for(self._start)
        for call in calls:
            result = None  # As in the host's loop, a result is freed before the next call.
            result = call()
        if self._framework:
            self._framework.await_launches()
        if fenced:
            gpu.wait_for_all(self.stream, self._fence)
        gpu.record(self._end, self.stream)
        if calls:
            self._launch_us = (perf_counter() - began) * 1e6 / len(calls)
        gpu.await_event(self._end)
        left = self._wait_us() - 2 * self._idle_wait_us
        if self._framework:
            self._framework.wait(result)
        return gpu.elapsed_us(self._start, self._end) - self._fence_us * fenced, left

    def _wait_us(self) -> float:
        start = perf_counter()
        self._gpu.synchronize()
        return (perf_counter() - start) * 1e6


def _is_work(us: float, beside: float) -> bool:
    return us > _MISSED_US + _MISSED_SHARE * beside
