"""Times calls on a GPU, between two events of the device's own.

The stream is held while the calls are launched, so they run back to back and launching takes none
of that time. Where the events would miss work, or include anything else, there is no time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter

from benchfw._core.cuda import Gpu, Handle
from benchfw._core.nvml import Card
from benchfw.engines._framework import Call, Framework, Staged, ready

#: Launching blocks once a queue is full: JAX's at 32 calls, the driver's at about 1,000 kernels.
_MOST_CALLS = 16
#: Calls that do not fit in the queue together are tried again in groups this many times smaller.
_SHRINK = 4
#: The hold lasts twice as long as launching did, and this much more, up to the second figure.
_LEAST_HOLD_US, _MOST_HOLD_US = 200.0, 200e3
#: A hold that ends before the launching, as when the host is interrupted, is tried longer.
_HOLD_FACTORS = (1, 4, 16)
#: A difference counts as work that the events have missed from this long on, and from this share.
_MISSED_US, _MISSED_SHARE = 25.0, 0.1
#: The L2 does not simply drop its oldest line, so the flush writes it over several times.
_FLUSH_SIZES = 4
_TRIES = 5

_STREAM_UNKNOWN = (
    "its framework does not tell which stream it launches on, or launches from another thread, "
    "and events across all streams would include its calls back to the host"
)
_OLD_DRIVER = "events span TensorFlow's work, or a side stream's, from NVIDIA's driver 555 on"
_WORK_MISSED = "some of its work went on after the device's events"
_NOT_QUEUED = (
    "a call waits for the device, or has more kernels than the driver can queue, so device events "
    "would include launching"
)


class _NoTime(Exception):
    """The events cannot give the time, for this reason."""


@dataclass(frozen=True)
class _Reading:
    """What one pair of events shows."""

    us: float
    #: For how long the device still worked after the second event.
    us_after: float
    #: Whether everything was launched before the device reached the first event.
    was_queued: bool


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
        self._flush_bytes = _FLUSH_SIZES * gpu.l2_bytes if cold else 0
        self._flushed = gpu.allocate(self._flush_bytes) if cold else None
        self._has_callbacks = bool(framework and framework.queues_host_callbacks)
        #: None until it is known whether the calls keep to the stream.
        self._fenced: bool | None = bool(framework) if stream is None else None
        #: The calls that fit between two events; 0 if not even one does.
        self._most_queued = _MOST_CALLS
        #: The latest reason for which `us_per_call` gave None.
        self.why_no_time: str | None = None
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
        """The first few, as whole turns of `turn` calls."""
        return calls[: max(_MOST_CALLS // turn, 1) * turn]

    def us_per_call(self, calls: Sequence[Call], host_us: float) -> float | None:
        """Each took the host `host_us`. None if the events cannot give it; see `why_no_time`."""
        try:
            us = self._total_us(calls, host_us, self._needs_fences(calls[0], host_us))
        except _NoTime as reason:
            self.why_no_time = str(reason)
            return None
        # A call that launches nothing may take no time that the events can tell.
        return max(us / len(calls), 1e-3)

    def _needs_fences(self, call: Call, host_us: float) -> bool:
        if self._fenced is None:
            count = 1 if isinstance(call, Staged) else max(round(1e3 / host_us), 1)
            calls = [call] * min(count, _MOST_CALLS)
            self._fenced = not self._has_callbacks and self._uses_other_streams(calls, host_us)
        if self._fenced and self._has_callbacks:
            raise _NoTime(_STREAM_UNKNOWN)
        if self._fenced and not self._gpu.has_fences:
            raise _NoTime(_OLD_DRIVER)
        return self._fenced

    def _total_us(self, calls: Sequence[Call], host_us: float, fenced: bool) -> float:
        one_by_one = self._flushed or isinstance(calls[0], Staged)
        total = 0.0
        while calls:
            if not self._most_queued:
                raise _NoTime(_NOT_QUEUED)
            group = calls[: 1 if one_by_one else self._most_queued]
            if (reading := self._queued(group, host_us, fenced)) is None:
                self._most_queued = math.ceil(len(group) / _SHRINK) if len(group) > 1 else 0
                continue
            if not self._has_callbacks and _is_work(reading.us_after, reading.us):
                raise _NoTime(_WORK_MISSED)
            total, calls = total + reading.us, calls[len(group) :]
        return total

    def _queued(self, calls: Sequence[Call], host_us: float, fenced: bool) -> _Reading | None:
        """None if no hold outlasts their launching."""
        hold = _LEAST_HOLD_US + 2 * len(calls) * min(host_us, self._launch_us)
        readings = (
            self._between_events(calls, hold * factor, fenced, flush=True)
            for factor in _HOLD_FACTORS
        )
        return next((reading for reading in readings if reading.was_queued), None)

    def _uses_other_streams(self, calls: Sequence[Call], host_us: float) -> bool:
        """Whether work goes on beside the stream, which never waits for it."""
        if not self._gpu.has_fences:
            readings = (self._between_events(calls, 0, fenced=False) for _ in range(_TRIES))
            return all(_is_work(reading.us_after, reading.us) for reading in readings)
        hold, tries_each = _LEAST_HOLD_US + 2 * len(calls) * host_us, 1 if host_us > 1e4 else 3
        plain, fenced = (self._least(calls, hold, each, tries_each) for each in (False, True))
        return _is_work(fenced - plain, plain)

    def _least(
        self, calls: Sequence[Call], hold: float, fenced: bool, tries: int = _TRIES
    ) -> float:
        hold = max(hold, _LEAST_HOLD_US)
        return min(self._between_events(calls, hold, fenced).us for _ in range(tries))

    def _between_events(
        self, calls: Sequence[Call], hold: float, fenced: bool, flush: bool = False
    ) -> _Reading:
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
        was_queued = not gpu.has_reached(self._start)
        if calls:
            self._launch_us = (perf_counter() - began) * 1e6 / len(calls)
        gpu.await_event(self._end)
        us_after = self._wait_us() - 2 * self._idle_wait_us
        if self._framework:
            self._framework.wait(result)
        us = gpu.elapsed_us(self._start, self._end) - (self._fence_us if fenced else 0)
        return _Reading(us, us_after, was_queued)

    def _wait_us(self) -> float:
        start = perf_counter()
        self._gpu.synchronize()
        return (perf_counter() - start) * 1e6


def _is_work(us: float, beside: float) -> bool:
    return us > _MISSED_US + _MISSED_SHARE * beside
