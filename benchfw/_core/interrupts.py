"""Ctrl-C ends a command once: pressing it again does not cut the clean-up and the table short."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from benchfw import _startup
from benchfw._core.errors import UsageError

#: After this long another Ctrl-C counts, so that a clean-up which hangs can be left.
_GRACE_SECONDS = 10.0
_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Interrupts:
    """A signal handler that raises `KeyboardInterrupt` for the first signal alone."""

    def __init__(self) -> None:
        self.since: float | None = None
        self._holding = False

    def __call__(self, *_: object) -> None:
        now = time.monotonic()
        if self.since is None:
            self.since = now
            if not self._holding:
                raise KeyboardInterrupt
        elif now > self.since + _GRACE_SECONDS:
            raise KeyboardInterrupt

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holding, before = True, self.since
        try:
            yield
        finally:
            self._holding = False
        if self.since != before:
            raise KeyboardInterrupt


@contextmanager
def interrupted_once() -> Iterator[Interrupts]:
    """Takes over the signals that interrupt. One that is ignored or has a handler is left alone."""
    if threading.current_thread() is not threading.main_thread():
        yield Interrupts()
        return
    handlers = map(signal.getsignal, _SIGNALS)
    interrupts = next((h for h in handlers if isinstance(h, Interrupts)), Interrupts())
    with ExitStack() as stack:
        for number in _SIGNALS:
            if (old := signal.getsignal(number)) in (signal.default_int_handler, _startup.leave):
                stack.callback(_restore, number, old, interrupts)
                signal.signal(number, interrupts)
        stack.enter_context(_never_swallowed(interrupts))
        yield interrupts


def _restore(number: int, old: Any, interrupts: Interrupts) -> None:
    # The command is on its way out after an interrupt, and has no use for another.
    if old is not _startup.leave or interrupts.since is None:
        signal.signal(number, old)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For printing what has finished: an interrupt waits until the block has ended."""
    with interrupted_once() as interrupts, interrupts.held():
        yield


@contextmanager
def _never_swallowed(interrupts: Interrupts) -> Iterator[None]:
    """Python drops an exception in a finaliser, and an extension's import turns it into another."""
    usual = sys.unraisablehook

    def repeat(unraisable: Any) -> None:
        if unraisable.exc_type is not KeyboardInterrupt or interrupts.since is None:
            return usual(unraisable)
        interrupts.since = None
        threading.Timer(0.01, _thread.interrupt_main).start()

    sys.unraisablehook = repeat
    try:
        yield
    except Exception as error:
        if interrupts.since is None or isinstance(error, UsageError):
            raise
        raise KeyboardInterrupt from error
    finally:
        sys.unraisablehook = usual
