"""What the command needs before anything else is imported. `__main__` comes too late for it."""

import os
import sys


def _is_module_run() -> bool:
    # While `python -m` looks for its module, argv[0] is "-m".
    return sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] in ("benchfw", "-mbenchfw")


def _leave_working_directory_out() -> None:
    """`python -m` searches it first, where a random.py would break benchfw."""
    try:
        if not sys.flags.safe_path and sys.path[0] == os.getcwd():
            del sys.path[0]
    except FileNotFoundError:  # The directory has been deleted, so Python did not add it.
        pass


def leave(*_: object) -> None:
    """Ctrl-C before and after `main`, when there is nothing to lose."""
    try:
        os.write(2, b"benchfw: interrupted\n")
    finally:
        os._exit(130)


def _leave_on_interrupt() -> None:
    import signal

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, leave)


if _is_module_run():
    _leave_working_directory_out()
if _is_module_run() or os.path.basename("".join(sys.argv[:1])) in ("benchfw", "benchfw.exe"):
    _leave_on_interrupt()
