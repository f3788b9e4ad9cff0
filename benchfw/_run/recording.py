"""Turns what was measured into records."""

from collections.abc import Iterator
from dataclasses import replace

from benchfw._core import machine
from benchfw._results import guards, statistics
from benchfw._results.figures import known
from benchfw._results.kinds import kernel_kind
from benchfw._results.records import Check, Comparison, Judged, Record, Status, Verdict
from benchfw._results.records import Series as Measured
from benchfw._run.ceilings import Ceilings
from benchfw._run.host import host_environment
from benchfw._run.questions import Questions, Series, kernel, plain
from benchfw._run.side import Side
from benchfw._run.verifying import with_way_on

_TWO_SPEEDS = (
    "some processes keep taking page faults and others take none, by the luck of the heap's "
    "layout; the time lies between them, and your own loop may get either"
)


def record_of(side: Side, questions: Questions, ceilings: Ceilings) -> Record:
    task, examined = side.task, side.examined
    record = Record(
        task.case,
        Status.OK,
        threads=side.job.threads,
        environment=host_environment() | dict(examined.versions if examined else {}),
        source=task.benchmark.digest,
        commit=task.tree.commit if task.tree else None,
        **task.facts,
    )
    if failure := side.failure:
        check = Check.FAILED if failure.status is Status.MISMATCH else Check.UNCHECKED
        return replace(record, status=failure.status, reason=with_way_on(failure), check=check)
    assert examined is not None
    notes = [*examined.notes, *_thread_notes(side.job.threads, examined.threads)]
    if side.fault_share >= guards.MANY_FAULTS and guards.has_two_speeds(side.replicates):
        notes.append(_TWO_SPEEDS)
    if kernel(side) is None:
        notes.append(f"no time for the kernel alone: {_why_no_kernel(side)}")
    baseline = questions.sides[0]
    other_tree = side.task.tree != baseline.task.tree
    if other_tree and side.revision_digest == baseline.revision_digest:
        notes.append("the files that it uses from the repository are unchanged from the baseline's")
    alone = _shown_kernel(side)
    own = Measured(questions.time(alone), tuple(alone.replicates)) if alone else None
    record = replace(
        record,
        check=examined.checked.check,
        checked_against=examined.checked.against,
        checked_config=examined.checked.config,
        replicates=tuple(side.replicates),
        time=questions.time(side),
        others={kernel_kind(task.case): own} if own else {},
        device_us=own.time.value if own and side.on_device else None,
        threads=examined.threads,
        workload=examined.workload,
        flags=(*examined.flags, *(side.on_device.flags() if side.on_device else ())),
        notes=tuple(notes),
        error=examined.checked.error,
        **known(examined.figures) | known(side.usages[-1].figures),
    )
    return _with_ceiling_and_flags(record, side, ceilings)


def _with_ceiling_and_flags(record: Record, side: Side, ceilings: Ceilings) -> Record:
    overhead = None
    if record.workload.sol is not None:
        record = replace(record, device_ceiling=ceilings.ceiling(side))
        if guards.above_ceiling(record):  # A disturbed ceiling must not accuse anyone.
            record = replace(record, device_ceiling=ceilings.ceiling(side, doubt=True))
        # With the device's time, the case itself shows what launching costs.
        small = (record.us or 0) < guards.MOST_OVERHEAD_US and not record.device_us
        if small and (record.workload.sol or 0) >= guards.TRIVIAL_BYTES:
            overhead = ceilings.overhead(side.task)
    flags = (*record.flags, *guards.timing_flags(record, overhead))
    return replace(record, flags=flags, page_fault_share=guards.page_fault_share(record.replicates))


def comparison_of(side: Side, axis: str, questions: Questions, baseline: Record) -> Comparison:
    comparison, base = Comparison(axis, baseline.case.key), questions.sides[0]
    if side is base or (ratio := questions.ratio(plain, side, base)) is None:
        return comparison
    assert side.examined is not None and baseline.us is not None
    verdict, calls = statistics.verdict(ratio, questions.rule.least_effect), None
    own, theirs = side.examined.figures.first_call_us, baseline.first_call_us
    pays_off = side.task.engine.compiles and axis == "engine" and verdict is Verdict.FASTER
    if pays_off and own and theirs:
        calls = statistics.break_even_calls(own - theirs, baseline.us, ratio.value)
    comparison = replace(comparison, ratio=ratio, verdict=verdict, break_even_calls=calls)
    if ratio := questions.ratio(kernel, side, base):
        verdict = statistics.verdict(ratio, questions.rule.least_effect)
        comparison = replace(
            comparison, others={kernel_kind(side.task.case): Judged(ratio, verdict)}
        )
    return comparison


def _thread_notes(asked: int, in_effect: int) -> Iterator[str]:
    if in_effect != asked:
        yield f"its own code changed the thread count from {asked} to {in_effect}"
    if in_effect > (cores := min(asked, machine.cores())):
        yield f"{in_effect} threads share {cores} core{'s' * (cores > 1)}"


def _shown_kernel(side: Side) -> Series | None:
    """With next to no faults the plain time is the kernel's, unless the twin knows it better."""
    if side.on_device:
        return kernel(side)
    twin = side.twin
    if twin is None or kernel(side) is not twin:
        return None
    better = len(twin.replicates) > len(side.replicates)
    return twin if better or side.fault_share >= guards.FEW_FAULTS else None


def _why_no_kernel(side: Side) -> str:
    if side.on_device:
        return (
            "device events did not span its work, so the rates are by the host's clock; they need "
            "Linux, and for JAX, TensorFlow or a side stream NVIDIA's driver 555 or later"
        )
    if side.twin and side.twin.failure:
        return side.twin.failure.reason
    return "it takes page faults even when malloc reuses memory, so it gets its memory elsewhere"
