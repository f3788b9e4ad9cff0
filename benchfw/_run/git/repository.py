"""The user's git repository. Nothing here writes to it, not even to its index."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchfw._core.case import WORKING_TREE
from benchfw._core.errors import UsageError

_SUBMODULE = "160000"
#: git sets these for a hook. If the hook runs benchfw, they would point every command at the hook's
#: repository.
_OF_HOOKS = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
_SETTINGS = ("core.sparseCheckout=false", "core.splitIndex=false", "core.fsmonitor=false")


class GitError(UsageError):
    """git has refused a command."""


def _git(folder: Path, *arguments: str, **variables: str) -> str:
    env = {name: value for name, value in os.environ.items() if name not in _OF_HOOKS}
    command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=env | variables | {"GIT_OPTIONAL_LOCKS": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise UsageError(f"cannot run git: {error.strerror}") from None
    if done.returncode:
        raise GitError(" ".join(os.fsdecode(done.stderr).removeprefix("fatal:").split()))
    return os.fsdecode(done.stdout).removesuffix("\n")


class Repository:
    """Answers questions about commits, and copies their files to other folders."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def around(cls, folders: Sequence[Path]) -> "Repository":
        """The repository of the first of these folders that is in one."""
        causes = []
        for folder in folders:
            try:
                return cls(Path(_git(folder, "rev-parse", "--show-toplevel")).resolve())
            except GitError as error:
                causes.append(error)
        raise UsageError(f"revisions need a git repository, and git says: {causes[0]}")

    def commit(self, revision: str) -> str:
        """Its full hash. The working tree's ends in `-dirty` if a tracked file has changed."""
        if revision == WORKING_TREE:
            changed = _git(self.root, "status", "--porcelain", "--untracked-files=no")
            return self.commit("HEAD") + ("-dirty" if changed else "")
        self._refuse_range(revision)
        try:
            name = _git(self.root, "rev-parse", "--verify", "--end-of-options", revision)
            return _git(self.root, "rev-parse", "--verify", f"{name}^{{commit}}")
        except GitError:
            raise UsageError(f"unknown revision {revision!r}{self._hint(revision)}") from None

    def _refuse_range(self, revision: str) -> None:
        if not (found := re.fullmatch(r"([^.:{]*(?:\.[^.:{]+)*)(\.\.\.?)([^.].*|)", revision)):
            return
        old, new = found[1] or "HEAD", found[3] or "HEAD"
        if found[2] == "...":
            try:
                old = _git(self.root, "merge-base", self.commit(old), self.commit(new))[:12]
            except GitError:
                raise UsageError(f"{old} and {new} have no common ancestor{self._hint()}") from None
        raise UsageError(f"{revision} is a range; to compare its ends, say --git {old},{new}")

    def _hint(self, revision: str = "") -> str:
        with suppress(GitError):
            _git(self.root, "rev-parse", "--verify", f"refs/remotes/origin/{revision}")
            return f"; did you mean 'origin/{revision}'?"
        if _git(self.root, "rev-parse", "--is-shallow-repository") == "true":
            return (
                "; this is a shallow clone, so fetch the rest with `git fetch --unshallow`, or "
                "give actions/checkout `fetch-depth: 0`"
            )
        return ""

    def subject(self, commit: str) -> str:
        if commit == WORKING_TREE:
            return "the uncommitted changes"
        return _git(self.root, "log", "-1", "--no-show-signature", "--format=%s", commit, "--")

    def line(self, old: str, new: str) -> list[str]:
        """The commits from `old` to `new`, by first parents wherever those descend from `old`."""
        listed = _git(self.root, "rev-list", "--parents", "--ancestry-path", f"{old}..{new}", "--")
        parents = {words[0]: words[1:] for words in map(str.split, listed.splitlines())}
        if new != old and new not in parents:
            hint = self._hint() or f"; `git merge-base {old[:12]} {new[:12]}` gives one"
            raise UsageError(f"the good revision is no ancestor of the bad one{hint}")
        found = [new]
        while found[-1] != old:
            found.append(next(p for p in parents[found[-1]] if p == old or p in parents))
        return found[::-1]

    def merged_line(self, commit: str, parent: str) -> list[str]:
        """The branch that a merge brought to `parent`, from where they parted. Else nothing."""
        others = _git(self.root, "rev-parse", f"{commit}^@").split()
        others.remove(parent)
        with suppress(GitError):  # Their histories may be unrelated.
            for tip in others[:1]:
                return self.line(_git(self.root, "merge-base", parent, tip), tip)
        return []

    def unpack(self, revision: str, folder: Path) -> list[str]:
        """A commit's files, or the working tree's that git does not ignore; submodules' too.

        Returns the paths of the submodules that are not initialised.
        """
        folder.mkdir(parents=True, exist_ok=True)
        if revision == WORKING_TREE:
            return self._copy_working_tree(folder)
        return _unpack(self._git_folder(), self.root, revision, folder)

    def _git_folder(self) -> Path:
        return Path(_git(self.root, "rev-parse", "--absolute-git-dir"))

    def _copy_working_tree(self, folder: Path) -> list[str]:
        listed = _git(self.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        lacking = []
        for name in filter(None, dict.fromkeys(listed.split("\0"))):
            source, target = self.root / name, folder / name
            if source.is_symlink() or source.is_file():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target, follow_symlinks=False)
            elif (source / ".git").exists():
                inner = Repository(source).unpack(WORKING_TREE, target)
                lacking += [os.path.join(name, path) for path in inner]
            elif source.is_dir() and not any(source.iterdir()):
                lacking.append(name)
        return lacking


def _unpack(git_folder: Path, checkout: Path, commit: str, folder: Path) -> list[str]:
    """`checkout` need not exist, since a submodule may have moved or gone."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        own = {"GIT_DIR": str(git_folder), "GIT_WORK_TREE": str(folder)}
        own["GIT_INDEX_FILE"] = os.path.join(scratch, "index")
        _git(folder, "read-tree", commit, **own)
        _git(folder, "checkout-index", "--all", **own)
        entries = _git(folder, "ls-files", "--stage", "-z", **own).split("\0")
    lacking = []
    for entry in (entry for entry in entries if entry.startswith(_SUBMODULE)):
        inner, path = entry.split()[1], entry.partition("\t")[2]
        if (held := _submodule(git_folder, checkout, folder, path)) is None:
            lacking.append(path)
            continue
        try:
            below = _unpack(held, checkout / path, inner, folder / path)
        except GitError:
            raise UsageError(f"the submodule {path} lacks {inner[:12]}; fetch it") from None
        lacking += [os.path.join(path, each) for each in below]
    return lacking


def _submodule(git_folder: Path, checkout: Path, unpacked: Path, path: str) -> Path | None:
    """Its git folder. That goes by the submodule's name, which stays when its path changes."""
    if (checkout / path / ".git").exists():
        return Repository(checkout / path)._git_folder()
    with suppress(GitError):
        listed = _git(unpacked, "config", "-z", "--file=.gitmodules", "--get-regexp", r"\.path$")
        for key, _, value in (entry.partition("\n") for entry in listed.split("\0")):
            held = git_folder / "modules" / key.removeprefix("submodule.").removesuffix(".path")
            if value == path and held.is_dir():
                return held
    return None
