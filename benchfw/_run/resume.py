"""Which groups a saved run still lacks, provided that new figures may stand beside its own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchfw._core.case import WORKING_TREE
from benchfw._core.errors import UsageError
from benchfw._core.space import was_for_lack_of_space
from benchfw._core.version import VERSION
from benchfw._plan.grouping import Group, Task, Way
from benchfw._protocol import Failure
from benchfw._results.model import OTHER_CODE
from benchfw._results.records import Record, Run, RunInfo, Status
from benchfw._results.sources import own_part, same_source
from benchfw._results.store import read_run
from benchfw._run.host import Host, host_environment

#: A reboot may change these without changing the machine.
_INCIDENTAL = ("memory",)


def _refuse(path: Path, why: str) -> UsageError:
    return UsageError(f"cannot resume {path}: {why}; save to another file, or use --overwrite")


def _require_environment(path: Path, record: Record, now: dict[str, str]) -> None:
    for key, value in now.items():
        saved = record.environment.get(key, value)
        if saved != value and key == "host":
            raise _refuse(path, "it was measured on another machine")
        if saved != value and key == "inherited":
            raise _refuse(path, f"its inherited variables were {saved}, and now they are {value}")
        if saved != value and key not in _INCIDENTAL:
            raise _refuse(path, f"it was measured with {key} {saved}, and this is {value}")


def _is_other_code(record: Record) -> bool:
    return bool(record.calls) and record.case.benchmark.startswith(OTHER_CODE)


def _require_same_setting(path: Path, done: Sequence[tuple[Task, Record]], host: Host) -> None:
    asked, here = set(), host_environment()
    for task, record in done:
        _require_environment(path, record, here)
        libraries = [name for name in record.environment if name not in here]
        setting = (task.engine.framework, task.case.python, task.case.device, *libraries)
        if record.status is Status.OK and setting not in asked:
            asked.add(setting)
            try:
                _require_environment(path, record, host.environment(task, libraries))
            except Failure as failure:
                raise _refuse(path, f"{task.case.engine} fails now: {failure.reason}") from None


def remaining(
    path: Path,
    info: RunInfo,
    groups: Sequence[Group],
    host: Host,
    local: bool,
) -> tuple[Run, list[Group]]:
    """What to keep, with the header to write, and the groups to run."""
    saved, settings = read_run(path), host.settings
    if not saved.info.started:
        raise _refuse(path, "it is the output of --output=json, not of --save")
    for name, then, now in [
        ("seed", saved.info.seed, info.seed),
        ("least effect", saved.info.least_effect, info.least_effect),
    ]:
        if then != now:
            raise _refuse(path, f"its {name} was {then}, and this run's is {now}")
    if saved.info.build not in (None, info.build):
        raise _refuse(path, "its --build was not this run's")
    if saved.info.load_per_revision != info.load_per_revision:
        raise _refuse(path, "only one of the two runs has --load-per-revision")
    if saved.info.different_values and not info.different_values:
        raise _refuse(path, "it has --different-values, so its rivals were never compared")
    is_timed = all(group.way is not Way.CHECKED for group in groups)
    if any(record.source and record.timed != is_timed for record in saved.records):
        raise _refuse(path, "only one of the two runs is `benchfw check`")
    records = {record.case.key: record for record in saved.records}
    tasks = {task.case.key: task for group in groups for task in group.tasks}
    # A file that could not be loaded has a row with no source; it is tried again.
    records = {key: record for key, record in records.items() if record.source}
    # An older run has a row for each kind of module that happened to spend time outside its ops.
    records = {k: r for k, r in records.items() if k in tasks or not _is_other_code(r)}
    if strays := [record for key, record in records.items() if key not in tasks]:
        raise _refuse(path, f"it holds {strays[0].case.desc}, which this command does not run")
    done = [(tasks[key], record) for key, record in records.items()]
    for task, record in done:
        if None not in (record.min_snr, task.min_snr) and record.min_snr != task.min_snr:
            raise _refuse(path, f"its --min-snr was {record.min_snr:g}")
        if not same_source(record.source or "", task.benchmark.digest):
            what = f"the source of {task.case.benchmark}"
            if same_source(own_part(record.source or ""), task.benchmark.digest):
                what = f"a module that {task.case.benchmark} imports"
            raise _refuse(path, f"{what} has changed since")
        if task.case.revision == WORKING_TREE:
            raise _refuse(path, "the working tree may have changed since")
        if task.tree and record.commit != task.tree.commit:
            raise _refuse(path, f"{task.case.revision} was another commit then")
    if local:
        _require_same_setting(path, done, host)
    else:  # A cluster's hosts may differ anyway, and each record names its own.
        for _, record in done:
            _require_environment(path, record, {"benchfw": VERSION})

    def finished(group: Group) -> bool:
        # The sides of a comparison are measured together or not at all.
        found = [records.get(task.case.key) for task in group.tasks]
        baseline = group.tasks[0].case.key if group.axis else None
        # These flags are how a user answers a mismatch, so with them such a case runs again.
        is_other_check = settings.check or settings.tolerance or info.different_values
        again = Status.MISMATCH if is_other_check else None
        return all(
            r
            and r.status is not again
            and not was_for_lack_of_space(r.reason)
            and r.tuned == group.tuned
            and r.is_candidate == (group.way is Way.FASTEST)
            and (group.tuned or (r.comparison.baseline if r.comparison else None) == baseline)
            for r in found
        )

    kept = [records[task.case.key] for group in groups if finished(group) for task in group.tasks]
    host.notify(f"resuming {path}: {len(kept)} of {len(tasks)} cases are done")
    label = info.label or saved.info.label
    header = replace(
        saved.info, planned=info.planned, label=label, different_values=info.different_values
    )
    explained = {record.case.key for record in kept if record.bottleneck}
    trials = (r for r in saved.trials if r.comparison and r.comparison.baseline in explained)
    return Run(header, tuple(kept), tuple(trials)), [
        group for group in groups if not finished(group)
    ]
