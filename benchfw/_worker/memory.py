"""How much memory a case's timed calls take, apart from what benchfw itself holds."""

from benchfw._binding.prepared import PreparedCase
from benchfw._core import machine
from benchfw._protocol import Footprint


class MemoryWatch:
    """Watches from its construction on, so checking, compiling and autotuning stay out."""

    def __init__(self, prepared: PreparedCase) -> None:
        self._prepared = prepared
        self._before = prepared.footprint()
        machine.reset_peak_memory()
        if prepared.framework.on_gpu:
            prepared.framework.reset_device_memory_peak()
        self._start = machine.peak_memory()

    def peak(self, flush_bytes: int) -> int:
        """The peak on the case's device. `flush_bytes`, the cache flush's buffer, is left out."""
        prepared = self._prepared
        if prepared.framework.on_gpu:
            return prepared.framework.device_memory_peak(prepared.step, prepared.spare_bytes)
        own = max(machine.peak_memory() - flush_bytes, self._start)
        return max(own - prepared.spare_bytes, 0)

    def footprint(self) -> Footprint:
        """All that the process has taken, at any time."""
        now, before = self._prepared.footprint(), self._before
        return Footprint(max(now.host, before.host), max(now.device, before.device))
