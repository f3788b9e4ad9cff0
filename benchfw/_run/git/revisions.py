"""The revisions of one run, each unpacked in a temporary folder and built there."""

import tempfile
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from textwrap import shorten

from benchfw._core import credentials
from benchfw._core.case import WORKING_TREE, Variables
from benchfw._core.errors import Notify, UsageError
from benchfw._core.scratch import scratch_folder
from benchfw._core.space import lack_of_space
from benchfw._protocol import Source, Tree
from benchfw._run.git.building import Build
from benchfw._run.git.repository import GitError, Repository
from benchfw._run.processes.launcher import stop_signals_interrupt


class Revisions:
    """Gives each revision's `Tree`. The folders last until `close`."""

    def __init__(
        self, sources: Sequence[Source], build: Build | None, own_copies: bool, notify: Notify
    ) -> None:
        """The repository is the working directory's, or else that of a loaded file."""
        self._cwd = Path.cwd().resolve()
        self.repository = Repository.around([self._cwd, *(Path(s.name).parent for s in sources)])
        self._build, self._own_copies, self._notify = build, own_copies, cache(notify)
        cleanup = ExitStack()
        self._folder = Path(cleanup.enter_context(scratch_folder())).resolve()
        self.close = weakref.finalize(self, cleanup.close)
        self._trees: dict[tuple[str, Variables], Tree] = {}

    def trees(
        self, revisions: Sequence[str], environments: Sequence[Variables]
    ) -> dict[tuple[str, Variables], Tree]:
        """No build starts before all names are known to be right."""
        commits: dict[str, str] = {}
        for name in (name for name in revisions if name != WORKING_TREE):
            if (other := commits.setdefault(self.repository.commit(name), name)) != name:
                raise UsageError(
                    f"{other} and {name} are the same commit, so both would time the same files; "
                    f"`{WORKING_TREE}` is the working tree with its uncommitted changes"
                )
        return {(name, env): self.tree(name, env) for name in revisions for env in environments}

    def tree(self, revision: str, env: Variables) -> Tree:
        """A build sees its side's variables, so each set of them gets a folder of its own."""
        commit = self.repository.commit(revision)
        key = (WORKING_TREE if revision == WORKING_TREE else commit, env if self._build else ())
        if key not in self._trees:
            with stop_signals_interrupt():
                tree = self._unpacked(revision, key[0], commit)
                if self._build:
                    inside = self._cwd.is_relative_to(tree.checkout)
                    folder = tree.moved(str(self._cwd)) if inside else tree.folder
                    settings = " ".join(f"{name}={value}" for name, value in env)
                    name = f"{revision} with {settings}" if env else revision
                    self._build.run(tree, folder, credentials.revealed(env), name)
            self._trees[key] = tree
        return self._trees[key]

    def _unpacked(self, revision: str, state: str, commit: str) -> Tree:
        root = self.repository.root
        try:
            # Names of one length: a longer path can move the heap, and with it the time.
            own = Path(tempfile.mkdtemp(dir=self._folder))
            tree = Tree(str(root), str(own / root.name), commit, self._own_copies)
            lacking = self.repository.unpack(state, Path(tree.folder))
        except (OSError, GitError) as error:
            cause = shorten(str(error), 200, placeholder=" ...") + lack_of_space(error)
            raise UsageError(f"cannot unpack {revision} in {self._folder}: {cause}") from None
        for path in lacking:
            self._notify(
                f"the submodule {path} is not initialised, so its folder is empty; run "
                "`git submodule update --init --recursive` in a checkout that has it"
            )
        return tree
