"""What the measuring verbs share: they drive a run, and turn its outcome into an exit status."""

from benchfw._cli.exit_status import Exit
from benchfw._core.console import notice
from benchfw._results.records import Status
from benchfw._run.driver import Driver
from benchfw._run.processes.launcher import stop_signals_interrupt


def execute(driver: Driver) -> Exit:
    with stop_signals_interrupt():
        regressions = driver.drive()
    for regression in regressions:
        notice(regression)
    if regressions:
        return Exit.REGRESSION
    if any(record.status.failed for record in driver.run.records):
        return Exit.FAILED
    if not (driver.options.dry_run or any(r.status is Status.OK for r in driver.run.records)):
        notice("no case ran")
        return Exit.FAILED
    return Exit.OK
