"""Each case's last right version, as a copy of the files that it used."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from benchfw._core.case import LAST_RIGHT
from benchfw._plan.grouping import Task
from benchfw._protocol import Checked, SourceKind, Tree
from benchfw._results.records import Check, Record
from benchfw._run.watch.files import LIBRARIES, Stamp, is_one_of, stamp_of

#: A larger file of data is linked, and the version lasts only as long as that stays as it is.
_MOST_COPIED_BYTES = 16 << 20


@dataclass(frozen=True)
class _Copy:
    tree: Tree
    #: The files that were copied.
    paths: Collection[str]
    #: The files that were not copied, which it shares with the present version.
    shared: Mapping[str, Stamp]

    @property
    def is_whole(self) -> bool:
        return all(stamp_of(path) == stamp for path, stamp in self.shared.items())

    @property
    def differs(self) -> bool:
        return not all(_are_equal(path, self.tree.moved(path)) for path in self.paths)


def _are_equal(path: str, other: str) -> bool:
    return os.path.isfile(path) and filecmp.cmp(path, other, shallow=False)


def comes_from_files(task: Task) -> bool:
    sources = filter(None, (task.benchmark.source, task.engine.source))
    return any(source.kind is SourceKind.FILE for source in sources)


class Versions:
    """Keeps the last right version of each case, with the copied files in `folder`."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder).resolve()
        #: By the case's key.
        self._kept: dict[str, tuple[Task, _Copy]] = {}

    def previous(self, task: Task) -> Task | None:
        """The task's last right version, unless there is none or it is surely the same code."""
        if task.case.key not in self._kept:
            return None
        old, copy = self._kept[task.case.key]
        own = task.benchmark.own_digest
        is_same = own and own == old.benchmark.own_digest and not task.engine.source
        if is_same or not (copy.is_whole and copy.differs):
            return None
        return replace(old, case=replace(old.case, revision=LAST_RIGHT), rival=None, tree=copy.tree)

    def copy(self, root: str, paths: Iterable[str]) -> _Copy:
        """Copy files as they are now. Those outside `root` are shared instead."""
        folder = Path(tempfile.mkdtemp(dir=self._folder), os.path.basename(root) or "root")
        tree, copied, shared = Tree(root, str(folder), "", has_own_copies=True), [], {}
        for path in filter(os.path.isfile, paths):
            if (target := Path(tree.moved(path))) == Path(path):
                shared[path] = stamp_of(path)
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            if os.path.getsize(path) <= _MOST_COPIED_BYTES or is_one_of(path, LIBRARIES):
                copied.append(path)
                shutil.copy(path, target)
            else:
                shared[path] = stamp_of(path)
                target.symlink_to(path)
        return _Copy(tree, copied, shared)

    def keep(self, right: Iterable[tuple[Task, Record]], copy: _Copy) -> None:
        """Remember that these cases were right with the files in `copy`. Unused copies go."""
        for task, record in right:
            checked = Checked(
                record.checked_against if record.check is Check.PASSED else None,
                record.checked_config,
                error=record.error,
                inexact="as found when it was saved" if "inexact" in record.flags else None,
            )
            self._kept[task.case.key] = replace(task, checked=checked), copy
        wanted = {Path(each.tree.folder).parent for _, each in self._kept.values()}
        for folder in {*filter(Path.is_dir, self._folder.iterdir())} - wanted:
            shutil.rmtree(folder, ignore_errors=True)

    def forget(self) -> None:
        self._kept = {}
