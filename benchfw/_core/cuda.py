"""NVIDIA's driver, which every framework's GPU work goes through. Standard library only.

PyTorch, TensorFlow and JAX all use a device's primary context, so one set of calls serves them all.
"""

import ctypes
import os
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_void_p
from typing import Any

_LIBRARY = "libcuda.so.1"
_NOT_INITIALIZED, _NOT_READY = 3, 600
_COMPUTE_MODE, _L2_CACHE_SIZE, _CAPABILITY_MAJOR = 20, 38, 75
_EXCLUSIVE_PROCESS = 3
_NON_BLOCKING = 1
#: A stream, an event or an address on the device.
Handle = c_void_p


class DriverError(RuntimeError):
    """The driver has refused a call."""


def is_installed() -> bool:
    try:
        ctypes.CDLL(_LIBRARY)
    except OSError:
        return False
    return True


def is_started() -> bool:
    """Whether this process has initialised CUDA, which a forked child could then not use."""
    try:
        driver = ctypes.CDLL(_LIBRARY, getattr(os, "RTLD_NOLOAD", 0))
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(byref(c_int())) != _NOT_INITIALIZED)


def device_count() -> int:
    """It starts CUDA, but opens no context. 0 without a working driver."""
    count = c_int()
    if is_installed() and not (driver := ctypes.CDLL(_LIBRARY)).cuInit(0):
        driver.cuDeviceGetCount(byref(count))
    return count.value


class Gpu:
    """One device's primary context: its facts, memory, streams and events."""

    def __init__(self, index: int) -> None:
        self._driver = ctypes.CDLL(_LIBRARY)
        self._call("cuInit", 0)
        self._device = self._new(c_int(), "cuDeviceGet", index)
        self._context = self._new(Handle(), "cuDevicePrimaryCtxRetain", self._device)
        self.l2_bytes = self._attribute(_L2_CACHE_SIZE)
        self.has_tf32 = self._attribute(_CAPABILITY_MAJOR) >= 8
        #: Whether no other process can have a context on it meanwhile.
        self.is_exclusive = self._attribute(_COMPUTE_MODE) == _EXCLUSIVE_PROCESS
        #: Whether events can span all streams, as they can from CUDA 12.5 (driver 555) on.
        self.has_fences = hasattr(self._driver, "cuCtxWaitEvent")

    def _call(self, name: str, *arguments: object) -> None:
        if code := getattr(self._driver, name)(*arguments):
            text = ctypes.c_char_p()
            self._driver.cuGetErrorString(code, byref(text))
            raise DriverError(f"CUDA error {code} in {name}: {(text.value or b'').decode()}")

    def _in_context(self, name: str, *arguments: object) -> None:
        # A framework that sees several devices may leave another's context current.
        self._call("cuCtxSetCurrent", self._context)
        self._call(name, *arguments)

    def _new(self, value: Any, name: str, *arguments: object) -> Any:
        self._call(name, byref(value), *arguments)
        return value

    def _attribute(self, number: int) -> int:
        return self._new(c_int(), "cuDeviceGetAttribute", number, self._device).value

    def bus_id(self) -> bytes:
        """Names the card to NVML, whose indices ignore CUDA_VISIBLE_DEVICES."""
        text = ctypes.create_string_buffer(32)
        self._call("cuDeviceGetPCIBusId", text, len(text), self._device)
        return text.value

    def free_memory(self) -> int:
        free, total = c_size_t(), c_size_t()
        self._in_context("cuMemGetInfo_v2", byref(free), byref(total))
        return free.value

    def synchronize(self) -> None:
        """Wait for the work on every stream."""
        self._in_context("cuCtxSynchronize")

    def allocate(self, size: int) -> Handle:
        """Memory that no framework counts."""
        self._in_context("cuMemAlloc_v2", byref(address := Handle()), c_size_t(size))
        return address

    def free(self, address: Handle) -> None:
        self._in_context("cuMemFree_v2", address)

    def new_stream(self) -> Handle:
        self._in_context("cuStreamCreate", byref(stream := Handle()), c_uint(_NON_BLOCKING))
        return stream

    def new_event(self) -> Handle:
        self._in_context("cuEventCreate", byref(event := Handle()), c_uint(0))
        return event

    def fill(self, address: Handle, size: int, stream: Handle) -> None:
        self._in_context("cuMemsetD8Async", address, ctypes.c_ubyte(1), c_size_t(size), stream)

    def copy(self, target: Handle, source: Handle, size: int, stream: Handle) -> None:
        self._in_context("cuMemcpyDtoDAsync_v2", target, source, c_size_t(size), stream)

    def hold(self, stream: Handle, us: float) -> None:
        """Keep the stream from going on for that long. Being timed, it cannot deadlock."""
        # The driver's own thread calls it, with the pointer as its argument; no GIL is involved.
        self._in_context("cuLaunchHostFunc", stream, ctypes.CDLL(None).usleep, c_void_p(int(us)))

    def record(self, event: Handle, stream: Handle) -> None:
        self._in_context("cuEventRecord", event, stream)

    def all_wait_for(self, event: Handle) -> None:
        """Later work on any stream starts after the event."""
        self._in_context("cuCtxWaitEvent", self._context, event)

    def wait_for_all(self, stream: Handle, fence: Handle) -> None:
        """The stream goes on after the work so far on every stream. `fence` is a spare event."""
        self._in_context("cuCtxRecordEvent", self._context, fence)
        self._call("cuStreamWaitEvent", stream, fence, c_uint(0))

    def has_reached(self, event: Handle) -> bool:
        """Whether the device has come to the event. It does not wait."""
        return bool(self._driver.cuEventQuery(event) != _NOT_READY)

    def await_event(self, event: Handle) -> None:
        self._call("cuEventSynchronize", event)

    def elapsed_us(self, start: Handle, end: Handle) -> float:
        return self._new(c_float(), "cuEventElapsedTime", start, end).value * 1e3
