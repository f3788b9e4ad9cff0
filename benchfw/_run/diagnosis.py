"""`--print-ir`, `--print-kernel` and `--profile`, in a worker of their own after the timing."""

import hashlib
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tabulate import tabulate

from benchfw._core import credentials
from benchfw._core.case import Case
from benchfw._core.console import emit, notice
from benchfw._core.files import check_output, make_folder, write_output
from benchfw._plan.grouping import Task
from benchfw._plan.request import Options
from benchfw._protocol import Diagnosis, Failure, Requests
from benchfw._results.kinds import without_page_faults
from benchfw._results.records import Record, Run, Status
from benchfw._run.host import Host

_TOP_OPS = 8
_MOST_CALLS, _PROFILE_US = 20, 200e3


@dataclass(frozen=True)
class Diagnosed:
    """Finished records, and by their keys what was found out about them."""

    records: Sequence[Record]
    diagnoses: Mapping[str, Diagnosis] = field(default_factory=dict)


def prepare(options: Options) -> None:
    """Check that profiles can be written, so that a bad folder fails before the run."""
    if options.profile:
        check_output(str(make_folder(options.profile, "profiles") / "trace.json"))


def diagnose(host: Host, tasks: Sequence[Task], records: Sequence[Record]) -> Diagnosed:
    """Each record gets its slowest ops. `host` is the machine that has timed them."""
    settings, finished, diagnoses = host.settings, [], {}
    if not (settings.graph or settings.kernel or settings.profile):
        return Diagnosed(records)
    for task, record in zip(tasks, records, strict=True):
        # The graph of a wrong result is the one most worth seeing.
        if record.status in (Status.OK, Status.MISMATCH) and (found := _ask(host, task, record)):
            diagnoses[record.case.key] = found
            record = replace(record, profile=(found.ops or record.profile)[:_TOP_OPS])
        finished.append(record)
    return Diagnosed(finished, diagnoses)


def _ask(host: Host, task: Task, record: Record) -> Diagnosis | None:
    settings, calls = host.settings, 0
    if settings.profile and record.us:
        calls = max(1, min(_MOST_CALLS, int(_PROFILE_US / record.us)))
        # A profiler's own allocations bring page faults, which it would charge to the ops.
        if task.case.allocator == "system":
            task = replace(task, case=without_page_faults(task.case))
    try:
        with host.worker_for(task) as side:
            side.ask(Requests.open, side.job)
            return side.ask(Requests.diagnose, settings.graph, settings.kernel, calls)
    except Failure as failure:
        host.notify(f"cannot diagnose {record.case.desc}: {failure.reason}")
        return None


def trace_path(case: Case, options: Options) -> Path:
    """A file that is the case's alone, whatever its names hold."""
    readable = re.sub(r"[^A-Za-z0-9-]+", "_", f"{case.engine}_{case.name}").strip("_-")[:100]
    name = f"{readable}_{hashlib.sha256(case.key.encode()).hexdigest()[:8]}.json"
    return Path(options.profile or "").expanduser() / name


def write_traces(found: Diagnosed, options: Options) -> dict[str, Diagnosis]:
    """Returns the diagnoses without their traces, which a long run has no memory for."""
    for record in found.records:
        if (own := found.diagnoses.get(record.case.key)) and own.trace is not None:
            write_output(str(trace_path(record.case, options)), own.trace)
    return {key: replace(own, trace=None) for key, own in found.diagnoses.items()}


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
    if found.ops is not None:
        total = sum(op.us for op in found.ops) or 1.0
        rows = [
            (op.name[:38], op.shapes, f"{op.calls:g}", f"{op.us:,.1f}", f"{op.us / total:.0%}")
            for op in found.ops[:_TOP_OPS]
        ]
        table = tabulate(
            rows, ("op", "input shapes", "calls", "µs in all", "share"), disable_numparse=True,
            colalign=("left", "left", "right", "right", "right") if rows else None,
            maxcolwidths=[None, 30] if rows else None,
        )  # fmt: skip
        sections.append(f"profile of {case.desc}, in {trace_path(case, options)}\n\n{table}")
    elif options.profile and record.status is Status.OK:
        notice(f"{case.desc}: the {case.engine} engine has no profiler")
    return sections


def show(run: Run, diagnoses: Mapping[str, Diagnosis], options: Options) -> None:
    for record in run.records:
        found = diagnoses.get(record.case.key)
        for section in map(credentials.hidden, _sections(record, found, options) if found else ()):
            if options.output in (None, "table", "stdout"):
                emit(f"\n{section}")
            else:  # Other formats are read by programs, so stdout must hold nothing else.
                print(f"\n{section}", file=sys.stderr)
