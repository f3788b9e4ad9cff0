"""The workers that hold a context on a GPU, which in exclusive-process mode only one can."""

from typing import Protocol


class _Worker(Protocol):
    is_evicted: bool

    @property
    def is_closed(self) -> bool: ...

    def close(self) -> None: ...


class GpuWorkers:
    """By their cases' device, such as "cuda:0"."""

    def __init__(self) -> None:
        self._workers: dict[str, list[_Worker]] = {}
        self._exclusive: dict[str, bool] = {}

    def add(self, device: str, worker: _Worker, is_exclusive: bool) -> None:
        """The worker has opened a case there, and has read the card's compute mode."""
        self._workers[device] = [*(w for w in self.on(device) if w is not worker), worker]
        self._exclusive[device] = is_exclusive

    def on(self, device: str) -> list[_Worker]:
        return [worker for worker in self._workers.get(device, ()) if not worker.is_closed]

    def is_exclusive(self, device: str) -> bool:
        return self._exclusive.get(device, False)

    def make_room(self, device: str) -> None:
        """Before a new worker starts: end the one that would keep it off the card."""
        if self.is_exclusive(device):
            for worker in self.on(device):
                worker.is_evicted = True
                worker.close()
