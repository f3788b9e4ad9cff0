"""The form that every finding has."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchfw._results.records import Record


@dataclass(frozen=True)
class Answer:
    subject: str
    #: One sentence, without its full stop.
    headline: str
    text: str = ""
    #: What the reader must not miss, a sentence each.
    buts: Sequence[str] = ()
    #: The row that it is about.
    record: Record | None = None
    #: Python, to paste.
    code: Sequence[str] = ()


@dataclass(frozen=True)
class Question:
    title: str
    answers: Sequence[Answer]
    #: What holds for all of its answers.
    notes: Sequence[str] = ()
    #: Whether it backs up the question that the run asked, and is not that question itself.
    is_supporting: bool = False
    #: Whether the answers' `text` is all in the table, so that it is left out beside one.
    repeats_table: bool = False


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def listed(names: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
