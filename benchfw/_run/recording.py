"""Turns what was measured into records."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from benchfw._core import machine
from benchfw._core.case import AS_SAVED
from benchfw._plan.grouping import Task
from benchfw._protocol import Examined
from benchfw._results import guards, statistics
from benchfw._results.agreement import in_agreement
from benchfw._results.figures import known
from benchfw._results.kinds import LOOP, kernel_kind, kinds_of
from benchfw._results.records import (
    Check,
    Comparison,
    Judged,
    Part,
    Record,
    Series,
    Status,
    Verdict,
)
from benchfw._run.ceilings import Ceilings
from benchfw._run.estimates import Comparisons, Estimates
from benchfw._run.host import host_environment
from benchfw._run.shares import Shares
from benchfw._run.timed_side import TimedSide
from benchfw._run.verifying import reason_with_advice

_TWO_SPEEDS = (
    "some processes keep taking page faults and others take none, by the luck of the heap's "
    "layout; the time lies between them, and your own loop may get either"
)
_OTHER_CALLS = (
    "its calls differ from one pass to the next, so its ops' shares are those of the process that "
    "captured them"
)


def planned_record(task: Task) -> Record:
    """With all that is known before the case runs."""
    return Record(
        task.case,
        Status.OK,
        environment=host_environment(),
        source=task.benchmark.digest,
        commit=task.tree.commit if task.tree and task.tree.commit else None,
        **task.facts,
    )


def with_check(record: Record, examined: Examined, task: Task) -> Record:
    checked = examined.checked
    return replace(
        record,
        check=checked.check,
        checked_against=checked.against,
        checked_config=checked.config,
        # With no reference, the code was only held against itself.
        error=checked.error if checked.against or checked.inexact else None,
        tolerance=examined.figures.tolerance,
        flags=(*task.flags, *examined.flags),
        notes=replace(examined, gaps={}).notes,
        environment={**record.environment, **examined.versions},
    )


def record_of(side: TimedSide, baseline: TimedSide, ceilings: Ceilings | None) -> Record:
    """Without `ceilings` it takes no further measurement, and has no limit."""
    task, examined = side.task, side.examined
    record = planned_record(task)
    versions = examined.versions if examined else {}
    record = replace(
        record, threads=side.job.threads, environment={**record.environment, **versions}
    )
    if failure := side.failure:
        check = Check.FAILED if failure.status is Status.MISMATCH else Check.UNCHECKED
        return replace(
            record, status=failure.status, reason=reason_with_advice(failure), check=check
        )
    assert examined is not None
    notes = [*examined.notes, *_thread_notes(task, side.job.threads, examined.threads)]
    loop = side.measurements[LOOP]
    if loop.fault_share >= guards.MANY_FAULTS and guards.has_two_speeds(loop.replicates):
        notes.append(_TWO_SPEEDS)
    if side.measurement(kernel_kind(task.case)) is None:
        why = side.why_no_kernel_time()
        notes += [f"no time for the kernel alone: {why}"] if why else []
    other_tree = side.task.tree != baseline.task.tree
    if other_tree and side.revision_digest == baseline.revision_digest and not task.flags:
        notes.append("the files that it uses from the repository are unchanged from the baseline's")
    if task.capture and task.capture.outline and not side.parts:
        notes.append(_OTHER_CALLS)
    record = with_check(record, examined, task)
    record = replace(
        record,
        threads=examined.threads,
        workload=examined.workload,
        flags=(*record.flags, *side.gpu_flags),
        notes=tuple(notes),
        parts=_parts(side),
        **known(examined.figures) | known(side.usages[-1].figures),
    )
    for kind, own in side.measurements.items():
        if side.measurement(kind) is own and own.replicates:
            series = Series(statistics.estimate_time(own.replicates), tuple(own.replicates))
            record = record.with_series(kind, series)
    if examined.tokens and record.us:
        record = replace(record, tokens_per_s=examined.tokens / record.us * 1e6)
    return _with_ceiling_and_flags(record, side, ceilings)


def _parts(side: TimedSide) -> dict[str, Part]:
    if not (side.task.capture and side.parts):
        return {}
    totals = [sum(part.seconds for part in process.values()) for process in side.parts]
    found = {}
    for op in side.task.capture.ops:
        times = [process[op.name] for process in side.parts]
        shares = tuple(each.seconds / total for each, total in zip(times, totals, strict=True))
        found[op.name] = Part(shares, fmean(each.faults for each in times), op.weight_bytes)
    return found


def _with_ceiling_and_flags(record: Record, side: TimedSide, ceilings: Ceilings | None) -> Record:
    overhead = None
    if ceilings and record.workload.sol is not None:
        record = replace(record, device_ceiling=ceilings.ceiling(side))
        if guards.above_ceiling(record):  # The ceiling's own run may have been disturbed.
            record = replace(record, device_ceiling=ceilings.ceiling(side, remeasure=True))
        # With the device's time, the case itself shows what launching costs.
        small = (record.us or 0) < guards.MOST_OVERHEAD_US and not record.device_us
        if small and (record.workload.sol or 0) >= guards.TRIVIAL_BYTES:
            overhead = ceilings.overhead(side.task)
    flags = (*record.flags, *guards.timing_flags(record, overhead))
    return replace(record, flags=flags, page_fault_share=guards.page_fault_share(record.replicates))


def records_of(estimates: Estimates, shares: Shares | None) -> list[Record]:
    return _records_of(estimates.sides, shares)


def _records_of(sides: Sequence[TimedSide], shares: Shares | None) -> list[Record]:
    records = [record_of(side, sides[0], shares.ceilings if shares else None) for side in sides]
    return shares.added_to(records, sides) if shares else records


def records_of_comparisons(comparisons: Comparisons, shares: Shares | None) -> list[Record]:
    """The group's records, with a pair (previous, saved) for each case that `--watch` compared."""
    own = records_of(comparisons.own, shares)
    found = compared(own, comparisons.axis, comparisons.own) if comparisons.axis else own
    for pair in comparisons.pairs:
        previous, side = pair.sides
        if side.failure:
            continue
        index = comparisons.own.sides.index(side)
        if previous.failure:
            note = f"its last right version no longer runs: {previous.failure.reason}"
            found[index] = replace(found[index], notes=(*found[index].notes, note))
            continue
        now = replace(own[index], case=replace(side.task.case, revision=AS_SAVED))
        both = compared([*_records_of([previous], shares), now], "revision", pair)
        # The case's own row stays if it is in a comparison, or if a model's ops refer to it.
        found = [*found, *both] if comparisons.axis or side.task.role else both
    return found


def with_ratios(records: Sequence[Record], axis: str, estimates: Estimates) -> list[Record]:
    """The records of `estimates.sides`, each with its place in their comparison."""
    return [
        replace(record, comparison=_comparison(side, axis, estimates, records[0]))
        for side, record in zip(estimates.sides, records, strict=True)
    ]


def compared(records: Sequence[Record], axis: str, estimates: Estimates) -> list[Record]:
    """`with_ratios`, for sides that have shared their rounds, so that times and ratios agree."""
    records = with_ratios(records, axis, estimates)
    for kind in estimates.kinds:
        records = in_agreement(records, kind)
    return records


def _comparison(side: TimedSide, axis: str, estimates: Estimates, baseline: Record) -> Comparison:
    comparison, base = Comparison(axis, baseline.case.key), estimates.sides[0]
    judged = {
        kind: Judged(ratio, statistics.verdict(ratio, estimates.rule.least_effect))
        for kind in kinds_of(side.task.case)
        if side is not base and (ratio := estimates.ratio(kind, side, base))
    }
    if (loop := judged.pop(LOOP, None)) is None:
        return comparison
    assert side.examined is not None and baseline.us is not None
    own, theirs, calls = side.examined.figures.first_call_us, baseline.first_call_us, None
    pays_off = side.task.engine.compiles and axis == "engine" and loop.verdict is Verdict.FASTER
    if pays_off and own and theirs:
        calls = statistics.break_even_calls(own - theirs, baseline.us, loop.ratio.value)
    return Comparison(axis, baseline.case.key, loop.ratio, loop.verdict, calls, judged)


def _thread_notes(task: Task, asked: int, in_effect: int) -> Iterator[str]:
    if in_effect != asked:
        who = task.engine.name if task.engine.runs_onnx else "its own code"
        yield f"{who} changed the thread count from {asked} to {in_effect}"
    if in_effect > (cores := min(asked, machine.cores())):
        yield f"{in_effect} threads share {cores} {'cores' if cores > 1 else 'core'}"
