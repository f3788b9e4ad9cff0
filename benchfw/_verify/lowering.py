"""What a lossy precision does to a case's counts, and whether the case really ran in it."""

from dataclasses import replace

from benchfw._binding.calibration import Calibration
from benchfw._binding.program import Program
from benchfw._core.precisions import HALVES, INT8
from benchfw._protocol import Examined
from benchfw._results.flags import OTHER_PRECISION
from benchfw.engines._framework import Lowered

_NO_PEAK = "no share of the limit: no peak is known for products in int8"


def with_precision(examined: Examined, lowered: Lowered, program: Program) -> Examined:
    """`examined` has the counts of the case's code as it runs op by op."""
    case = program.case
    counts, gaps, share = examined.workload, dict(examined.gaps), lowered.share
    if counts.sol and counts.algorithmic:
        saved = round(lowered.saved_bytes)
        counts = replace(counts, sol=counts.sol - saved, algorithmic=counts.algorithmic - saved)
    if counts.flops and share and case.precision in HALVES:
        counts = replace(counts, flops_by_dtype={case.precision: counts.flops})
    if counts.flops and share and case.precision == INT8:
        counts = replace(counts, flops_by_dtype={}, unknown=(*counts.unknown, "flops"))
        gaps["flops"] = _NO_PEAK
    notes = [Calibration(program).note] if lowered.is_calibrated and share else []
    examined = replace(
        examined, workload=counts, gaps=gaps, guard_notes=(*examined.guard_notes, *notes)
    )
    if share >= 1 / 2:
        return examined
    part = f"only {share:.0%} of its products' weights are in {case.precision}"
    note = f"{part if share else f'it ran in {case.dtype}'}: {lowered.why}"
    return replace(
        examined,
        guard_flags=(*examined.guard_flags, OTHER_PRECISION),
        guard_notes=(*examined.guard_notes, note),
        not_lowered=None if share else note,
    )
