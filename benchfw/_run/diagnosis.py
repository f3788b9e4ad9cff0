"""`--print-ir`, `--print-kernel` and `--profile`, each in a worker of its own after the timing."""

import hashlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from benchfw._core.case import Case
from benchfw._core.console import emit, notice
from benchfw._core.files import check_output, make_folder, write_output
from benchfw._plan.grouping import Group
from benchfw._plan.request import Options, Settings
from benchfw._protocol import Diagnosis, Failure, Requests
from benchfw._results.records import Record, Run, Status
from benchfw._run.host import Host

_TOP_OPS = 8
_MOST_CALLS, _PROFILE_US = 20, 200e3


def prepare(options: Options) -> None:
    """Fail before the run, not after it."""
    if options.profile:
        check_output(str(make_folder(options.profile, "profiles") / "trace.json"))


def trace_name(case: Case) -> str:
    """A file name that is the case's alone, whatever its names hold."""
    readable = re.sub(r"[^A-Za-z0-9-]+", "_", f"{case.engine}_{case.name}").strip("_-")[:100]
    return f"{readable}_{hashlib.sha256(case.key.encode()).hexdigest()[:8]}.json"


def _sections(record: Record, found: Diagnosis, options: Options) -> list[str]:
    case, sections = record.case, []
    for wanted, what, content in [
        (options.print_ir, "graph", found.graph),
        (options.print_kernel, "generated code", found.kernel),
    ]:
        if wanted and content:
            sections.append(f"{what} of {case.desc}\n\n{content.rstrip()}")
        elif wanted:
            notice(f"{case.desc}: the {case.engine} engine has no {what} to show")
    if found.trace is not None:
        path = Path(options.profile or "").expanduser() / trace_name(case)
        write_output(str(path), found.trace)
        total = sum(op.us for op in found.ops or ()) or 1.0
        rows = [
            (op.name[:38], op.shapes, f"{op.calls:g}", f"{op.us:,.1f}", f"{op.us / total:.0%}")
            for op in (found.ops or ())[:_TOP_OPS]
        ]
        table = tabulate(
            rows, ("op", "input shapes", "calls", "µs in all", "share"), disable_numparse=True,
            colalign=("left", "left", "right", "right", "right") if rows else None,
            maxcolwidths=[None, 30] if rows else None,
        )  # fmt: skip
        sections.append(f"profile of {case.desc}, in {path}\n\n{table}")
    elif options.profile and record.status is Status.OK:
        notice(f"{case.desc}: the {case.engine} engine has no profiler")
    return sections


def show(groups: Sequence[Group], run: Run, settings: Settings, options: Options) -> None:
    if not (options.print_ir or options.print_kernel or options.profile):
        return
    tasks = {task.case.key: task for group in groups for task in group.tasks}
    with Host(settings, notice) as host:
        for record in run.records:
            # The graph of a wrong result is the one most worth seeing.
            if record.status not in (Status.OK, Status.MISMATCH):
                continue
            calls = 0
            if options.profile and record.us:
                calls = max(1, min(_MOST_CALLS, int(_PROFILE_US / record.us)))
            try:
                with host.worker_for(tasks[record.case.key]) as side:
                    side.ask(Requests.open, side.job)
                    found = side.ask(
                        Requests.diagnose, options.print_ir, options.print_kernel, calls
                    )
            except Failure as failure:
                notice(f"cannot diagnose {record.case.desc}: {failure.reason}")
                continue
            for section in _sections(record, found, options):
                if options.output in (None, "table", "stdout"):
                    emit(f"\n{section}")
                else:  # Programs read these.
                    print(f"\n{section}", file=sys.stderr)
