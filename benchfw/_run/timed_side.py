"""A side while it is timed: its kinds of time, and what its processes learn from the first."""

import mmap
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from benchfw._binding.program import Program
from benchfw._core.machine import can_reuse_memory
from benchfw._plan.grouping import Task
from benchfw._plan.request import Settings
from benchfw._protocol import (
    Block,
    Examined,
    Failure,
    Footprint,
    PartTime,
    Requests,
    Role,
    Usage,
)
from benchfw._results import guards
from benchfw._results.kinds import LOOP, REUSED, TimeKind, counterpart, kernel_kind
from benchfw._results.records import Status
from benchfw._results.statistics import ALIKE
from benchfw._run.blocks import takes_faults
from benchfw._run.gpu_flags import GpuFlags
from benchfw._run.measurement import Measurement
from benchfw._run.processes.interpreters import interpreter_of
from benchfw._run.processes.launcher import Interpreter, Launcher, Worker
from benchfw._run.sampling import Sampler
from benchfw._run.side import Side
from benchfw._run.slow_calls import SlowCalls
from benchfw._run.warm_up import WarmUp, warm_up
from benchfw.benchmark import _REGISTRY

#: From this much traffic on, the layout of the heap decides whether calls take page faults.
_LARGE_BYTES = 2 << 20
#: glibc maps blocks from this size on one by one, so its heap has no room for them.
_MAPPED_BYTES = 32 << 20
#: A model's rows are timed in at least this many processes, unless those take over these seconds.
_PROCESSES_FOR_PARTS, _SECONDS_FOR_PARTS = 3, 30.0
_FAULTS_ANYWAY = (
    "it takes page faults even when malloc reuses memory, so it gets its memory elsewhere"
)


class TimedSide(Side):
    """Has its workers time each kind of time, and keeps their replicates."""

    def __init__(self, task: Task, settings: Settings, launcher: Launcher, memory: int) -> None:
        super().__init__(task, settings, launcher, memory)
        kinds = [LOOP, kernel_kind(task.case)] if self.on_gpu else [LOOP]
        self.measurements = {kind: Measurement(kind) for kind in kinds}
        #: The kind of time that its worker is making calls for.
        self.kind = LOOP
        self.usages: list[Usage] = []
        self.gpu_flags = GpuFlags()
        #: Of a model's pass: its rows' times inside it, from each process.
        self.parts: list[dict[str, PartTime]] = []
        #: The first process's warm-up, which found how many calls a slow start lasts.
        self.first_warm_up: WarmUp | None = None
        #: Cases whose slow start is taken for this one's, until it has warmed up itself.
        self.alike: Sequence[TimedSide] = ()
        self._slow_calls = SlowCalls()
        #: Seconds in the workers: in the latest round, and in all. Each kind has a time-out.
        self.last_round: dict[TimeKind, float] = defaultdict(float)
        self._spent: dict[TimeKind, float] = defaultdict(float)
        #: Whether a running worker can be switched to reusing memory. If not, one starts that way.
        self._switches = False
        #: Whether one worker serves all of its rounds, and the one that waits for a later stage.
        self.keeps_worker = False
        self.kept_worker: Worker | None = None
        if task.from_heat and task.checked:  # An examination would find nothing more.
            self.take(replace(task.from_heat, checked=task.checked))

    def interpreter(self) -> Interpreter:
        return interpreter_of(self.task, reuse=self.kind is REUSED and not self._switches)

    def later_interpreters(self) -> list[Interpreter]:
        """Those that it is all but sure to need, which can be imported beside its first.

        The gradient of a large input is mapped anew in every call, which takes page faults.
        """
        case, is_built_in = self.task.case, self.task.benchmark.source is None
        if is_built_in and not self.on_gpu and case.allocator == "system":
            with suppress(Exception):  # Its worker reports that.
                program = Program(_REGISTRY.built_in[case.benchmark], case)
                if program.backward and any(
                    spec.requires_grad and spec.nbytes >= _MAPPED_BYTES for spec in program.specs
                ):
                    return [interpreter_of(self.task, reuse=True)]
        return []

    def fail(self, failure: Failure) -> None:
        """Without any other kind of time, the loop's still stands, unless the result was wrong."""
        if self.kind is LOOP or failure.status is Status.MISMATCH:
            self.failure = failure
        else:
            self.measurements[self.kind].failure = failure
        self.stop()

    def take(self, examined: Examined) -> None:
        super().take(examined)
        self._spent[LOOP] = self.spent

    def go_on_from(self, heat: "TimedSide") -> None:
        """Take over the heat's examination, and its worker if that has been kept."""
        assert heat.examined is not None
        self.take(heat.examined)
        self.worker, heat.kept_worker, self.keeps_worker = heat.kept_worker, None, True
        if self.worker:
            self.calls, self.latest, self.first_warm_up = (
                heat.calls,
                heat.latest,
                heat.first_warm_up,
            )

    def _layout_matters(self, kind: TimeKind) -> bool:
        assert self.examined is not None
        traffic = self.examined.workload.sol or 2 * self._largest_output()
        return traffic >= _LARGE_BYTES and not (self._reuses_memory(kind) or self.on_gpu)

    def faults_may_vary(self, kind: TimeKind) -> bool:
        """Whether some layouts of the heap may spare it the page faults that others bring."""
        return self._layout_matters(kind) and not self.always_maps_its_outputs

    @property
    def always_maps_its_outputs(self) -> bool:
        return self._largest_output() >= _MAPPED_BYTES

    def _largest_output(self) -> int:
        assert self.examined is not None
        return max((y.nbytes for types in self.examined.output_types for y in types), default=0)

    @property
    def footprint(self) -> Footprint:
        """A replicate's; until there is one, the checking process's, which is higher."""
        assert self.examined is not None
        seen = [usage.footprint for usage in self.usages] or [self.examined.footprint]
        return Footprint(max(each.host for each in seen), max(each.device for each in seen))

    def has_time_for(self, kind: TimeKind) -> bool:
        """For one more round. A healthy case should end with fewer replicates, not a time-out."""
        needed = self._spent[kind] + 2 * self.last_round[kind] + 1
        return not self.measurements[kind].replicates or needed < self.settings.timeout

    @property
    def may_start_beside_others(self) -> bool:
        """A first call on a GPU, or of users' code, may choose its kernels by timing them."""
        is_users = self.job.is_users or self.task.engine.source
        return not (self.on_gpu or (is_users and not self.task.from_heat))

    @property
    def _least_replicates(self) -> int:
        return 1 if self.settings.budget == 0 else 2

    def _reuses_memory(self, kind: TimeKind) -> bool:
        return kind is REUSED or self.task.case.allocator == "reuse"

    def measurement(self, kind: TimeKind) -> Measurement | None:
        """What shows its time of that kind, or of its own counterpart; None if nothing can."""
        if self.failure:
            return None
        kind, loop = counterpart(kind, self.task.case), self.measurements[LOOP]
        if kind is not REUSED:
            own = self.measurements[kind]
            return own if own.replicates or not loop.replicates else None
        if REUSED in self.measurements and not self.why_reuse_fails():
            return self.measurements[REUSED]
        return loop if loop.fault_share < guards.MANY_FAULTS else None

    def why_no_kernel_time(self) -> str | None:
        """For a side that lacks a time for the kernel alone."""
        if not self.on_gpu:
            return self.why_reuse_fails()
        reasons = (usage.why_no_device_time for usage in self.usages)
        why = next(filter(None, reasons), "device events need NVIDIA's driver on Linux")
        return f"{why}; the rates are by the host's clock"

    def why_reuse_fails(self) -> str | None:
        """Why what was timed with memory reused is not the kernel's time, if it is not."""
        own, loop = self.measurements.get(REUSED), self.measurements[LOOP]
        if own is None:  # Its loop reuses memory already, or it was not tried.
            has_faults = loop.fault_share >= guards.MANY_FAULTS
            return _FAULTS_ANYWAY if has_faults and self._reuses_memory(LOOP) else None
        if own.failure:
            return own.failure.reason
        # One process may just have been growing still, so it takes two to give up.
        if len(own.replicates) < self._least_replicates and self.has_time_for(REUSED):
            return None
        if own.fault_share >= guards.MANY_FAULTS:
            return _FAULTS_ANYWAY
        quickest = min(replicate.us for replicate in own.replicates)
        if all(quickest > ALIKE * replicate.us for replicate in loop.replicates):
            return "it was far slower with memory reused, so something disturbed that measurement"
        return None

    def add_reused(self) -> None:
        """From now on, it is also timed with freed memory reused."""
        self.measurements[REUSED] = Measurement(REUSED)
        # A switched heap has to grow to many times such a block before it has room for the next.
        faults = max((r.faults_per_call for r in self.measurements[LOOP].replicates), default=0)
        small = not self.always_maps_its_outputs and faults * mmap.PAGESIZE < 8 * _MAPPED_BYTES
        self._switches = small and can_reuse_memory()

    def can_go_on_with(self, kind: TimeKind) -> bool:
        """Whether the worker that gave the loop's time can give that kind too."""
        return kind is REUSED and self._switches

    def turn_to(self, kind: TimeKind, heap_seed: int) -> None:
        """Its next calls are for that kind of time, and a new worker's heap gets that layout."""
        self.job = replace(self.job, heap_seed=heap_seed if self._layout_matters(kind) else None)
        self.kind, self.spent = kind, self._spent[kind]

    def _fed(self) -> list[Measurement]:
        """Those that get their samples from the calls that are being made."""
        return [own for own in self.measurements.values() if own.timed_with is self.kind]

    @property
    def _may_be_uneven(self) -> bool:
        return any(map(self._slow_calls.are_suspected, self.measurements))

    @property
    def needs_a_process(self) -> bool:
        """Whether it needs another replicate, however narrow its intervals are.

        It may have no time yet, too few times of a model's ops, or unconfirmed slow calls.
        """
        if self.failure or not self.has_time_for(LOOP):
            return False
        in_doubt = any(map(self._slow_calls.are_in_doubt, self.measurements))
        in_doubt |= 0 < len(self.parts) < _PROCESSES_FOR_PARTS and self.spent < _SECONDS_FOR_PARTS
        return not self.measurements[LOOP].replicates or (in_doubt and self.settings.budget != 0)

    def warm_up(self) -> Sampler:
        """Bring the worker to its steady state, and return what times it there."""
        assert self.examined is not None and self.latest is not None
        if self.kind is REUSED and self._switches:
            self.ask(Requests.reuse_memory)
        known = (side.first_warm_up for side in (self, *self.alike))
        slow_start = next((warm.slow_start for warm in known if warm), None)
        if (
            self.task.role is Role.OP
            and self.settings.budget == 0
            and not self.task.engine.compiles
        ):
            slow_start = slow_start or 0  # One eager op has no start that is slow and yet level.
        so_far = [self.latest]
        if self.kind is LOOP and self._may_be_uneven:
            for earlier in self._slow_calls.first_blocks:
                so_far.append(self.block(earlier.calls, max(earlier.calls_before - self.calls, 0)))
            self._slow_calls.add(so_far[1:])
        warm = warm_up(self.block, so_far, slow_start, self.time_left / 3)
        if self.first_warm_up is None:
            self.first_warm_up = warm
            if warm.settled:
                self._slow_calls.add(warm.steady)
        return Sampler(
            self.block,
            warm,
            least_calls=self.examined.least_calls / self._least_replicates,
            cold=self.task.case.cache == "cold",
            reuses_memory=self._reuses_memory(self.kind),
            uneven_calls=self._slow_calls.calls if self._may_be_uneven else 0,
        )

    def add(self, sampler: Sampler, round: int, busy_share: float) -> None:
        """Keep what the worker has timed as a replicate."""
        if self.kind is LOOP:
            self.usages.append(self.ask(Requests.usage))
            if outline := self.task.capture and self.task.capture.outline:
                counts_faults = any(map(takes_faults, sampler.blocks))
                if parts := self.ask(Requests.time_parts, outline, counts_faults):
                    self.parts.append(parts)
        self.last_round[self.kind] = self.spent - self._spent[self.kind]
        self._spent[self.kind] = self.spent
        for own in self._fed():
            replicate = own.replicate_of(sampler, round, busy_share)
            faults = guards.page_fault_share([replicate]) if replicate else 0.0
            if self.can_go_on_with(self.kind) and faults >= guards.MANY_FAULTS:
                self._switches = False
            else:
                own.add(replicate, self._slow_calls.are_confirmed(own.kind))

    def add_single_call(self, us: float, round: int) -> None:
        """A replicate of one call that was timed anyway."""
        block = Block(us, 0, 0, 0)
        self.add(Sampler(self.block, WarmUp([block], settled=True), blocks=[block]), round, 0)

    def charge(self, seconds: float) -> None:
        """Count that much wall-clock time against its budget."""
        for own in self._fed():
            own.seconds += seconds
