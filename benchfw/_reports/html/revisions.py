"""`--git`: which commit each revision's name stood for."""

from collections.abc import Iterable

from benchfw._core.case import WORKING_TREE
from benchfw._reports.captions import short_commit
from benchfw._reports.escape import plain
from benchfw._results.records import Record


def revision_text(record: Record) -> str:
    """What its revision was when it ran, such as `commit 27c81577f27a`; empty if unknown."""
    commit, _, dirty = plain(short_commit(record.commit or "")).partition("-")
    if record.case.revision != WORKING_TREE:
        return f"commit {commit}" if commit else ""
    if not commit:
        return "the working tree"
    changes = "uncommitted changes" if dirty else "no uncommitted changes"
    return f"the working tree: commit {commit} with {changes}"


def revisions(records: Iterable[Record]) -> list[tuple[str, str]]:
    """Each revision as it was typed, with its `revision_text`."""
    found: dict[str, str] = {}
    for record in records:
        name, text = plain(record.case.revision or ""), revision_text(record)
        # A case that failed early knows no commit.
        if name and text and (record.commit or name not in found):
            found[name] = text
    return list(found.items())
