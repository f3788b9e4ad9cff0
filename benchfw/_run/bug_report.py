"""Markdown for a tracker: the table, the versions and CPU, and a script that needs no benchfw."""

import linecache
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchfw._bug_report import script
from benchfw._bug_report.privacy import anonymous
from benchfw._core import credentials
from benchfw._core.case import Case
from benchfw._core.errors import UsageError
from benchfw._plan.grouping import Group, Task
from benchfw._protocol import Failure, Requests
from benchfw._reports import axes, comparisons
from benchfw._reports.escape import markdown
from benchfw._reports.text import formats
from benchfw._results.records import Record, Run, Status
from benchfw._run.host import Host
from benchfw._run.processes.interpreters import interpreter_of

#: A maintainer will not wait for more.
_MOST_CASES = 12


def _effect(records: Sequence[Record]) -> float:
    ratios = filter(None, map(comparisons.ratio_of, records))
    return max((abs(math.log(ratio.value)) for ratio in ratios), default=0.0)


def _chosen(run: Run) -> list[Record]:
    """Whole comparisons, those with the largest effect first, in the table's order."""
    timed = [
        [r for r in group if r.status is Status.OK] for group in comparisons.groups(run.records)
    ]
    kept: list[Record] = []
    for group in sorted(timed, key=_effect, reverse=True):
        if not kept or len(kept) + len(group) <= _MOST_CASES:
            kept += group
    keys = {record.case.key for record in kept}
    return [record for record in run.records if record.case.key in keys]


def why_no_script(case: Case) -> str | None:
    if case.device != "cpu":
        return "scripts are written for the CPU only"
    return "scripts do not flush the caches" if case.cache != "warm" else None


def cells_of_notebook() -> dict[str, list[str]]:
    """The source lines of notebook cells, by name. They are in no file that a worker could read."""
    return {n: e[2] for n, e in list(linecache.cache.items()) if len(e) == 4 and e[1] is None}


def _entry(host: Host, task: Task, record: Record, label: str) -> script.Entry:
    case = record.case
    if task.engine.source:
        raise Failure(Status.SKIPPED, f"the {case.engine} engine is not one of benchfw's own")
    if why := why_no_script(case):
        raise Failure(Status.SKIPPED, why)
    if "mutates-inputs" in record.flags:
        raise Failure(Status.SKIPPED, "scripts do not restore the inputs that a call changes")
    with host.worker_for(task) as side:
        side.ask(Requests.open, side.job)
        code = side.ask(Requests.reproduce, cells_of_notebook())
    return script.Entry(record, label, task.engine.framework, dict(interpreter_of(task).env), code)


def _without_names(record: Record) -> Record:
    """Anonymise a record. That must precede the table, which may escape, shorten or wrap a name."""

    def cleaned(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(cleaned, value))
        return anonymous(value) if isinstance(value, str) else value

    case = record.case
    own = {name: getattr(case, name) for name in ("benchmark", "family", "config", "env", "python")}
    return replace(
        record,
        case=replace(case, **{name: cleaned(value) for name, value in own.items()}),  # type: ignore[arg-type]
        reason=anonymous(record.reason) if record.reason else None,
        notes=tuple(map(anonymous, record.notes)),
        checked_against=anonymous(record.checked_against) if record.checked_against else None,
        code=tuple(map(anonymous, record.code)),
    )


def _table(run: Run) -> str:
    records = [_without_names(record) for record in run.rows]
    keys = {old.case.key: new.case.key for old, new in zip(run.rows, records, strict=True)}
    for index, record in enumerate(records):
        if place := record.comparison:
            baseline = keys.get(place.baseline, place.baseline)
            records[index] = replace(record, comparison=replace(place, baseline=baseline))
    info = replace(run.info, label=None, commit=None)
    return anonymous(formats.render(Run.of_rows(info, records), "markdown"))


def write(path: str, groups: Sequence[Group], run: Run, host: Host) -> None:
    file, notify = Path(path).expanduser(), host.notify
    tasks = {task.case.key: task for group in groups for task in group.tasks}
    chosen = _chosen(run)
    _, varying = axes.shared_and_varying(chosen)
    entries, left_out = [], []
    for record in chosen:
        own = axes.axes_of(record.case)
        label = axes.describe({n: own[n] for n in varying if n in own}) or record.case.benchmark
        try:
            entries.append(_entry(host, tasks[record.case.key], record, label))
        except Failure as failure:
            left_out.append(credentials.hidden(f"The script leaves out {label}: {failure.reason}."))
    arrays = {key: stored for entry in entries for key, stored in entry.code.arrays.items()}
    beside = file.with_name(anonymous(f"{file.stem}-inputs.npz"))
    parts = [_table(run), *(markdown(anonymous(sentence)) for sentence in left_out)]
    if entries:
        timed = sum(record.status is Status.OK for record in run.records)
        which = "these cases" if len(entries) == timed else f"{len(entries)} of these {timed} cases"
        needs = f" It reads `{beside.name}` from its own folder." if arrays else ""
        if names := sorted({n for e in entries for n in credentials.held(e.record.case.env)}):
            needs += f" It takes {', '.join(f'`{name}`' for name in names)} from your environment."
        code = script.script(entries, beside.name)
        fence = "`" * max([2, *map(len, re.findall("`+", code))]) + "`"
        parts += [f"This script times {which} without benchfw.{needs}"]
        parts += [f"{fence}python\n{code}\n{fence}"]
    try:
        file.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
        if arrays:
            import numpy as np

            np.savez_compressed(beside, **{key: stored.array() for key, stored in arrays.items()})
    except OSError as error:
        raise UsageError(f"cannot write the bug report to {path}: {error.strerror}") from None
    for sentence in left_out:
        notify(sentence)
    attach = f"; its script needs the inputs in {beside}" if arrays else ""
    notify(f"wrote the bug report to {file}{attach}")
