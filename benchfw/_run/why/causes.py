"""From a case's record and evidence to what bounds it, in sentences."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchfw._core import machine
from benchfw._core.precisions import HALVES
from benchfw._plan.grouping import Task
from benchfw._protocol import Evidence, Role
from benchfw._reports.numbers import counted, duration, first_few, percent
from benchfw._results.records import FAR_FROM_LIMIT, Bottleneck, Record
from benchfw.engines._kernels import Kernel

#: Shares of the time: from the first on a kernel is named, and from the second on it is a cause.
_NAMED, _MUCH = 0.04, 1 / 3
_MOST_NAMED = 8
#: An op that takes less than this is mostly the cost of calling it.
_CALL_US = 10.0
#: Kernels in a row, from which on fusing them would save most of their traffic.
_CHAIN = 3
#: With fewer than this share of its threads busy, a case does not use them.
_BUSY = 0.65


class Causes:
    """What the evidence says of one case."""

    def __init__(self, task: Task, record: Record, evidence: Evidence) -> None:
        self._task, self._record, self._evidence = task, record, evidence
        self._total_us = sum(k.us or 0 for k in evidence.kernels if not k.is_inner)
        self._named = [k for k in evidence.kernels if k.name and self._matters(k)]
        self._fallbacks = [kernel for kernel in self._named if kernel.is_fallback]
        self._copies = [kernel for kernel in self._named if kernel.is_copy]
        self._calls = round(sum(k.calls for k in self._named if not (k.is_inner or k.is_copy)))
        self._on_cpu, self._threads = task.case.device == "cpu", record.threads or 1

    def explained(self) -> Record:
        names = tuple(kernel.name for kernel in self._named[:_MOST_NAMED])
        causes = tuple(self._sentences())
        return replace(self._record, bottleneck=self._bottleneck(), causes=causes, kernels=names)

    def _share(self, kernels: Sequence[Kernel]) -> float:
        return min(sum(kernel.us or 0 for kernel in kernels) / (self._total_us or 1), 1)

    def _matters(self, kernel: Kernel) -> bool:
        """A fallback may do its work in the ops that it calls."""
        return kernel.us is None or kernel.is_fallback or self._share([kernel]) >= _NAMED

    @property
    def _is_emulated(self) -> bool:
        """Whether the device emulates the case's half precision, whose peak is then as slow."""
        record = self._record
        in_half = not record.workload.flops_by_dtype.keys().isdisjoint(HALVES)
        usual = record.device_ceiling.gflops.get("float32", 0) if record.device_ceiling else 0
        return in_half and (record.peak_gflops or math.inf) < usual / 2

    @property
    def _has_short_calls(self) -> bool:
        return (self._record.us or 0) / max(self._calls, 1) < _CALL_US

    @property
    def _is_mostly_outside_kernels(self) -> bool:
        """Whether most of its time is spent outside its kernels.

        The profiled calls have warm caches and reuse their memory, so only such a time is compared.
        """
        us = self._record.as_kernel().us if self._task.case.cache == "warm" else None
        # Where counts are unknown, it runs code that the framework does not see.
        is_seen = self._calls > 0 and not self._record.workload.unknown
        return bool(us and is_seen and 0 < self._total_us < _MUCH * us)

    @property
    def _is_bound_by_calls(self) -> bool:
        return (
            self._has_short_calls
            or self._is_mostly_outside_kernels
            or not {"overhead", "launch-bound"}.isdisjoint(self._record.flags)
        )

    @property
    def _has_idle_threads(self) -> bool:
        is_few = self._evidence.busy_threads < _BUSY * self._threads
        # Other processes on the cores would also make its threads look idle.
        return self._on_cpu and self._threads > 1 and is_few and "busy" not in self._record.flags

    @property
    def _is_chain(self) -> bool:
        limit = self._record.limit
        is_arithmetic = self._fallbacks or (limit and limit[0] == Bottleneck.COMPUTE)
        least = _CHAIN if self._task.case.mode == "fwd" else 2 * _CHAIN
        return self._calls >= least and not is_arithmetic and self._task.role is not Role.MODEL

    def _bottleneck(self) -> Bottleneck:
        record = self._record
        if record.has_too_many_threads:
            return Bottleneck.THREADS
        if (record.page_fault_share or 0) >= _MUCH:
            return Bottleneck.PAGE_FAULTS
        if record.limit and record.is_near_limit:
            return Bottleneck(record.limit[0])
        if self._is_bound_by_calls:
            return Bottleneck.CALLS
        busy = self._evidence.busy_threads / self._threads
        are_efficient = record.limit is None or record.limit[1] >= FAR_FROM_LIMIT * busy
        if self._has_idle_threads and are_efficient:
            return Bottleneck.THREADS
        moves_much = self._is_chain or self._share(self._copies) >= _MUCH
        if record.limit and record.limit[0] == Bottleneck.COMPUTE and not moves_much:
            return Bottleneck.COMPUTE
        traffic = (record.algorithmic or 0) / (record.ceiling or math.inf)
        if traffic >= FAR_FROM_LIMIT or moves_much or self._evidence.operands.with_two_layouts:
            return Bottleneck.MEMORY
        return Bottleneck.COMPUTE if record.limit else Bottleneck.KERNELS

    def _sentences(self) -> Iterator[str]:
        """There are none for a case that is as fast as it can be."""
        record, operands = self._record, self._evidence.operands
        if record.has_too_many_threads:
            yield f"{self._threads} threads share {counted(machine.cores(), 'core')}."
        if self._fallbacks:
            yield f"It runs a fallback kernel, which is not tuned: {_names(self._fallbacks)}."
        if self._is_emulated:
            yield "This device only emulates its half precision, so float32 has a higher limit."
        if operands.with_denormals or "denormals" in record.flags:
            where = f"{operands.with_denormals} meets" if operands.with_denormals else "It is given"
            yield f"{where} denormal numbers, which many CPUs handle slowly."
        if record.is_near_limit:
            return
        if "page-faults" in record.flags and record.page_fault_share:
            yield f"Page faults take {percent(record.page_fault_share)} of its time."
        if operands.with_two_layouts:
            yield f"{operands.with_two_layouts} combines tensors of different memory layouts."
        if (share := self._share(self._copies)) >= _MUCH / 2:
            names = _names(self._copies)
            yield f"Copies and casts take {percent(share)} of its kernels' time: {names}."
        if scalar := [kernel for kernel in self._named if kernel.is_scalar]:
            yield f"The compiler left a loop scalar, with no vector instructions: {_names(scalar)}."
        if self._is_mostly_outside_kernels:
            yield f"The profiler finds only {duration(self._total_us)} of it in kernels."
        if self._is_bound_by_calls and self._is_chain:
            yield f"It is an unfused chain of {self._calls:,} small kernels, each a call."
        elif self._is_chain and self._task.engine.compiles:
            yield f"The compiler broke it into {self._calls:,} kernels, each a pass over memory."
        elif self._is_chain:
            yield f"It is an unfused chain of {self._calls:,} kernels, each a pass over memory."
        if self._has_idle_threads and not (self._is_bound_by_calls or record.has_too_many_threads):
            yield f"It keeps {self._evidence.busy_threads:.1f} of its {self._threads} threads busy."


def _names(kernels: Sequence[Kernel]) -> str:
    return first_few([kernel.name for kernel in kernels], 3)
