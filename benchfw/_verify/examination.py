"""All that is established about a case before it is timed."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from benchfw._binding.binding import Binding
from benchfw._binding.open_case import OpenCase, versions
from benchfw._binding.prepared import Feed, PreparedCase
from benchfw._binding.probe import Probe
from benchfw._binding.program import Program
from benchfw._core import machine
from benchfw._core.errors import Unsupported
from benchfw._protocol import Checked, Examined, Mismatch
from benchfw._results.figures import Figures
from benchfw._results.records import Check
from benchfw._verify import audit, sizing, workload
from benchfw._verify.check import check

#: Guards that need one more call are left to the check where a call takes longer than this.
_SLOW_US = 50e3


class Examination:
    """Checks a case's results at a size that it can afford, and audits its call at full size."""

    def __init__(self, opened: OpenCase) -> None:
        self._opened = opened
        self.job, self.program, self.framework = opened.job, opened.program, opened.framework
        self._has_compiled = False

    @cached_property
    def _prepared(self) -> PreparedCase:
        if self.job.compile_cache and self.framework.compiles and not self._has_compiled:
            # Starting a compiler can take longer than compiling, and is no part of a first call.
            with suppress(Exception):
                case = replace(self.job.case, config=(64,))
                PreparedCase([Feed(Program(Probe, case), self.framework)])
        self._checksums = audit.checksums(self._opened.feeds[0])
        return self._opened.prepared

    def _check_at(self, program: Program) -> Checked:
        self._has_compiled = True
        variants = self._opened.variants_of(program)
        prepared = PreparedCase([Feed(variant, self.framework) for variant in variants])
        return replace(check(prepared), config=program.case.config)

    def _is_small(self) -> bool:
        program = self.program
        flops = program.benchmark.compute_workload() or 0
        if program.elements > sizing.SMALL or flops > sizing.SMALL_FLOPS:
            return False
        # Broadcasting makes large outputs from small inputs.
        inputs = Feed(program, self.framework).inputs
        outputs = self.framework.output_types(Binding(program, self.framework), inputs)
        return program.elements + sum(y.numel() for y in outputs) <= sizing.SMALL

    def check(self) -> Checked:
        """Raises `Mismatch` for a wrong result and `Unsupported` for a case that cannot run."""
        Binding(self.program, self.framework).require_support()
        with np.errstate(all="ignore"):
            config = self.program.benchmark.small_config()
            small = None if config is None else self.program.at(config)
            if small and small.elements < self.program.elements and not self._is_small():
                return self._check_at(small)
            return self._check_own_size()

    def _check_own_size(self) -> Checked:
        program, memory = self.program, self.job.memory or 2**63
        smaller = None
        costly = program.backward and program.elements > sizing.MOST_FOR_GRADIENTS
        costly |= 2 * program.elements * sizing.BYTES_FOR_VALUES > memory
        if costly and (shrunk := sizing.shrunk(program)):
            try:
                smaller = self._check_at(shrunk)
            except (Mismatch, Unsupported):
                raise
            except Exception:  # The benchmark does not work at that config.
                smaller = None
        gradients = program.backward and smaller is None
        elements = program.elements + sum(y.numel() for y in self._prepared.feeds[0].types)
        cost = sizing.BYTES_FOR_GRADIENTS if gradients else sizing.BYTES_FOR_VALUES
        if elements * cost > memory:
            note = "too large to check in this memory; give the benchmark a small_config"
            return smaller or Checked(Check.UNCHECKED, notes=(note,))
        own = check(self._prepared, gradients)
        return replace(smaller, flags=own.flags) if smaller else own

    def examine(self) -> Examined:
        """The check, and every guard that needs no timing."""
        checked = self.check()
        prepared = self._prepared
        slow = checked.config is not None and prepared.first_call_us > _SLOW_US
        found = audit.audit(prepared, self._checksums, slow and self.job.benchmark_source is None)
        if checked.config is not None and not found.finite_outputs:
            raise Mismatch("the output holds NaN or infinity at full size")
        prepared.used -= found.buffers
        if self.job.benchmark_source is not None:
            prepared.drop_ignored_inputs()
        counts, correction = workload.workload(prepared)
        flags = [*checked.flags, *found.flags, *(["declared-bytes"] if correction else [])]
        if counts.sol is None:  # No bandwidth is claimed.
            flags = [flag for flag in flags if flag not in ("view", "constant-output")]
        notes = [*checked.notes, *found.notes, correction]
        notes += [*prepared.bound.notes(), *self.framework.notes]
        if self.job.benchmark_source is not None:
            notes.append(workload.lookup_note(prepared))
        if self.job.case.mode == "both" and not self.program.backward:
            notes.append("no output depends on an input, so `both` is the forward pass alone")
        return Examined(
            checked=checked,
            workload=counts,
            flags=tuple(flags),
            notes=tuple(dict.fromkeys(filter(None, notes))),
            output_types=tuple(tuple(feed.types) for feed in prepared.feeds),
            figures=Figures(first_call_us=prepared.first_call_us),
            rough_us=found.call_us,
            least_calls=self.program.least_calls,
            peak_memory=machine.peak_memory(),
            versions=versions(self.framework),
            threads=self.framework.threads(),
        )
