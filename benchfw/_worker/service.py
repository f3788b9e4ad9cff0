"""Answers the parent's requests, and turns whatever goes wrong into a `Failure`."""

import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

from benchfw._core.errors import Unsupported, explain, is_users_file
from benchfw._results.records import Ceiling, Status
from benchfw._worker import ceiling, describe
from benchfw._worker.messages import Contents, Failure, Job, Mismatch, Source
from benchfw._worker.session import Session, open_framework, pin, versions


class Service:
    """A request names a method of this class or, after `open`, of `Session`."""

    def __init__(self) -> None:
        self.session: Session | None = None

    def contents(self, source: Source) -> Contents:
        return describe.contents(source)

    def open(self, job: Job) -> None:
        pin(job.threads)
        self.session = Session(job)

    def open_probe(self, job: Job) -> None:
        pin(job.threads)
        self.session = Session(job, ceiling.Probe)

    def versions(self, job: Job) -> dict[str, str]:
        return versions(open_framework(job))

    def ceiling(self, job: Job) -> Ceiling:
        pin(job.threads)
        if job.case.device == "cpu":
            return ceiling.cpu_ceiling(job.threads, job.memory or sys.maxsize)
        return ceiling.device_ceiling(open_framework(job))

    def answer(self, method: str, arguments: tuple[Any, ...]) -> Any:
        try:
            return getattr(self if hasattr(self, method) else self.session, method)(*arguments)
        except BaseException as error:  # Users' code may also call sys.exit.
            traceback.print_exc()
            return self._failure(error)

    def _failure(self, error: BaseException) -> Failure:
        if self.session is not None and isinstance(error, Exception):
            error = self.session.framework.translate(error)
        if isinstance(error, Unsupported):
            return Failure(Status.SKIPPED, str(error))
        if isinstance(error, Mismatch):
            return Failure(Status.MISMATCH, str(error))
        if isinstance(error, SystemExit):
            return Failure(Status.CRASHED, f"it called exit ({explain(error)})")
        files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        foreign = isinstance(error, AttributeError | TypeError) and any(map(is_users_file, files))
        return Failure(Status.ERROR, explain(error), foreign)


def serve(channel: Connection) -> None:
    service = Service()
    while True:
        try:
            method, arguments = channel.recv()
        except (EOFError, OSError):
            return
        channel.send(service.answer(method, arguments))
