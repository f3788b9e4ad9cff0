"""Keeps credentials out of the text that a record has from its workers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from benchfw._core import credentials
from benchfw._results.records import Record


def without_credentials(records: Sequence[Record]) -> list[Record]:
    """For the records of one group, since each may quote what its rival's worker said."""
    secrets = {pair for record in records for pair in credentials.held(record.case.env).items()}
    clean = partial(credentials.scrubbed, variables=secrets)
    return [
        replace(r, reason=r.reason and clean(r.reason), notes=tuple(map(clean, r.notes)))
        if secrets
        else r
        for r in records
    ]
