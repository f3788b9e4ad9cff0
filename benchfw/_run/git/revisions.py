"""The revisions of one run, each unpacked and built once in a temporary folder."""

import os
import subprocess
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from textwrap import shorten

from benchfw._core.case import WORKING_TREE
from benchfw._core.errors import Notify, UsageError
from benchfw._core.scratch import scratch_folder
from benchfw._core.space import lack_of_space
from benchfw._protocol import Source, Tree
from benchfw._run.git.repository import GitError, Repository
from benchfw._run.processes.launcher import stop_signals_interrupt
from benchfw._run.processes.lock import machine_lock
from benchfw._run.processes.termination import OutputLog, Watchdog

_OUTPUT_LINES = 15


class BuildFailed(UsageError):
    """`--build` has not succeeded in a revision."""


class Revisions:
    """Gives each revision's `Tree`. The folders last until `close`."""

    def __init__(
        self, sources: Sequence[Source], build: str | None, notify: Notify, echo: bool
    ) -> None:
        """The repository is the working directory's, or else that of a loaded file."""
        self._cwd = Path.cwd().resolve()
        self.repository = Repository.around([self._cwd, *(Path(s.name).parent for s in sources)])
        self._build, self._notify, self._echo = build, notify, echo
        cleanup = ExitStack()
        self._folder = Path(cleanup.enter_context(scratch_folder())).resolve()
        self.close = weakref.finalize(self, cleanup.close)
        self._trees: dict[str, Tree] = {}

    def trees(self, revisions: Sequence[str]) -> Mapping[str, Tree]:
        """No build starts before all names are known to be right."""
        commits: dict[str, str] = {}
        for name in (name for name in revisions if name != WORKING_TREE):
            if (other := commits.setdefault(self.repository.commit(name), name)) != name:
                raise UsageError(
                    f"{other} and {name} are the same commit, so both would time the same files; "
                    f"`{WORKING_TREE}` is the working tree with its uncommitted changes"
                )
        return {name: self.tree(name) for name in revisions}

    def tree(self, revision: str) -> Tree:
        commit = self.repository.commit(revision)
        key = WORKING_TREE if revision == WORKING_TREE else commit
        if key not in self._trees:
            root = self.repository.root
            with stop_signals_interrupt():
                try:
                    # Names of one length: a longer path can move the heap, and with it the time.
                    own = Path(tempfile.mkdtemp(dir=self._folder))
                    tree = Tree(str(root), str(own / root.name), commit)
                    self.repository.unpack(key, Path(tree.folder))
                except (OSError, GitError) as error:
                    cause = shorten(str(error), 200, placeholder=" ...") + lack_of_space(error)
                    raise UsageError(
                        f"cannot unpack {revision} in {self._folder}: {cause}"
                    ) from None
                if self._build:
                    self._run_build(self._build, tree, revision)
            self._trees[key] = tree
        return self._trees[key]

    def _run_build(self, command: str, tree: Tree, revision: str) -> None:
        inside = self._cwd.is_relative_to(tree.checkout)
        folder = tree.moved(str(self._cwd)) if inside else tree.folder
        os.makedirs(folder, exist_ok=True)
        with machine_lock(self._notify):
            log = OutputLog(self._echo)
            build = subprocess.Popen(
                command,
                shell=True,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log.writer,
                stderr=log.writer,
                start_new_session=True,
            )
            os.close(log.writer)
            watchdog = Watchdog(build.pid)
            try:
                status = build.wait()
            finally:
                watchdog.fire()
                build.wait()
        if status:
            lines = [f"  {line}" for line in log.text().splitlines()[-_OUTPUT_LINES:]]
            start = f"the build of {revision} failed with status {status}"
            raise BuildFailed("\n".join([start + "; its output ends:" * bool(lines), *lines]))
