"""Lets several workers do untimed work at the same time.

Such work is written as `Steps`: a generator that gets each reply by `yield from asked(...)`.
"""

from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from typing import TypeAlias, TypeVar

from benchfw._protocol import Method, P, Reply
from benchfw._run.side import Side

T = TypeVar("T")
#: Yields each side whose worker it then waits for.
Steps: TypeAlias = Generator[Side, None, T]


def asked(
    side: Side, method: Method[P, Reply], *arguments: P.args, **keywords: P.kwargs
) -> Steps[Reply]:
    """`side.ask`, with other work going on meanwhile."""
    wait = side.request(method, *arguments, **keywords)
    yield side
    return wait()


def together(jobs: Iterable[Steps[T]], at_once: int) -> list[T]:
    """Run up to `at_once` jobs at a time, and return their results in the jobs' order."""
    results: dict[int, T] = {}
    waiting: dict[Side, tuple[int, Steps[T]]] = {}

    def advance(index: int, job: Steps[T]) -> None:
        try:
            waiting[next(job)] = index, job
        except StopIteration as end:
            results[index] = end.value

    def finish_until(count: int) -> None:
        while len(waiting) > count:
            for side in _due(list(waiting)):
                advance(*waiting.pop(side))

    with ExitStack() as stack:
        for index, job in enumerate(jobs):
            advance(index, stack.enter_context(closing(job)))
            finish_until(at_once - 1)
        finish_until(0)
    return [results[index] for index in sorted(results)]


def alone(job: Steps[T]) -> T:
    return together([job], 1)[0]


def _due(sides: list[Side]) -> list[Side]:
    """The sides that have an answer or have timed out. A single side is simply waited for."""
    if len(sides) == 1:
        return sides
    ready = sides[0].launcher.with_answers([side.worker for side in sides if side.worker])
    return [side for side in sides if side.worker in ready or side.is_overdue]
