"""The memory that is left for this process."""

from benchfw._core import machine


def available_memory() -> int:
    try:
        import psutil
    except ImportError:  # A worker under another interpreter needs none.
        return machine.memory_headroom()
    return min(psutil.virtual_memory().available, machine.memory_headroom())
