"""Tells a Dask worker that is frozen from one that is busy, which Dask takes minutes to do."""

from collections.abc import Mapping

#: A worker beats every few seconds at most, also while it measures, since cases have processes of
#: their own. Between these bounds, the run's time-out is the limit.
_LEAST_SECONDS, _MOST_SECONDS = 10.0, 30.0


class Heartbeats:
    """Goes by the client's clock alone, since the scheduler's may differ from it."""

    def __init__(self, timeout: float) -> None:
        self.limit = min(max(timeout, _LEAST_SECONDS), _MOST_SECONDS)
        #: Each worker's latest beat, and when we first saw that.
        self._beats: dict[str, tuple[float, float]] = {}

    def silent(self, last_seen: Mapping[str, float], now: float) -> set[str]:
        """Those of the scheduler's workers whose latest beat has stayed the same for too long."""
        before, self._beats = self._beats, {}
        for worker, beat in last_seen.items():
            old, since = before.get(worker, (beat, now))
            self._beats[worker] = (beat, since if beat == old else now)
        return {worker for worker, (_, since) in self._beats.items() if now > since + self.limit}
