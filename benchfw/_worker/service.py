"""Answers the parent's requests, and turns whatever goes wrong into a `Failure`."""

import importlib.util
import os
import re
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from benchfw._core.errors import Unsupported, explain, is_our_file, is_users_file
from benchfw._results.records import Ceiling, Status
from benchfw._worker import ceiling, describe
from benchfw._worker.messages import Contents, Failure, Job, Mismatch, Source, SourceKind
from benchfw._worker.session import Session, open_framework, pin, versions


def _prepare_for(source: Source | None) -> None:
    if source and source.kind is SourceKind.FILE:
        # The file may import the user's project. Last, so that nothing there hides a library.
        with suppress(OSError):
            sys.path.append(os.getcwd())
    elif source and source.kind is SourceKind.PLUGIN:
        package = re.split(r"[.: ]", source.content.decode().strip())[0]
        if package not in sys.modules and importlib.util.find_spec(package) is None:
            raise Unsupported(f"the plug-in's package {package} is not installed here")


class Service:
    """A request names a method of this class or, after `open`, of `Session`."""

    def __init__(self) -> None:
        self.session: Session | None = None

    def contents(self, source: Source) -> Contents:
        _prepare_for(source)
        return describe.contents(source)

    def open(self, job: Job) -> None:
        pin(job.threads)
        _prepare_for(job.engine_source)
        _prepare_for(job.benchmark_source)
        self.session = Session(job)

    def open_probe(self, job: Job) -> None:
        pin(job.threads)
        _prepare_for(job.engine_source)
        self.session = Session(job, ceiling.Probe)

    def versions(self, job: Job) -> dict[str, str]:
        _prepare_for(job.engine_source)
        return versions(open_framework(job))

    def ceiling(self, job: Job) -> Ceiling:
        pin(job.threads)
        if job.case.device == "cpu":
            return ceiling.cpu_ceiling(job.threads, job.memory or sys.maxsize)
        return ceiling.device_ceiling(open_framework(job))

    def failure(self, error: BaseException) -> Failure:
        with suppress(Exception):  # The case may have closed stderr.
            traceback.print_exception(error)
        if self.session is not None and isinstance(error, Exception):
            error = self.session.framework.translate(error)
        if isinstance(error, Unsupported):
            return Failure(Status.SKIPPED, str(error))
        if isinstance(error, Mismatch):
            return Failure(Status.MISMATCH, str(error))
        if isinstance(error, SystemExit):
            return Failure(Status.CRASHED, f"it called exit ({explain(error)})")
        files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        # An error inside a portable op is benchfw's or the framework's, whatever its type.
        last = next((f for f in reversed(files) if is_users_file(f) or is_our_file(f)), None)
        foreign = isinstance(error, AttributeError | TypeError) and bool(
            last and is_users_file(last)
        )
        return Failure(Status.ERROR, explain(error), foreign)


def serve(channel: Connection) -> None:
    service, worker = Service(), os.getpid()
    while True:
        try:
            method, arguments = channel.recv()
        except (EOFError, OSError):
            return
        try:
            owner = service if hasattr(service, method) else service.session
            answer = getattr(owner, method)(*arguments)
        except BaseException as error:  # Users' code may also call sys.exit.
            answer = service.failure(error)
        if os.getpid() != worker:  # A case has forked, and its child must not answer too.
            return
        channel.send(answer)
