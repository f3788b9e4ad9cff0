"""`--build`: the user's command in a revision's folder, kept away from their checkout."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from benchfw._core.errors import BrokenCode, Notify
from benchfw._protocol import Tree
from benchfw._run.processes.lock import machine_lock
from benchfw._run.processes.suspension import running_time
from benchfw._run.processes.termination import OutputLog, Watchdog
from benchfw._sources.revision import without_repository

_OUTPUT_LINES = 15
_PROGRESS_SECONDS = 30
#: A build that keeps printing may take this many time-outs.
_MOST_TIMEOUTS = 10
_PRINT_PATH = "import json, sys; print(json.dumps(sys.path))"


class BuildFailed(BrokenCode):
    """`--build` has not succeeded."""


@dataclass(frozen=True)
class Build:
    command: str
    timeout: float
    notify: Notify
    #: Show what it prints.
    echo: bool
    #: The interpreters of `--python`.
    pythons: tuple[str, ...] = ()

    def run(self, tree: Tree, folder: str, variables: Mapping[str, str], name: str) -> None:
        """`folder` is in the tree, and `name` is what to call that."""
        os.makedirs(folder, exist_ok=True)
        env = without_repository({**os.environ, **variables}, tree)
        pythons = [sys.executable, shutil.which("python", path=env.get("PATH")), *self.pythons]
        with machine_lock(self.notify), self._watching_packages(filter(None, pythons), name):
            self._run(folder, env, name)

    def run_here(self) -> None:
        """In the working directory, where it can go on from the build before."""
        with machine_lock(self.notify):
            self._run(os.getcwd(), os.environ, "the working tree")

    def _run(self, folder: str, env: Mapping[str, str], name: str) -> None:
        self.notify(f"building {name}")
        log = OutputLog(self.echo)
        build = subprocess.Popen(
            self.command,
            shell=True,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log.writer,
            stderr=log.writer,
            start_new_session=True,
        )
        os.close(log.writer)
        watchdog = Watchdog(build.pid)
        try:
            fault = self._await(build, log, name)
        finally:
            watchdog.fire()
            build.kill()
            build.wait()
        if fault:
            raise BuildFailed(_with_output(f"the build of {name} {fault}", log.text()))

    def _await(self, build: subprocess.Popen[bytes], log: OutputLog, name: str) -> str | None:
        """What went wrong, if anything did."""
        start = said = active = running_time()
        size = 0
        while True:
            with suppress(subprocess.TimeoutExpired):
                status = build.wait(0.25)
                return f"failed with status {status}" if status else None
            now = running_time()
            if log.size > size:
                size, active = log.size, now
            if now - active > self.timeout:
                return f"has printed nothing for {self.timeout:g} s; --timeout allows more"
            if now - start > (most := _MOST_TIMEOUTS * self.timeout):
                return f"has not finished after {most:g} s; --timeout allows more"
            if now - said > _PROGRESS_SECONDS:
                said = now
                self.notify(f"still building {name} after {tqdm.format_interval(now - start)}")

    @contextmanager
    def _watching_packages(self, pythons: Iterable[str], name: str) -> Iterator[None]:
        folders = {folder for python in set(pythons) for folder in _search_path(python)}
        before = _packages(folders)
        try:
            yield
        finally:
            if changed := sorted({path for path, _ in before.items() ^ _packages(folders).items()}):
                self.notify(
                    f"the build of {name} has changed your environment: "
                    f"{', '.join(path.stem for path in changed)} in {changed[0].parent}. An "
                    "editable install from there points at a temporary folder, so install it "
                    "again from your checkout. A build should work in place and install nothing"
                )


def _search_path(python: str) -> list[str]:
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        done = subprocess.run([python, "-E", "-c", _PRINT_PATH], capture_output=True, timeout=60)
        return [folder for folder in json.loads(done.stdout) if folder]
    return []


def _packages(folders: Iterable[str]) -> dict[Path, int]:
    """Each installed package's entry, and when it was written."""
    entries = (
        entry
        for folder in folders
        for pattern in ("*.dist-info", "*.egg-info", "*.egg-link", "*.egg")
        for entry in Path(folder).glob(pattern)
    )
    return {entry: entry.lstat().st_mtime_ns for entry in entries}


def _with_output(sentence: str, output: str) -> str:
    if "not a git repository" in output:
        sentence += ", perhaps because a revision is unpacked with its submodules and without .git"
    lines = [f"  {line}" for line in output.splitlines()[-_OUTPUT_LINES:]]
    return "\n".join([f"{sentence}; its output ends:", *lines]) if lines else sentence
