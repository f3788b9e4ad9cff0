"""All that is established about a case before it is timed."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from benchfw._binding.binding import Binding
from benchfw._binding.feed import Feed
from benchfw._binding.open_case import OpenCase, versions
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.probe import Probe
from benchfw._binding.program import Program
from benchfw._core.errors import Unsupported
from benchfw._protocol import (
    CHECK_IS_OFF,
    Checked,
    CheckSize,
    Cost,
    Examined,
    Expected,
    Mismatch,
    Role,
)
from benchfw._results.figures import Figures
from benchfw._results.records import Phase, Workload
from benchfw._sources import holdings
from benchfw._verify import (
    audit,
    closeness,
    counting,
    decoding,
    growth,
    lowering,
    rivals,
    sizing,
    state,
    workload,
)
from benchfw._verify.allowance import Allowance
from benchfw._verify.check import NO_BACKWARD, Checker, check
from benchfw._verify.observation import Observation, observe
from benchfw._verify.references import independent, precision_of

#: Guards that need one more call are left to the check where a call takes longer than this.
_SLOW_US = 50e3
_MOST_NAMED = 4
_LOSSY = "it is lossy by design"
_OWN_REFERENCE = "the model as it stands is the reference, so nothing checks its whole pass"


class Examination:
    """Checks a case's results at the size that it can afford, and audits its call at full size."""

    def __init__(self, opened: OpenCase) -> None:
        self._opened = opened
        self.job, self.program, self.framework = opened.job, opened.program, opened.framework
        self._has_compiled = False
        #: The case as it was checked, if it was, and what it did then.
        self._checked_case: PreparedCase | None = None
        self._seen: Observation | None = None
        #: What the calls to come must give.
        self._expected: Expected | None = None

    def _start_compiler(self) -> None:
        """Compile a trivial case, since starting a compiler can take longer than compiling.

        That time would otherwise count as the case's first call.
        """
        is_needed = self.framework.compiles and not self.program.onnx_file
        if (
            self.job.compile_cache
            and self.job.starts_compiler
            and is_needed
            and not self._has_compiled
        ):
            self._has_compiled = True
            with suppress(Exception):
                case = replace(self.job.case, config=(64,))
                PreparedCase([Feed(Program(Probe, case), self.framework)])

    @cached_property
    def _prepared(self) -> PreparedCase:
        self._start_compiler()
        self._checksums = audit.checksums(self._opened.feeds[0])
        return self._opened.prepared

    @property
    def _gets_state_guards(self) -> bool:
        """Whether it gets the guards that take many calls. A slow model's ops stand in for it."""
        is_slow_model = self.job.role is Role.MODEL and self._prepared.first_call_us > _SLOW_US
        if is_slow_model or self.job.step:
            return bool(self.job.engine_source)
        return bool(self.job.is_users or self.job.engine_source)

    def _note_expected(self) -> None:
        """Record the results that later calls must give, before the check's many calls.

        A built-in benchmark on eager ops has no state, and so needs none.
        """
        has_state = self._gets_state_guards or self.framework.compiles
        if has_state and self.job.check is not CheckSize.OFF and self._expected is None:
            self._expected = state.expectation(self._prepared)

    @cached_property
    def _elements(self) -> int:
        """The elements of inputs, weights and outputs, which broadcasting can make large."""
        program, framework = self.program, self.framework
        bound = Binding(program, framework)
        if framework.compiles and "_prepared" not in vars(self):
            outputs = framework.output_types(bound, Feed(program, framework).inputs)
        else:
            outputs = list(self._prepared.feeds[0].types)
        weights = filter(None, map(framework.type_of, bound.held_weights))
        return program.elements + sum(each.numel() for each in [*outputs, *weights])

    @property
    def _bytes_per_element(self) -> int:
        return sizing.BYTES_FOR_GRADIENTS if self.program.backward else sizing.BYTES_FOR_VALUES

    def _fits(self) -> bool:
        memory = min(self.job.memory or 2**63, self._opened.free_device_memory or 2**63)
        most = memory // self._bytes_per_element
        return self.program.elements <= most and self._elements <= most

    def _is_small(self) -> bool:
        return sizing.looks_small(self.program) and self._elements <= sizing.SMALL

    def _is_its_own_reference(self) -> bool:
        """Running a whole model again in float64 would take minutes and confirm nothing."""
        if self.job.role is not Role.MODEL or self.framework.compiles:
            return False
        return not any(independent(self.program, self.framework))

    @cached_property
    def _why_unchecked(self) -> str | None:
        """Raises `Unsupported` for a case that cannot run."""
        Binding(self.program, self.framework).require_support()
        if self.job.case.is_lossy:
            return _LOSSY
        if self.job.check is CheckSize.OFF:
            return CHECK_IS_OFF
        if self.program.eager_only and self.job.step:
            return _OWN_REFERENCE
        if self.job.check is None and self._is_its_own_reference():
            return _OWN_REFERENCE
        return None

    @property
    def _wants_full(self) -> bool:
        size = self.job.check
        return size is CheckSize.FULL or (size is None and self.job.is_users)

    @np.errstate(all="ignore")
    def begin(self) -> None:
        """As much of `examine` as is sure to come before the first call at full size."""
        # On an eager engine, it takes that call to find that the outputs are large.
        is_small = (
            self._is_small if self.framework.compiles else partial(sizing.looks_small, self.program)
        )
        if not (self._why_unchecked or self._wants_full or is_small()):
            _ = self._checked_smaller
        self._start_compiler()

    @np.errstate(all="ignore")
    def first_call(self) -> Cost:
        self.begin()
        us = self._prepared.first_call_us
        return Cost(self._elements * self._bytes_per_element, us, self._prepared.span)

    @np.errstate(all="ignore")
    def check(self) -> Checked:
        """Raises `Mismatch` for a wrong result and `Unsupported` for a case that cannot run."""
        if self._why_unchecked == _LOSSY:
            return Checked()
        if self.job.step == Phase.DECODE and self._why_unchecked != CHECK_IS_OFF:
            return decoding.check(self._prepared, self.job.tolerance)
        if self._why_unchecked:
            return Checked(notes=(self._why_unchecked,))
        size, wants_full = self.job.check, self._wants_full
        if self._is_small():
            return self._check_full()
        if wants_full and self._fits():
            return self._check_full()
        if (checked := self._checked_smaller) is None:
            note = "too large to check in this memory; give the benchmark a small_config"
            return self._check_full() if self._fits() else Checked(notes=(note,))
        if size is None and self.framework.compiles and not self.job.is_users and self._fits():
            self._note_expected()
            seen = replace(self._observe(self._prepared), needs_error=checked.error is None)
            full = Checker(self._prepared, self._tolerance, seen).against_eager()
            if checked.against and full.against:
                against = f"{checked.against} at a smaller size and {full.against} at full size"
                return replace(checked.merged(full), against=against, config=None)
        elif wants_full:
            return checked.merged(
                Checked(notes=("too large to check at full size in this memory",))
            )
        return checked

    @property
    def _tolerance(self) -> float | None:
        own, usual = self.program.tolerance, closeness.tolerance(precision_of(self.program), 0)
        return self.job.tolerance or (own if own and own > usual else None)

    def _observe(self, prepared: PreparedCase) -> Observation:
        is_thorough = self.job.check is CheckSize.FULL
        return observe(prepared, Allowance(math.inf) if is_thorough else Allowance())

    def _check(self, prepared: PreparedCase) -> Checked:
        self._checked_case, seen = prepared, self._observe(prepared)
        checked = check(prepared, self._tolerance, seen)
        self._seen = replace(seen, needs_error=seen.needs_error and checked.error is None)
        return checked

    def _check_full(self) -> Checked:
        self._note_expected()
        return self._check(self._prepared)

    @cached_property
    def _checked_smaller(self) -> Checked | None:
        if (program := sizing.smaller(self.program)) is None:
            return None
        self._has_compiled = True
        try:
            variants = self._opened.variants_of(program)
            prepared = PreparedCase([Feed(variant, self.framework) for variant in variants])
        except Exception:
            if self.program.benchmark.small_config() is None:  # That config was only our guess.
                return None
            raise
        return replace(self._check(prepared), config=program.case.config)

    @np.errstate(all="ignore")
    def save_for_rival(self, path: str) -> None:
        if self._checked_case and self._seen:
            rivals.save(self._checked_case, self._seen, self.job.case, self._tolerance, path)

    @np.errstate(all="ignore")
    def save_first_call(self, path: str, config: tuple[Any, ...] | None) -> None:
        program = self.program if config is None else self.program.at(config)
        program = self._opened.variants_of(program)[0]
        rivals.save_first_call(program, self._opened, self._tolerance, path)

    @np.errstate(all="ignore")
    def examine(self) -> Examined:
        """The check, and every guard that needs no timing."""
        checked = self.check()
        if checked.config is not None or self._checked_case is None:
            self._note_expected()
        prepared, expected = self._prepared, self._expected
        strict = self.job.check is not CheckSize.OFF
        if self.program.backward and not prepared.has_gradients:
            raise Unsupported(NO_BACKWARD)
        slow = checked.config is not None and prepared.first_call_us > _SLOW_US
        held_before = growth.held_elements(prepared) if self.job.is_users else 0
        skip_repeat = (slow and not self.job.is_users) or not strict
        found = audit.audit(prepared, self._checksums, skip_repeat)
        grows = self.job.is_users and growth.keeps_growing(prepared, held_before)
        small = self._checked_case if checked.config is not None else None
        if small and not found.finite_outputs and audit.has_finite_outputs(small):
            raise Mismatch("the output holds NaN or infinity at full size")
        if strict and self._gets_state_guards:
            state.require_finished(prepared)
            if expected:
                state.require_no_memory(prepared, expected)
        prepared.keep_restoring(found.changed)
        prepared.used -= found.buffers
        held = holdings.of(self.program.benchmark) if self.job.benchmark_source else None
        counts, correction, gaps = self._counts(checked, held, found.changed)
        flags = [*checked.flags, *found.flags, *(["declared-bytes"] if correction else [])]
        if grows:
            flags.append("growing-state")
        if counts.sol is None:  # No bandwidth is claimed.
            flags = [flag for flag in flags if flag not in ("view", "constant-output")]
        notes = [*found.notes, correction, *prepared.bound.notes(), *self.framework.notes]
        notes += self.framework.late_notes()
        if weights := [n for n, s in self.program.named().items() if s in self.program.constants]:
            more = ", ..." if len(weights) > _MOST_NAMED else ""
            notes.append(
                f"compiled in as constant weights: {', '.join(weights[:_MOST_NAMED])}{more}"
            )
        if self.job.case.mode == "both" and not self.program.backward:
            notes.append("no output depends on an input, so `both` is the forward pass alone")
        first_call_us = prepared.first_call_us + self.framework.spared_us
        examined = Examined(
            checked=checked,
            workload=counts,
            guard_flags=tuple(flags),
            guard_notes=tuple(filter(None, notes)),
            output_types=tuple(tuple(feed.types) for feed in prepared.feeds),
            figures=Figures(first_call_us=first_call_us, tolerance=self._tolerance),
            rough_us=min(found.call_us, prepared.first_call_us),
            least_calls=self.program.least_calls,
            footprint=prepared.footprint(),
            versions=(holdings.versions(held) if held else {}) | versions(self.framework),
            threads=self.framework.threads(),
            expected=expected,
            changed_inputs=found.changed,
            results_in=prepared.program.results_in,
            kernels=prepared.feeds[0].kernels,
            constants=frozenset(prepared.bound.constants),
            free_device_memory=self._opened.free_device_memory or 0,
            took_weights=self.program.took_weights,
            gaps=gaps,
            tokens=self.program.tokens,
            declares_counts=self.job.is_users and workload.declares_totals(self.program),
        )
        lowered = self.framework.lowered(prepared.bound, prepared.feeds[0].inputs, prepared.step)
        return lowering.with_precision(examined, lowered, self.program) if lowered else examined

    def _counts(
        self, checked: Checked, held: holdings.Holdings | None, changed: Collection[int]
    ) -> workload.Counts:
        prepared, works = self._prepared, None
        if not self.job.counts_work:
            return workload.Counts(Workload(), None, {})
        if self.job.is_users:
            prepared.drop_ignored_inputs()
        if held is not None:
            on_numpy = checked.config is None and self._fits()
            works = [counting.watched(prepared, feed, on_numpy) for feed in prepared.feeds]
        return workload.workload(prepared, works, held, changed)
