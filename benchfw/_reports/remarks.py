"""A row's flags, notes and reason: a short mark in the row, and the words once below."""

from collections import Counter
from collections.abc import Sequence

from benchfw._reports.escape import plain
from benchfw._reports.grid import Column
from benchfw._reports.numbers import percent
from benchfw._results.flags import FLAGS
from benchfw._results.records import Record, Status


def remarks(records: Sequence[Record], brief: bool) -> tuple[Column, list[str]]:
    """The flags column and the lines that explain it. `brief` cuts flags to two letters."""
    flags = list({flag: None for record in records for flag in record.flags})
    marks = _initials(flags) if brief else {flag: flag for flag in flags}
    sentences = [_sentences(record) for record in records]
    uses = Counter(sentence for own in sentences for sentence in own)
    # What holds for every row needs no mark.
    everywhere = [sentence for sentence in uses if uses[sentence] == len(records)]
    marked = [sentence for sentence in uses if uses[sentence] < len(records)]
    numbers = {sentence: number for number, sentence in enumerate(marked, 1)}
    cells = []
    for record, own in zip(records, sentences, strict=True):
        cell = (" " if brief else ", ").join(_flag(record, f, marks[f]) for f in record.flags)
        if references := ",".join(str(numbers[s]) for s in own if s in numbers):
            cell += f" [{references}]"
        cells.append(plain(cell))
    lines = [
        (flag if marks[flag] == flag else f"{marks[flag]} = {flag}")
        + f": {FLAGS.get(flag, 'a flag that this version of benchfw does not know')}."
        for flag in flags
    ]
    lines += everywhere + [f"[{number}] {sentence}" for sentence, number in numbers.items()]
    return Column("flags" if flags else "notes", cells), lines


def _flag(record: Record, flag: str, mark: str) -> str:
    share = record.page_fault_share if flag == "page-faults" else None
    return mark if share is None else f"{mark} {percent(share)}"


def _initials(flags: Sequence[str]) -> dict[str, str]:
    marks: dict[str, str] = {}
    for flag in flags:
        first, _, second = flag.partition("-")
        mark = (first[:1] + second[:1] if second else first[:2]).upper()
        marks[flag] = flag if mark in marks.values() else mark
    return marks


def _sentences(record: Record) -> list[str]:
    failure = [] if record.status is Status.OK else [outcome(record)]
    return list(dict.fromkeys([*failure, *record.notes]))


def outcome(record: Record) -> str:
    return f"{record.status}: {record.reason}" if record.reason else str(record.status)
