"""What the measuring verbs share: they drive a run, and turn its outcome into an exit status."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from benchfw._cli.exit_status import Exit
from benchfw._core.console import notice
from benchfw._plan.flags import Flags
from benchfw._results import gate
from benchfw._results.records import Record, Status
from benchfw._run.driver import Driver
from benchfw._run.processes.launcher import stop_signals_interrupt

D = TypeVar("D", bound=Driver)


def execute(
    flags: Flags,
    make: Callable[[Flags], D],
    drive: Callable[[D], Exit] | None = None,
    named: Iterable[object] = (),
) -> Exit:
    """Once, or under `--watch` after each save. The arguments are those of `Watch`."""
    if not flags.get("watch"):
        return (drive or driven)(make(flags))
    from benchfw._run.watch.loop import Watch

    with stop_signals_interrupt():
        return Watch(flags, make, drive or driven, named).until_interrupted()


def driven(driver: Driver) -> Exit:
    with stop_signals_interrupt():
        regressions = driver.drive()
    for regression in regressions:
        notice(regression)
    if regressions:
        return Exit.REGRESSION
    if driver.options.dry_run:
        return Exit.OK
    records = driver.run.records
    status = outcome(records)
    if status is Exit.OK and driver.options.fail_above is not None and not gate.has_ratio(records):
        notice(gate.NOTHING_COMPARED)
        return Exit.FAILED
    return status


def outcome(records: Sequence[Record]) -> Exit:
    if gate.failed(records):
        return Exit.FAILED
    if not any(record.status is Status.OK for record in records):
        notice("no case ran")
        return Exit.FAILED
    return Exit.OK
