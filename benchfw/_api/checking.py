"""`benchfw.check`."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from benchfw._api.results import Results
from benchfw._api.running import Target, files_of, results_of, run
from benchfw._api.targets import driver_for
from benchfw._core.errors import UsageError, unknown
from benchfw._run.checking import CheckDriver

_FOR_TIMING = ("best", "budget", "least_effect", "fail_above", "bug_report", "profile", "why")
_FOR_FASTEST = ("fastest", "min_snr", "script")


def check(
    *targets: Target | Mapping[str, Target], inputs: Mapping[str, Any] | None = None, **flags: Any
) -> Results:
    """Check benchmarks on ordinary and on hard inputs, and time nothing.

    The arguments are as in `benchfw.run`. A case that is wrong is a row, not an exception; its
    `failing_config` is the smallest config at which it was found to be.
    """
    known = inspect.signature(run).parameters
    for name in flags:
        if name not in known or name == "targets":
            raise unknown("argument", name, known)
        if name in (*_FOR_TIMING, *_FOR_FASTEST):
            raise UsageError(f"check times nothing, so it takes no {name}")
    return results_of(
        flags, partial(driver_for, targets, inputs, kind=CheckDriver), files_of(inputs)
    )
