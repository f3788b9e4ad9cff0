"""What the two times of a case are called: that of a loop of calls, and the kernel's alone."""

from collections.abc import Iterable

from benchfw._results.kinds import TimeKind, kernel_kind
from benchfw._results.records import Record


def _kernel_kinds(records: Iterable[Record]) -> list[TimeKind]:
    on_cpu_first = sorted(records, key=lambda record: record.case.device)
    return list(dict.fromkeys(kernel_kind(record.case) for record in on_cpu_first))


def in_a_loop(records: Iterable[Record]) -> str:
    included = " and ".join(kind.leaves_out for kind in _kernel_kinds(records))
    return f"In a loop, {included} included:"


def kernel_alone(records: Iterable[Record]) -> str:
    return f"The kernel alone, {' or '.join(kind.how for kind in _kernel_kinds(records))}:"
