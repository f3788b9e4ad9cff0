"""What the command's exit status says."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    REGRESSION = 3
    INTERRUPTED = 130
