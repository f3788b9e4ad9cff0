"""A row's flags, notes and reason: a word or a number in the row, and the sentences once below."""

from collections import Counter
from collections.abc import Collection, Sequence

from benchfw._reports.escape import plain
from benchfw._reports.numbers import percent
from benchfw._reports.text.grid import Column
from benchfw._results.flags import is_warning, meaning_of
from benchfw._results.records import Record, Status


def flags_of_every_row(records: Sequence[Record]) -> list[str]:
    """Those that several timed rows all have. Page faults have a share of their own in each."""
    timed = [record for record in records if record.time]
    if len(timed) < 2:
        return []
    return [f for f in timed[0].flags if f != "page-faults" and all(f in r.flags for r in timed)]


def doubts(records: Sequence[Record]) -> Column:
    """The flags that a run's warnings speak of, in the rows that have them, unless all do."""
    unmarked = flags_of_every_row(records)

    def cell(record: Record) -> str:
        flags = (flag for flag in record.flags if is_warning(flag) and flag not in unmarked)
        return plain(", ".join(_flag(record, flag) for flag in flags))

    return Column("flags", list(map(cell, records)))


def remarks(
    records: Sequence[Record], elsewhere: Sequence[Collection[str]] = (), has_warnings: bool = True
) -> tuple[Column, list[str]]:
    """The flags column and the lines that explain it.

    `elsewhere` has, for each row, the flags that the table shows outside this column.
    With `has_warnings`, the run's warnings explain the flags that cast doubt on a row.
    """
    flags = list({flag: None for record in records for flag in record.flags})
    unmarked = flags_of_every_row(records)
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
        marks = (flag for flag in record.flags if flag not in (*shown, *unmarked))
        cell = ", ".join(_flag(record, flag) for flag in marks)
        flagged |= bool(cell)
        if references := ",".join(map(str, sorted(numbers[s] for s in own if s in numbers))):
            cell += f" [{references}]"
        cells.append(plain(cell))
    lines = [
        f"{'Every row is flagged ' if flag in unmarked else ''}{flag}: {meaning_of(flag)}."
        for flag in flags
        if not (has_warnings and is_warning(flag))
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
