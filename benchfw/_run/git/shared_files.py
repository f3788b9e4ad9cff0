"""All revisions run the checkout's copy of a loaded file, so a change in that file is not timed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchfw._core.errors import Notify
from benchfw._plan.grouping import Group, Task
from benchfw._protocol import SourceKind, Tree
from benchfw._results.flags import CHANGE_NOT_TIMED
from benchfw._sources import describe, files

_ADVICE = {
    SourceKind.FILE: "--load-per-revision times each revision's own",
    SourceKind.PICKLE: "move the kernel to a module that this file imports",
}


def flagged(groups: Sequence[Group], notify: Notify) -> list[Group]:
    """The groups, with a flag on each case whose revision changes such a file from the first's."""
    first: dict[str, str] = {}
    digest_in, notify = cache(_digest_in), cache(notify)

    def changed(task: Task) -> Task:
        if (tree := task.tree) is None:
            return task
        differs = False
        for source in filter(None, (task.benchmark.source, task.engine.source)):
            is_shared = not (tree.has_own_copies and source.kind is SourceKind.FILE)
            for path in source.paths if is_shared else ():
                if (digest := digest_in(tree, path)) and first.setdefault(path, digest) != digest:
                    differs = True
                    notify(
                        f"{os.path.relpath(path, tree.checkout)} differs between the revisions, "
                        "and that change is not timed: every revision runs your checkout's copy; "
                        f"{_ADVICE[source.kind]}"
                    )
        return replace(task, flags=(CHANGE_NOT_TIMED,)) if differs else task

    return [replace(group, tasks=tuple(map(changed, group.tasks))) for group in groups]


def _digest_in(tree: Tree, path: str) -> str | None:
    """None where the revision has no such file."""
    copy = Path(tree.moved(path))
    return describe.digest(files.decode(copy.read_bytes()).encode()) if copy.is_file() else None
