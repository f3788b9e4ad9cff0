"""What NVIDIA's management library knows of a card and CUDA does not. Standard library only."""

import ctypes
from ctypes import byref, c_uint, c_ulonglong, c_void_p

_INSUFFICIENT_SIZE = 7
#: The power cap; slowdowns by the hardware; by heat, in software and hardware; the power brake.
#: The other reasons for a low clock are idleness and clocks that were set on purpose.
_THROTTLING = 0x4 | 0x8 | 0x20 | 0x40 | 0x80


class Card:
    """A card by its bus id. Where NVML is absent or refuses, it shows nothing amiss."""

    def __init__(self, bus_id: bytes) -> None:
        self._handle = c_void_p()
        try:
            self._nvml = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:
            return
        if not self._nvml.nvmlInit_v2():
            self._nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id, byref(self._handle))

    def is_throttled(self) -> bool:
        reasons = c_ulonglong()
        if self._handle:
            self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle, byref(reasons))
        return bool(reasons.value & _THROTTLING)

    def processes(self) -> int:
        """How many compute on it. In a container their ids are the host's, and so of no use."""
        if not self._handle:
            return 0
        count = c_uint(0)
        code = self._nvml.nvmlDeviceGetComputeRunningProcesses_v3(self._handle, byref(count), None)
        return count.value if code == _INSUFFICIENT_SIZE else 0
