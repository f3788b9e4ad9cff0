"""A run from its request to its last output. The command line and `benchfw.run` both use this."""

import json
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import closing

from tqdm import tqdm

from benchfw._core import credentials
from benchfw._core.axes import one_of
from benchfw._core.case import CHANGE, Variables
from benchfw._core.console import emit, notice
from benchfw._core.errors import UsageError
from benchfw._core.files import check_output
from benchfw._core.interrupts import interrupted_once, uninterrupted
from benchfw._plan.candidates import races
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.flags import Flags, options_of, request_of, settings_of
from benchfw._plan.grouping import Group, plan
from benchfw._protocol import Diagnosis, Source, Tree
from benchfw._reports.escape import plain
from benchfw._reports.text import OUTPUTS, formats
from benchfw._results import gate
from benchfw._results.records import Record, Run, RunInfo
from benchfw._results.titles import ambiguous_axes, title
from benchfw._run import bug_report, diagnosis, winner_script
from benchfw._run.discovery import Place, open_catalogue, places_for, read_source
from benchfw._run.git import shared_files
from benchfw._run.git.building import Build
from benchfw._run.git.revisions import Revisions
from benchfw._run.host import Host
from benchfw._run.processes.launcher import Cancelled
from benchfw._run.progress import notify
from benchfw._run.runner import Runner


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
        #: Every stage gets its workers here, so a framework is imported once for each environment.
        self.host = Host(self.settings, notify, self.options.stays_warm)
        places = self._places(trees)
        with self.host.progress.shown():
            self.catalogue: Catalogue = open_catalogue(sources, notify, self.host, places)
        self.catalogue.trees |= trees
        #: The records that have finished, even if `drive` ends by an error or Ctrl-C.
        self.run = Run(RunInfo(), ())
        #: A caller may replace this to change the planned groups before they run.
        self.adapt: Callable[[Sequence[Group]], list[Group]] = list

    def _places(self, trees: Mapping[tuple[str, Variables], Tree]) -> list[Place]:
        return places_for(self.request, trees)

    def _revisions_for(self, sources: Sequence[Source]) -> Revisions | None:
        options = self.options
        if not self.request.values("revision"):
            if options.build:
                raise UsageError("--build is for --git, or else --watch; give that too")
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
            self.close()

    def close(self) -> None:
        self.host.close()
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
        if options.script is not None:
            winner_script.prepare(options.script, groups, options)
        diagnoses = self._measure(groups)
        if options.script is not None:
            winner_script.write(options.script, groups, self.run, self.host, options)
        if options.bug_report is not None:
            bug_report.write(options.bug_report, groups, self.run, self.host)
        diagnosis.show(self.run, diagnoses, options)
        if options.fail_above is None:
            return []
        for doubt in gate.doubts(self.run.records, options.fail_above):
            notice(plain(doubt))
        return list(map(plain, gate.regressions(self.run.records, options.fail_above)))

    def _plan(self) -> list[Group]:
        request = self.request
        if request.fuser and not {"pt-script", "all"} & set(request.engines):
            flags = ", ".join(f"--{flag}" for flag in request.fuser)
            notice(f"{flags}: no effect without TorchScript; add --jit-mode=trace")
        groups = self.adapt(shared_files.flagged(self._groups(), notice))
        if self.options.fail_above is not None and not any(group.axis for group in groups):
            raise UsageError(
                "--fail-above needs a comparison: add --baseline AXIS=VALUE or an engine"
            )
        return groups

    def _groups(self) -> list[Group]:
        return (races if self.request.is_for_fastest else plan)(self.catalogue, self.request)

    def _measure(self, groups: Sequence[Group]) -> dict[str, Diagnosis]:
        output, save = self.options.output, self.options.save
        # Under --why, a row gets its causes after all have been timed.
        streamed = None if self.options.why else output
        runner = Runner(self.catalogue, groups, self.host, self.options)
        if not self.request.names and not self.catalogue.loaded:
            notice(
                f"no names given, so running all {runner.info.planned:,} cases of "
                f"{len(self.catalogue.benchmarks)} benchmarks; `benchfw list` shows them"
            )
        axes = ambiguous_axes(task.case for group in groups for task in group.tasks)
        try:
            with self.host.progress.shown(runner.info.planned or 0), closing(iter(runner)) as each:
                for records in each:
                    self.host.progress.finish(records)
                    _stream(records, streamed, axes)
        except Cancelled:  # Its rows may be of code that has changed since.
            output = None
            raise
        except KeyboardInterrupt:
            _stream(runner.keep_unfinished(), streamed, axes)
            if save:
                notice(f"what has finished is in {save}; the same command with --resume goes on")
            raise
        finally:
            # Also after Ctrl-C or a full disk: what has finished is not lost.
            with uninterrupted():
                self.run = runner.run
                if self.run.records and output and output not in formats.STREAMED:
                    emit(formats.render(self.run, output))
                elif not streamed:
                    _stream(self.run.rows, output, {*axes, CHANGE})
        return runner.diagnoses


def _print_plan(groups: Sequence[Group], output: str | None) -> None:
    cases = [task.case for group in groups for task in group.tasks if not task.skip]
    for case in cases:
        if output == "json":
            keys = ("desc", "benchmark", "engine", "mode", "device", "dtype", "config", "threads")
            emit(json.dumps({key: getattr(case, key) for key in keys} | {"axes": case.axes()}))
        else:
            emit(plain(title(case)))
    notice(f"{len(cases):,} {'case' if len(cases) == 1 else 'cases'}")


def _stream(records: Sequence[Record], output: str | None, axes: Container[str]) -> None:
    if output in formats.STREAMED:
        with tqdm.external_write_mode():
            for record in records:
                emit(formats.line(record, output, axes))
                for caveat in formats.caveats(record) if output == "stdout" else ():
                    notice(caveat)
