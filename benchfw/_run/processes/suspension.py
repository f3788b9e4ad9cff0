"""Ctrl-Z: what a run lets go of while it is stopped, and a clock that stands still meanwhile."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

#: What is entered before the process stops, and left when it goes on.
Hook = Callable[[], AbstractContextManager[object]]
#: A wait that overruns by this many seconds was stopped, and not merely scheduled late.
_OVERRUN = 1.0


class _State(threading.local):
    def __init__(self) -> None:
        self.lost = 0.0
        self.hooks: list[Hook] = []


_state = _State()


def running_time() -> float:
    """`time.monotonic`, less `time_stopped`."""
    return time.monotonic() - _state.lost


def time_stopped() -> float:
    return _state.lost


@contextmanager
def expecting(seconds: float) -> Iterator[None]:
    """For a wait of at most that long. No handler sees SIGSTOP, which shows as an overrun."""
    start = running_time()
    yield
    if (elapsed := running_time() - start) > seconds + _OVERRUN:
        _state.lost += elapsed


def _stop(number: int, frame: object) -> None:
    start, hooks = running_time(), _state.hooks
    _state.hooks = []  # Taking a lock back may be stopped in its turn.
    try:
        with ExitStack() as stack:
            for hook in reversed(hooks):
                stack.enter_context(hook())
            signal.signal(number, signal.SIG_DFL)
            stack.callback(signal.signal, number, _stop)
            signal.raise_signal(number)
    finally:
        _state.hooks = hooks
        _state.lost += running_time() - start


@contextmanager
def while_stopped(hook: Hook) -> Iterator[None]:
    """Within this, Ctrl-Z runs `hook`, unless the caller's program handles that signal itself."""
    number = getattr(signal, "SIGTSTP", None)
    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        if number and is_main and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _stop)
            stack.callback(signal.signal, number, signal.SIG_DFL)
        _state.hooks.append(hook)
        stack.callback(_state.hooks.remove, hook)
        yield
