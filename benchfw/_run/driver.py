"""A run from its request to its last output. The command line and `benchfw.run` both use this."""

import json
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing

from tqdm import tqdm

from benchfw._core import credentials
from benchfw._core.axes import one_of
from benchfw._core.case import Case
from benchfw._core.console import emit, notice
from benchfw._core.errors import UsageError
from benchfw._core.files import check_output
from benchfw._core.interrupts import interrupted_once, uninterrupted
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.flags import Flags, options_of, request_of, settings_of
from benchfw._plan.grouping import Group, plan
from benchfw._protocol import Diagnosis, Source
from benchfw._reports.escape import plain
from benchfw._reports.text import OUTPUTS, formats
from benchfw._results import gate
from benchfw._results.records import Run, RunInfo
from benchfw._results.titles import ambiguous_axes, title
from benchfw._run import bug_report, diagnosis
from benchfw._run.discovery import open_catalogue, places_for, read_source
from benchfw._run.git import shared_files
from benchfw._run.git.building import Build
from benchfw._run.git.revisions import Revisions
from benchfw._run.host import Host
from benchfw._run.progress import with_progress
from benchfw._run.runner import Runner
from benchfw._run.trials import Trials


class Driver:
    """Reads the flags, plans, measures, and prints and writes what they ask for.

    Before `drive`, a caller may add its own code to `catalogue` and narrow `request`.
    """

    def __init__(self, flags: Flags) -> None:
        self.request = request_of(flags)
        self.settings, self.options = settings_of(flags), options_of(flags)
        if self.options.output is not None:
            one_of("output", OUTPUTS)(self.options.output)
        sources = [read_source(path) for path in self.options.load]
        self.revisions = self._revisions_for(sources)
        names, environments = self.request.values("revision"), self.request.environments
        trees = self.revisions.trees(names, environments) if self.revisions else {}
        timeout, verbose = self.settings.timeout, self.settings.verbose
        places = places_for(self.request, trees)
        self.catalogue: Catalogue = open_catalogue(sources, notice, timeout, verbose, places)
        self.catalogue.trees |= trees
        #: Whatever ends `drive`, this has all that had finished.
        self.run = Run(RunInfo(), ())

    def _revisions_for(self, sources: Sequence[Source]) -> Revisions | None:
        options = self.options
        if not self.request.values("revision"):
            if options.build:
                raise UsageError("--build runs in each revision of --git; give that too")
            if options.load_per_revision:
                raise UsageError("--load-per-revision is for the revisions of --git; give that too")
            return None
        if options.cluster:
            raise UsageError("revisions are unpacked on this machine, so --git takes no --cluster")
        if options.load_per_revision and not sources:
            raise UsageError("--load-per-revision is for the files of --load; give that too")
        build, own, pythons = None, self.settings, filter(None, self.request.values("python"))
        if options.build:
            credentials.note_command(options.build)
            build = Build(options.build, own.timeout, notice, own.verbose, tuple(pythons))
        return Revisions(sources, build, options.load_per_revision, notice)

    def drive(self) -> list[str]:
        """Returns a sentence for each case that trips `--fail-above`."""
        try:
            with interrupted_once():
                return self._drive()
        finally:
            if self.revisions:
                self.revisions.close()

    def _drive(self) -> list[str]:
        options, groups = self.options, self._plan()
        if options.dry_run:
            self.catalogue.require_loadable()
            _print_plan(groups, options.output)
            return []
        diagnosis.prepare(options)
        if options.save:
            check_output(options.save, options.load, "save to")
        if options.bug_report is not None:
            others = filter(None, [options.save, *options.load])
            check_output(options.bug_report, others, "write the bug report to")
        diagnoses = self._measure(groups)
        if options.bug_report is not None:
            bug_report.write(options.bug_report, groups, self.run, self.settings, notice)
        diagnosis.show(self.run, diagnoses, options)
        if options.fail_above is None:
            return []
        for doubt in gate.doubts(self.run.records, options.fail_above):
            notice(plain(doubt))
        return list(map(plain, gate.regressions(self.run.records, options.fail_above)))

    def check(self) -> list[tuple[Case, Case | None]]:
        """In place of `drive`. Returns each smallest failing case, with its rival's if any."""
        self.catalogue.require_loadable()
        tasks = [task for group in self._plan() for task in group.tasks]
        output, failing = self.options.output, []
        if output == "stdout":
            raise UsageError("--output=stdout is a line of times, and `benchfw check` has none")
        with interrupted_once(), ExitStack() as stack:
            stack.callback(self._print_checks)
            host = stack.enter_context(Host(self.settings, _notify))
            for task in tqdm(tasks, unit="case", leave=False, disable=None):
                host.launcher.trim()
                found = Trials(task, host).outcome()
                self.run = Run(self.run.info, (*self.run.records, found.record))
                if found.smallest:
                    failing.append((found.smallest, task.rival.case if task.rival else None))
        return failing

    def _print_checks(self) -> None:
        output = self.options.output
        with uninterrupted():
            if self.run.records and output in ("table", "markdown"):
                from benchfw._reports.text.checks import table

                emit(table(self.run.records, markdown=output == "markdown"))
            elif self.run.records and output:
                emit(formats.render(self.run, output))

    def _plan(self) -> list[Group]:
        request = self.request
        if request.fuser and not {"pt-script", "all"} & set(request.engines):
            flags = ", ".join(f"--{flag}" for flag in request.fuser)
            notice(f"{flags}: no effect without TorchScript; add --jit-mode=trace")
        groups = shared_files.flagged(self._groups(), notice)
        if self.options.fail_above is not None and not any(group.axis for group in groups):
            raise UsageError(
                "--fail-above needs a comparison: add --baseline AXIS=VALUE or an engine"
            )
        return groups

    def _groups(self) -> list[Group]:
        return plan(self.catalogue, self.request)

    def _measure(self, groups: Sequence[Group]) -> dict[str, Diagnosis]:
        output, save = self.options.output, self.options.save
        runner = Runner(self.catalogue, groups, self.settings, self.options, _notify)
        if not self.request.names and not self.catalogue.loaded:
            notice(
                f"no names given, so running all {runner.info.planned:,} cases of "
                f"{len(self.catalogue.benchmarks)} benchmarks; `benchfw list` shows them"
            )
        try:
            _stream(runner, output, groups)
        except KeyboardInterrupt:
            if save:
                notice(f"what has finished is in {save}; the same command with --resume goes on")
            raise
        finally:
            # Also after Ctrl-C or a full disk: what has finished is not lost.
            with uninterrupted():
                self.run = runner.run
                if self.run.records and output and output not in formats.STREAMED:
                    emit(formats.render(self.run, output))
        return runner.diagnoses


def _print_plan(groups: Sequence[Group], output: str | None) -> None:
    cases = [task.case for group in groups for task in group.tasks if not task.skip]
    for case in cases:
        if output == "json":
            keys = ("desc", "benchmark", "engine", "mode", "device", "dtype", "config", "threads")
            emit(json.dumps({key: getattr(case, key) for key in keys} | {"axes": case.axes()}))
        else:
            emit(plain(title(case)))
    notice(f"{len(cases):,} case{'s' * (len(cases) != 1)}")


def _notify(message: str) -> None:
    with tqdm.external_write_mode(file=sys.stderr):
        notice(message)


def _stream(runner: Runner, output: str | None, groups: Sequence[Group]) -> None:
    axes = ambiguous_axes(task.case for group in groups for task in group.tasks)
    with closing(with_progress(runner, _notify)) as finished:
        for records in finished:
            if output in formats.STREAMED:
                with tqdm.external_write_mode():
                    for record in records:
                        emit(formats.line(record, output, axes))
                        for caveat in formats.caveats(record) if output == "stdout" else ():
                            notice(caveat)
