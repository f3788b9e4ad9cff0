"""What the two times of a case are called: that of a loop of calls, and the kernel's alone."""

from collections.abc import Iterable

from benchfw._results.records import Record

#: By whether the device is a GPU.
_INCLUDED = {False: "page faults", True: "launching"}
_ALONE = {
    False: "with memory reused so that no call takes page faults",
    True: "between events on the GPU",
}


def _kinds(records: Iterable[Record]) -> list[bool]:
    return sorted({record.case.device != "cpu" for record in records})


def in_a_loop(records: Iterable[Record]) -> str:
    return f"In a loop, {' and '.join(_INCLUDED[kind] for kind in _kinds(records))} included:"


def kernel_alone(records: Iterable[Record]) -> str:
    return f"The kernel alone, {' or '.join(_ALONE[kind] for kind in _kinds(records))}:"
