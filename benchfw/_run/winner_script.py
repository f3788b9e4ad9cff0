"""`--script`: the winner of `--fastest` as a file, with its data beside it if it needs any."""

import os
import textwrap
from collections.abc import Sequence
from pathlib import Path

from benchfw._bug_report.script import without_credentials
from benchfw._core.errors import UsageError
from benchfw._core.files import check_output, write_output
from benchfw._plan.grouping import Group
from benchfw._plan.request import Options
from benchfw._protocol import Failure, Requests
from benchfw._reports import fastest
from benchfw._results.records import Run
from benchfw._run.bug_report import cells_of_notebook, why_no_script
from benchfw._run.host import Host


def _data_file(path: str) -> Path:
    file = Path(path).expanduser()
    return file.with_name(f"{file.stem}-data.pkl")


def _require_free(path: str | Path, options: Options) -> None:
    if os.path.lexists(Path(path).expanduser()) and not options.overwrite:
        raise UsageError(f"{path} exists; name another file for --script, or add --overwrite")


def prepare(path: str, groups: Sequence[Group], options: Options) -> None:
    """Check that the script can be written, so that a run fails before its race."""
    others = filter(None, [options.save, options.bug_report, *options.load])
    check_output(path, others, "write the script to")
    _require_free(path, options)
    _require_free(_data_file(path), options)
    if len(groups) > 1:
        raise UsageError(
            f"--script writes one winner, and this run has {len(groups)} sizes or settings, each "
            "with its own; give one value on each axis that is not raced"
        )
    case = groups[0].tasks[0].case
    why = "scripts time the forward pass alone" if case.mode != "fwd" else why_no_script(case)
    if not why and case.revision:
        why = "scripts run the working tree's code"
    if why:
        raise UsageError(f"--script cannot write this case: {why}")


def write(path: str, groups: Sequence[Group], run: Run, host: Host, options: Options) -> None:
    (outcome,) = fastest.outcomes(run.records)
    if outcome.best is None:
        raise UsageError(f"nothing has won, so {path} was not written")
    record, beside = outcome.best, _data_file(path)
    task = next(task for task in groups[0].tasks if task.case.key == record.case.key)
    about = [f"{outcome.subject}: {outcome.about(record)}."]
    if task.case.env or task.case.allocator != "system":
        about.append("That was with the variables and the allocator of its row, so set those too.")
    about.append("This prints its signal over error, and then its microseconds per call.")
    try:
        if "mutates-inputs" in record.flags:
            raise Failure(record.status, "scripts do not restore the inputs that a call changes")
        with host.worker_for(task) as side:
            side.open()
            text = "\n\n".join(textwrap.fill(each, 96) for each in about)
            script = side.ask(Requests.script, cells_of_notebook(), text, beside.name)
    except Failure as failure:
        raise UsageError(f"cannot write the script: {failure.reason}") from None
    _require_free(path, options)
    if script.data is not None:
        _require_free(beside, options)
        write_output(str(beside), script.data)
    write_output(path, without_credentials(script.text, [record]).encode())
    host.notify(f"wrote {path}" + (f"; it reads {beside}" if script.data is not None else ""))
