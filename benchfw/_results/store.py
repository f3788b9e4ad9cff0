"""Saved runs: a header line, then a line per record, appended as cases finish."""

import contextlib
import errno
import io
import json
import os
import re
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Self, TextIO, TypeAlias

from benchfw._core.errors import UsageError
from benchfw._core.files import check_output
from benchfw._core.parsing import MAX_CASES
from benchfw._results import codec
from benchfw._results.json_values import Malformed
from benchfw._results.records import Record, Run, RunInfo

StrPath: TypeAlias = str | os.PathLike[str]

MAX_FILE_BYTES = 2 * 2**30
MAX_LINE_BYTES = 64 * 2**20

_NOT_A_RUN = "is not a benchfw run (make one with --save FILE or --output=json)"
_JUST_MADE = "another run has just made it"
_SPACE = re.compile(r"\s*")


def read_run(path: StrPath) -> Run:
    """A saved run, or the output of `--output=json`."""
    name = os.fspath(path)
    try:
        if os.path.isdir(os.path.expanduser(name)):
            raise UsageError(f"{name} is a folder; name the file of a saved run")
        with open(os.path.expanduser(name), "rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_FILE_BYTES:
                raise _too_large(name, size)
            encoding = json.detect_encoding(file.peek(4)[:4])
            return _assemble(name, _values(name, io.TextIOWrapper(file, encoding)))
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror or error}") from None
    except UnicodeError:
        raise UsageError(f"{name} holds bytes that are not text, so it {_NOT_A_RUN}") from None
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply, so it {_NOT_A_RUN}") from None


def read_times(path: StrPath) -> Run:
    """`read_run`, but a run of `benchfw check`, which has no times, is refused."""
    run = read_run(path)
    if not all(record.timed for record in run.records):
        name = os.fspath(path)
        raise UsageError(f"{name} holds checks and no times; `benchfw report {name}` prints them")
    return run


def _too_large(name: str, size: int) -> UsageError:
    return UsageError(
        f"{name} has {size:,} bytes; the limit for a run is {MAX_FILE_BYTES / 2**30:g} GiB"
    )


def _lines(name: str, file: TextIO) -> Iterator[str]:
    # A pipe has no size to look at beforehand.
    size = 0
    while line := file.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES:
            raise UsageError(f"{name} has a line of over {MAX_LINE_BYTES // 2**20} MiB, the limit")
        if (size := size + len(line)) > MAX_FILE_BYTES:
            raise _too_large(name, size)
        yield line


def _values(name: str, file: TextIO) -> Iterator[tuple[int, Any]]:
    """Each JSON value with the number of the line that it starts on."""
    lines, first = _lines(name, file), True
    for number, line in enumerate(lines, 1):
        # `cat` leaves the byte order marks of the files that it joins.
        if not (content := line.lstrip("\ufeff").strip()):
            continue
        if first and (content == "{" or content.startswith("[")):
            yield from _reformatted(name, "".join(chain([content, "\n"], lines)), number)
            return
        try:
            value = json.loads(content)
        except ValueError as error:
            if first and not content.startswith("{"):
                raise UsageError(f"{name} {_NOT_A_RUN}: line {number} is not JSON") from None
            # Every write ends in a newline, so a line without one was cut short by a kill.
            if not first and not line.endswith("\n") and content[0] in "{\0":
                return
            raise _damaged(name, number, error) from None
        first = False
        yield number, value


def _reformatted(name: str, text: str, number: int) -> Iterator[tuple[int, Any]]:
    """The values of a run that a tool such as jq has indented or gathered into an array."""
    decoder, position = json.JSONDecoder(), 0
    while position < len(text):
        try:
            value, end = decoder.raw_decode(text, position)
        except ValueError as error:
            broken = number + text.count("\n", position, getattr(error, "pos", position))
            raise _damaged(name, broken, error) from None
        for item in value if type(value) is list else [value]:
            yield number, item
        end += len(_SPACE.match(text, end)[0])  # type: ignore[index]
        number += text.count("\n", position, end)
        position = end


def _damaged(name: str, number: int, error: ValueError) -> UsageError:
    cause = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else error
    return UsageError(f"{name}, line {number}: damaged, not JSON ({cause})")


def _assemble(name: str, values: Iterable[tuple[int, Any]]) -> Run:
    info: RunInfo | None = None
    records: list[Record] = []
    for number, value in values:
        started = info is not None or bool(records)
        try:
            if codec.is_header(value):
                if started:
                    raise Malformed("a second run starts here; keep each run in its own file")
                info = codec.decode_header(value)
            elif started or (type(value) is dict and "benchmark" in value and "engine" in value):
                records.append(_sharing(codec.decode(value), records[-1] if records else None))
            else:
                raise UsageError(f"{name} {_NOT_A_RUN}: line {number} is no header and no result")
        except Malformed as error:
            subject = "the value " if str(error).startswith("must") else ""
            raise UsageError(f"{name}, line {number}: {subject}{error}") from None
        if len(records) > MAX_CASES:
            raise UsageError(f"{name} has more than {MAX_CASES:,} cases, the limit for a run")
    if info is None and not records:
        raise UsageError(f"{name} is empty, so it {_NOT_A_RUN}")
    return Run.of_rows(info or RunInfo(), records)


def _sharing(record: Record, previous: Record | None) -> Record:
    """Neighbours mostly have one machine and environment, so they hold one copy."""
    if previous and (record.device_ceiling, record.environment) == (
        previous.device_ceiling,
        previous.environment,
    ):
        return replace(
            record, device_ceiling=previous.device_ceiling, environment=previous.environment
        )
    return record


def write_run(path: StrPath, run: Run, overwrite: bool = False) -> None:
    """Save a finished run, whole or not at all."""
    RunWriter(path, run.info, run.rows, overwrite, "pass overwrite=True to replace it").close()


class RunWriter:
    """Appends to a saved run. From the moment that the file exists, it opens."""

    def __init__(
        self, path: StrPath, info: RunInfo, records: Sequence[Record], overwrite: bool, hint: str
    ) -> None:
        self._name = os.fspath(path)
        check_output(self._name, verb="save to")
        # A link stays a link: the file that it points to is replaced.
        self._target = Path(os.path.realpath(os.path.expanduser(self._name)))
        if os.path.exists(self._target) and not self._target.is_file():
            raise UsageError(f"cannot save to {self._name}: it is not a regular file")
        self._open(info, records, overwrite, hint)

    def _open(self, info: RunInfo, records: Sequence[Record], overwrite: bool, hint: str) -> None:
        try:
            self._file = self._start(self._target, info, records, overwrite)
        except FileExistsError:
            raise UsageError(f"{self._name} already exists; {hint}") from None
        except OSError as error:
            raise UsageError(f"cannot save to {self._name}: {_cause(error)}") from None

    @classmethod
    def create(cls, path: StrPath, info: RunInfo, overwrite: bool = False) -> Self:
        hint = "add --resume to go on with that run, or --overwrite to replace it"
        return cls(path, info, (), overwrite, hint)

    @classmethod
    def resume(cls, path: StrPath, info: RunInfo, keep: Sequence[Record]) -> Self:
        """Go on with a run, of which only `keep` stays in the file."""
        return cls(path, info, keep, True, _JUST_MADE)

    def rewrite(self, run: Run) -> None:
        """Replace the file, since rows have changed. If this fails, the file stays as it was."""
        self.close()
        self._open(run.info, run.rows, True, _JUST_MADE)

    def _start(
        self, target: Path, info: RunInfo, records: Sequence[Record], overwrite: bool
    ) -> io.FileIO:
        draft = target.with_name(f".benchfw-{uuid.uuid4().hex}.tmp")
        with contextlib.ExitStack() as cleanup:
            existing = target.stat() if target.exists() else None
            if existing:
                # An empty file, as mktemp makes, holds nothing to lose.
                if existing.st_size and not overwrite:
                    raise FileExistsError
                self._claim(target, cleanup)
            cleanup.callback(draft.unlink, missing_ok=True)
            with open(draft, "xb") as file:
                file.write(codec.dumps(codec.encode_header(info)).encode() + b"\n")
                file.writelines(map(_line, records))
                file.flush()
                os.fsync(file.fileno())
            # Held across the rename, so that the file is never there unlocked.
            held = None if sys.platform == "win32" else cleanup.enter_context(self._locked(draft))
            if existing:
                with contextlib.suppress(OSError):
                    draft.chmod(stat.S_IMODE(existing.st_mode))
                os.replace(draft, target)
            else:
                _publish(draft, target)
            return io.FileIO(os.dup(held.fileno()) if held else target, "a")

    def _claim(self, target: Path, cleanup: contextlib.ExitStack) -> None:
        # Windows itself refuses to replace a file that is open.
        if sys.platform != "win32":
            held = cleanup.enter_context(self._locked(target))
            if not os.path.samestat(os.fstat(held.fileno()), target.stat()):
                raise self._in_use()

    def _locked(self, path: Path) -> io.FileIO:
        import fcntl

        file = io.FileIO(path, "a")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise self._in_use() from None
        except OSError:
            pass  # Some network file systems have no locks, which is no reason to lose a run.
        return file

    def _in_use(self) -> UsageError:
        return UsageError(f"another run is saving to {self._name}; wait, or choose another file")

    def append(self, records: Iterable[Record]) -> None:
        """Put `records` on disk: all of them or, if the disk is full, none."""
        data = memoryview(b"".join(map(_line, records)))
        size = os.fstat(self._file.fileno()).st_size
        try:
            while data:
                data = data[os.write(self._file.fileno(), data) :]
            os.fsync(self._file.fileno())
        except BaseException as error:
            with contextlib.suppress(OSError):
                self._file.truncate(size)
            if not isinstance(error, OSError):
                raise
            raise UsageError(
                f"cannot save to {self._name}: {_cause(error)}; the cases saved so far are kept, "
                "and --resume goes on from them"
            ) from None

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _line(record: Record) -> bytes:
    return codec.dumps(codec.encode(record, samples=True)).encode() + b"\n"


def _publish(draft: Path, target: Path) -> None:
    """Give `draft` its name, unless someone else has taken that meanwhile."""
    if sys.platform != "win32":
        try:
            return os.link(draft, target)
        except OSError:
            # Either the name is taken or this file system has no hard links.
            if target.exists():
                raise FileExistsError from None
    os.rename(draft, target)


def _cause(error: OSError) -> str:
    return "the disk is full" if error.errno == errno.ENOSPC else error.strerror or str(error)
