"""Which files have been saved since a moment. They are polled, which works on every file system."""

import hashlib
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

#: Suffixes, and whole names, of what people edit.
SOURCES = {
    *(".py", ".pyx", ".pxd", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inc"),
    *(".inl", ".cu", ".cuh", ".hip", ".cl", ".ispc", ".mm", ".metal", ".s", ".asm", ".ll", ".mlir"),
    *(".ptx", ".f", ".f90", ".rs", ".zig", ".mojo", ".sh", ".cmake", ".mk", ".toml", ".bzl"),
    *("makefile", "cmakelists.txt", "meson.build", "setup.cfg", "build.bazel"),
}
LIBRARIES = {".so", ".dylib", ".dll", ".pyd"}
#: An editor may save in several steps, and a person several files at once.
_QUIET_SECONDS = 0.05
#: A wait spends at most this share of its time on looking at files.
_LOOKING_SHARE = 0.1
#: None for a file that is not there.
Stamp = tuple[int, int, int] | None


def is_one_of(path: str, kinds: Collection[str]) -> bool:
    name = os.path.basename(path).lower()
    return name in kinds or os.path.splitext(name)[1] in kinds


def files_in(roots: Iterable[str], kinds: Collection[str]) -> Iterator[str]:
    """Hidden folders and installed packages are left out."""
    for folder, folders, names in (entry for root in set(roots) for entry in os.walk(root)):
        is_installed = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = [n for n in folders if not (is_installed or n.startswith((".", "benchfw-")))]
        own = (name for name in names if is_one_of(name, kinds) and not name.startswith("."))
        yield from (os.path.join(folder, name) for name in own)


def stamp_of(path: str) -> Stamp:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return max(found.st_mtime_ns, found.st_ctime_ns), found.st_size, found.st_ino


def _digest(path: str) -> bytes | None:
    with suppress(OSError), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return None


class Watched:
    """Files, each as it was at `begin`.

    A build or a benchmark may write some of them itself, every time. So until the run has ended,
    a source file counts as saved only if it then holds something else.
    """

    def __init__(self) -> None:
        self._stamps: dict[str, Stamp] = {}
        self._since = time.time_ns()
        #: Each source file's digest, with the stamp that the file had then.
        self._digests: dict[str, tuple[Stamp, bytes | None]] = {}
        self._saved: set[str] = set()

    @property
    def paths(self) -> Collection[str]:
        return self._stamps.keys()

    def begin(self, paths: Iterable[str]) -> None:
        self._stamps = {path: stamp_of(path) for path in paths}
        self._since, self._saved = time.time_ns(), set()
        for path in self._stamps:
            self._holds_the_same(path)

    def _holds_the_same(self, path: str) -> bool:
        """Whether a file's content is as at the last call. False for anything but a source file."""
        if not is_one_of(path, SOURCES):
            return False
        stamp, before = self._stamps[path], self._digests.get(path)
        if before is None or before[0] != stamp:
            self._digests[path] = stamp, _digest(path)
        return before is not None and before[1] == self._digests[path][1]

    def is_recent(self, path: str) -> bool:
        """Whether it has been written since `begin`."""
        return (stamp := stamp_of(path)) is not None and stamp[0] >= self._since

    def add(self, paths: Iterable[str], are_new: bool = False) -> None:
        """Watch further files. One written since `begin` counts as saved, unless they `are_new`."""
        for path in (path for path in paths if path not in self._stamps):
            self._stamps[path] = None if self.is_recent(path) and not are_new else stamp_of(path)

    def saved(self) -> set[str]:
        """The files saved since `begin`. For use during a run, or right after it."""
        self._saved |= {path for path in self._touched() if not self._holds_the_same(path)}
        return self._saved

    def _touched(self) -> set[str]:
        """The files whose stamps have changed since they were last read."""
        before, self._stamps = self._stamps, {path: stamp_of(path) for path in self._stamps}
        return {path for path, stamp in before.items() if self._stamps[path] != stamp}

    def touched(self, listed: Iterable[str]) -> set[str]:
        """For use between runs: the files that have changed, and those of `listed` that are new."""
        self._stamps = dict.fromkeys(listed) | self._stamps
        return self._touched()


def await_saves(saved: set[str], look: Callable[[], set[str]]) -> set[str]:
    """Wait until files have been saved and no more follow. Returns them, with those in `saved`."""
    pause = _QUIET_SECONDS
    while True:
        time.sleep(pause)
        start, found = time.monotonic(), look()
        if saved and not found:
            return saved
        saved = saved | found
        looking = 0 if saved else time.monotonic() - start
        pause = max(_QUIET_SECONDS, looking / _LOOKING_SHARE)


def forget_bytecode(paths: Iterable[str]) -> None:
    """Delete cached bytecode, which Python trusts if the size and the whole second are the same."""
    for path in (Path(path) for path in paths if path.endswith(".py")):
        for cached in (path.parent / "__pycache__").glob(f"{path.stem}.*.pyc"):
            with suppress(OSError):
                cached.unlink()
