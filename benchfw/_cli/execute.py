"""What the measuring verbs share: plan, run with progress, print, and decide the exit status."""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from benchfw._cli import arguments, diagnosis
from benchfw._cli.console import Exit, emit, notice
from benchfw._core.errors import UsageError
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.grouping import Group, plan
from benchfw._plan.request import Request, Settings
from benchfw._reports.escape import plain
from benchfw._reports.text import formats
from benchfw._results import gate
from benchfw._results.records import Record, Status
from benchfw._results.titles import ambiguous_axes, title
from benchfw._run import bug_report
from benchfw._run.driver import Destination, Runner
from benchfw._run.processes.launcher import stop_signals_interrupt
from benchfw._run.progress import with_progress


def _print_plan(groups: Sequence[Group], output: str) -> None:
    cases = [task.case for group in groups for task in group.tasks]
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


def _consume(runner: Runner, output: str, groups: Sequence[Group]) -> None:
    axes = ambiguous_axes(task.case for group in groups for task in group.tasks)
    with closing(with_progress(runner, _notify)) as finished:
        for records in finished:
            if output in formats.STREAMED:
                with tqdm.external_write_mode():
                    for record in records:
                        emit(formats.line(record, output, axes))
                        for caveat in formats.caveats(record) if output == "stdout" else ():
                            notice(caveat)


def _status(records: Sequence[Record], threshold: float | None) -> Exit:
    if threshold is not None:
        for doubt in gate.doubts(records, threshold):
            notice(plain(doubt))
        if regressions := gate.regressions(records, threshold):
            for regression in regressions:
                notice(plain(regression))
            return Exit.REGRESSION
    if any(record.status.failed for record in records):
        return Exit.FAILED
    if not any(record.status is Status.OK for record in records):
        notice("no case ran")
        return Exit.FAILED
    return Exit.OK


def execute(
    catalogue: Catalogue, request: Request, settings: Settings, args: argparse.Namespace
) -> Exit:
    groups = plan(catalogue, request)
    threshold = arguments.gate_from(args)
    if threshold is not None and not any(group.axis for group in groups):
        raise UsageError("--fail-above needs a comparison: add --baseline AXIS=VALUE or an engine")
    if args.dry_run:
        catalogue.require_loadable()
        _print_plan(groups, args.output)
        return Exit.OK
    diagnosis.prepare(args)
    if args.bug_report is not None:
        others = [args.save, *getattr(args, "load", ())]
        bug_report.check_path(args.bug_report, filter(None, others))
    destination = None
    if args.save:
        destination = Destination(Path(args.save).expanduser(), args.resume, args.overwrite)
    runner = Runner(catalogue, groups, settings, _notify, args.label, destination, args.cluster)
    if not request.names and not catalogue.loaded:
        notice(
            f"no names given, so running all {runner.info.planned:,} cases of "
            f"{len(catalogue.benchmarks)} benchmarks; `benchfw list` shows them"
        )
    try:
        with stop_signals_interrupt():
            _consume(runner, args.output, groups)
    except KeyboardInterrupt:
        if args.save:
            notice(f"what has finished is in {args.save}; the same command with --resume goes on")
        raise
    finally:
        # Also after Ctrl-C or a full disk: what has finished is not lost.
        run = runner.run
        if run.records and args.output not in formats.STREAMED:
            emit(formats.render(run, args.output))
    if args.bug_report is not None:
        bug_report.write(args.bug_report, groups, run, settings, notice)
    diagnosis.show(groups, run, settings, args)
    return _status(run.records, threshold)
