"""A row's flags, notes and reason: a word or a number in the row, and the sentences once below."""

from collections import Counter
from collections.abc import Collection, Sequence

from benchfw._reports.escape import plain
from benchfw._reports.numbers import percent
from benchfw._reports.text.grid import Column
from benchfw._results.flags import FLAGS
from benchfw._results.records import Record, Status


def remarks(
    records: Sequence[Record], elsewhere: Sequence[Collection[str]] = ()
) -> tuple[Column, list[str]]:
    """The flags column and the lines that explain it.

    `elsewhere` has, for each row, the flags that the table shows outside this column.
    """
    flags = list({flag: None for record in records for flag in record.flags})
    sentences = [_sentences(record) for record in records]
    uses = Counter(sentence for own in sentences for sentence in own)
    # What holds for every row needs no mark.
    everywhere = [sentence for sentence in uses if uses[sentence] == len(records)]
    marked = [sentence for sentence in uses if uses[sentence] < len(records)]
    numbers = {sentence: number for number, sentence in enumerate(marked, 1)}
    cells, flagged = [], False
    for record, own, shown in zip(
        records, sentences, elsewhere or [()] * len(records), strict=True
    ):
        cell = ", ".join(_flag(record, flag) for flag in record.flags if flag not in shown)
        flagged |= bool(cell)
        if references := ",".join(str(numbers[s]) for s in own if s in numbers):
            cell += f" [{references}]"
        cells.append(plain(cell))
    lines = [
        f"{flag}: {FLAGS.get(flag, 'a flag that this version of benchfw does not know')}."
        for flag in flags
    ]
    lines += everywhere + [f"[{number}] {sentence}" for sentence, number in numbers.items()]
    return Column("flags" if flagged else "notes", cells), lines


def _flag(record: Record, flag: str) -> str:
    share = record.page_fault_share if flag == "page-faults" else None
    return flag if share is None else f"{flag} {percent(share)}"


def _sentences(record: Record) -> list[str]:
    failure = [] if record.status is Status.OK else [outcome(record)]
    return list(dict.fromkeys([*failure, *record.notes]))


def outcome(record: Record) -> str:
    return f"{record.status}: {record.reason}" if record.reason else str(record.status)
