"""A model that a worker loads, as it was saved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Pretrained:
    model: Any
    #: The dtype of the checkpoint.
    dtype: str | None = None
    #: The weights that the checkpoint lacks.
    missing: Sequence[str] = ()
    #: As `Benchmark._loading_code`.
    code: str | None = None

    def notes(self, dtype: str) -> list[str]:
        notes = []
        if self.dtype not in (None, dtype):
            notes.append(f"its checkpoint is in {self.dtype}, and it ran in {dtype}")
        if self.missing:
            notes.append(
                f"its checkpoint lacks {len(self.missing)} of its weights, such as "
                f"{self.missing[0]}, so those are random"
            )
        return notes
