"""A whole run: its groups in turn, saved as they finish."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from pathlib import Path

from benchfw._core import credentials
from benchfw._core.case import WORKING_TREE, Case
from benchfw._core.errors import UsageError
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.grouping import Group, count_comparisons
from benchfw._plan.namesakes import file_names
from benchfw._plan.request import Options
from benchfw._protocol import Diagnosis
from benchfw._reports.captions import short_commit
from benchfw._results.records import Record, Run, RunInfo
from benchfw._results.store import RunWriter
from benchfw._run import resume
from benchfw._run.diagnosis import Diagnosed, diagnose, trace_path, write_traces
from benchfw._run.git.repository import Repository
from benchfw._run.host import Host, host_environment
from benchfw._run.measuring import Measurer
from benchfw._run.pass_times import with_pass_times
from benchfw._run.repeated_ops import RepeatedOps
from benchfw._run.why.explainer import Explainer

_UNFINISHED = "the run was interrupted before this row was finished"
Measured = Generator[Diagnosed, None, None]


def git_commit() -> str | None:
    try:
        return short_commit(Repository(Path()).commit(WORKING_TREE))
    except UsageError:
        return None


def run_here(groups: Sequence[Group], host: Host) -> Measured:
    """Yields each group's records as it finishes."""
    measure = RepeatedOps(Measurer(host).measure)
    for group in groups:
        yield diagnose(host, group.tasks, measure(group))


class Runner:
    """Measures groups, here or on a cluster, and saves their records as they come.

    Iterate over it to run. Whatever ends that, `run` holds all that had finished.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        groups: Sequence[Group],
        host: Host,
        options: Options,
    ) -> None:
        settings = host.settings = replace(host.settings, comparisons=count_comparisons(groups))
        self._groups, self._options, self._host = groups, options, host
        self._catalogue = catalogue
        self._tasks = {task.case.key: task for group in groups for task in group.tasks}
        names = file_names([source for source, _ in catalogue.broken])
        self._unloadable = [
            Record(
                Case(name, family=Path(name).stem),
                failure.status,
                f"cannot load it: {failure.reason}",
                environment=host_environment(),
            )
            for name, (_, failure) in zip(names, catalogue.broken, strict=True)
        ]
        planned = sum(len(group.tasks) for group in groups) + len(self._unloadable)
        started = datetime.now(UTC).isoformat(timespec="seconds")
        self.info = RunInfo(
            started,
            options.label,
            git_commit(),
            settings.seed,
            settings.least_effect,
            planned,
            # A command may hold a password.
            credentials.digest("--build", options.build) if options.build else "none",
            bool(options.load_per_revision),
            bool(options.different_values),
        )
        self._records: list[Record] = []
        self._trials: list[Record] = []
        #: What `--print-ir`, `--print-kernel` and `--profile` have found, by the case's key.
        self.diagnoses: dict[str, Diagnosis] = {}

    @property
    def run(self) -> Run:
        """The records so far, in the plan's order."""
        order = {key: index for index, key in enumerate(self._tasks)}

        def place(record: Record) -> int:
            """Files that did not load come first, and rows of a previous version last."""
            return order.get(record.case.key, len(order) if record.source else -1)

        return Run(self.info, tuple(sorted(self._records, key=place)), tuple(self._trials))

    def keep_unfinished(self) -> list[Record]:
        """After Ctrl-C, `run` also gets the rows that have a time so far. They are not saved."""
        done, rows = {r.case.key for r in self._records}, self._host.progress.unfinished
        records = [
            replace(record, notes=(*record.notes, _UNFINISHED)) if record.time else record
            for key, record in rows.items()
            if key not in done and not record.remedy
        ]
        self._records += with_pass_times(records, self._records)
        return records

    def __iter__(self) -> Generator[Sequence[Record], None, None]:
        """Yields what a resumed file held, then each group's records."""
        groups, options, writer = self._groups, self._options, None
        path = Path(options.save).expanduser() if options.save else None
        with ExitStack() as stack:
            # Connect first: a wrong address must not cost the file that --overwrite replaces.
            measure = self._measurer(stack)
            if path and options.resume and path.exists():
                local = options.cluster is None
                saved, groups = resume.remaining(path, self.info, groups, self._host, local)
                self.info, kept = saved.info, self._diagnosed(saved.records, local)
                writer = stack.enter_context(
                    RunWriter.resume(path, self.info, [*kept, *saved.trials])
                )
                self._records += kept
                self._trials += saved.trials
                yield kept
            elif path:
                created = RunWriter.create(path, self.info, options.overwrite)
                writer = stack.enter_context(created)
            measured = stack.enter_context(closing(measure(groups)))
            unloadable = [Diagnosed(self._unloadable)] if self._unloadable else []
            for found in chain(unloadable, measured):
                records = with_pass_times(found.records, self._records)
                self._records += records
                if writer:
                    writer.append(records)
                yield records
                # Last, so that a trace which cannot be written costs no record.
                self.diagnoses |= write_traces(found, options)
            if options.why:
                self._explain(writer)

    def _explain(self, writer: RunWriter | None) -> None:
        """Run `--why`. It comes last, since choosing among a model's ops takes all their times."""
        for record, trials in Explainer(self._catalogue, self._tasks, self._host).each(self.run):
            self._records = [record if r.case == record.case else r for r in self._records]
            self._trials += trials
            self._host.progress.finish([])
            if writer:
                writer.rewrite(self.run)

    def _diagnosed(self, kept: Sequence[Record], local: bool) -> list[Record]:
        """A resumed file's records, with what they lack of the diagnosis that is now asked for."""
        options, records = self._options, []
        for record in kept:
            is_profiled = bool(record.profile) and trace_path(record.case, options).exists()
            if options.print_ir or options.print_kernel or not is_profiled:
                self._host.launcher.trim()
                found = diagnose(self._host, [self._tasks[record.case.key]], [record])
                self.diagnoses |= write_traces(found, options)
                # This machine's profile does not explain another's time.
                record = found.records[0] if local else record
            records.append(record)
        return records

    def _measurer(self, stack: ExitStack) -> Callable[[Sequence[Group]], Measured]:
        if (address := self._options.cluster) is None:
            return partial(run_here, host=self._host)
        from benchfw._run.cluster.client import Cluster

        return stack.enter_context(Cluster(address, self._host.settings, self._host.notify)).run
