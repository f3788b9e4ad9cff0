"""The kinds of time that a case can have, and which of them decides."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from benchfw._core.case import Case
from benchfw._core.machine import can_reuse_memory


@dataclass(frozen=True)
class TimeKind:
    """One way of timing a case. Its keys, columns and comparisons follow from this declaration."""

    #: What its keys and columns start with. Kinds with one prefix are compared with each other.
    prefix: str
    name: str
    #: Completes "it was timed ...".
    how: str
    #: What a loop's time has in it and this one lacks.
    leaves_out: str = ""


LOOP = TimeKind("", "time", "in a loop")
REUSED = TimeKind(
    "kernel_", "kernel time", "with memory reused so that no call takes page faults", "page faults"
)
DEVICE = TimeKind("kernel_", "kernel time", "between events on the GPU", "launching")
PREFIXES = tuple(dict.fromkeys(kind.prefix for kind in (LOOP, REUSED, DEVICE)))


def kernel_kind(case: Case) -> TimeKind:
    return REUSED if case.device == "cpu" else DEVICE


def kinds_of(case: Case) -> tuple[TimeKind, ...]:
    """In the order in which they are shown."""
    return LOOP, kernel_kind(case)


def counterpart(kind: TimeKind, case: Case) -> TimeKind:
    """The case's own kind of time that `kind` is compared with, on whichever device it is."""
    return next(own for own in kinds_of(case) if own.prefix == kind.prefix)


def deciding_kind(case: Case, is_usable: Callable[[TimeKind], object]) -> TimeKind:
    """The kind to go by where one must be chosen: the kernel's if it is usable, else the loop's.

    Page faults and launching vary by luck, so the time without them tells code apart sooner.
    """
    return next((kind for kind in reversed(kinds_of(case)) if is_usable(kind)), LOOP)


def without_page_faults(case: Case) -> Case:
    """The case whose time in a loop is this one's `REUSED` time, if there is such a case."""
    if kernel_kind(case) is REUSED and can_reuse_memory():
        return replace(case, allocator="reuse")
    return case
