"""A whole run: its groups in turn, saved as they finish."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchfw._core.case import Case
from benchfw._results.records import Record, Run, RunInfo
from benchfw._results.store import RunWriter
from benchfw._run import resume
from benchfw._run.catalogue import Catalogue, Notify
from benchfw._run.host import Host, host_environment
from benchfw._run.plan import Group, count_comparisons
from benchfw._run.request import Settings


@dataclass(frozen=True)
class Destination:
    """Where a run is saved, and what to do about a file that is there."""

    path: Path
    resume: bool = False
    overwrite: bool = False


def git_commit() -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        found = subprocess.run(command, capture_output=True, text=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return found.stdout.strip() if found.returncode == 0 else None


def run_here(groups: Sequence[Group], settings: Settings, notify: Notify) -> Any:
    """Yields each group's records as it finishes."""
    with Host(settings, notify) as host:
        for group in groups:
            yield host.run(group)


class Runner:
    """Iterate over it to run. Whatever ends that, `run` holds all that had finished."""

    def __init__(
        self,
        catalogue: Catalogue,
        groups: Sequence[Group],
        settings: Settings,
        notify: Notify,
        label: str | None = None,
        destination: Destination | None = None,
        cluster: str | None = None,
    ) -> None:
        self.settings = replace(settings, comparisons=count_comparisons(groups))
        self._groups, self._notify = groups, notify
        self._destination, self._cluster = destination, cluster
        self._unloadable = [
            Record(
                Case(Path(source.name).name, family=Path(source.name).stem),
                failure.status,
                f"cannot load it: {failure.reason}",
                environment=host_environment(),
            )
            for source, failure in catalogue.broken
        ]
        planned = sum(len(group.tasks) for group in groups) + len(self._unloadable)
        started = datetime.now(UTC).isoformat(timespec="seconds")
        self.info = RunInfo(
            started, label, git_commit(), settings.seed, settings.least_effect, planned
        )
        self._records: list[Record] = []

    @property
    def run(self) -> Run:
        """The records so far, in the plan's order."""
        keys = (task.case.key for group in self._groups for task in group.tasks)
        order = {key: index for index, key in enumerate(keys)}
        records = sorted(self._records, key=lambda record: order.get(record.case.key, -1))
        return Run(self.info, tuple(records))

    def __iter__(self) -> Iterator[Sequence[Record]]:
        """Yields what a resumed file held, then each group's records."""
        groups, destination, writer = self._groups, self._destination, None
        with ExitStack() as stack:
            if destination and destination.resume and destination.path.exists():
                local = self._cluster is None
                self.info, kept, groups = resume.remaining(
                    destination.path, self.info, groups, self.settings, self._notify, local
                )
                writer = stack.enter_context(RunWriter.resume(destination.path, self.info, kept))
                self._records += kept
                yield kept
            elif destination:
                created = RunWriter.create(destination.path, self.info, destination.overwrite)
                writer = stack.enter_context(created)
            for records in stack.enter_context(closing(self._measured(groups))):
                self._records += records
                if writer:
                    writer.append(records)
                yield records

    def _measured(self, groups: Sequence[Group]) -> Any:
        if self._unloadable:
            yield self._unloadable
        if self._cluster is None:
            yield from run_here(groups, self.settings, self._notify)
        else:
            from benchfw._run.cluster import run_on_cluster

            yield from run_on_cluster(self._cluster, groups, self.settings, self._notify)
