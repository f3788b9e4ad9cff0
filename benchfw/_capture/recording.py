"""What a framework's recorder finds in one pass of a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from benchfw._capture.timeline import Watcher


@dataclass(frozen=True)
class Distinct:
    """What the calls that are one op have in common."""

    #: Such as `linear`.
    kind: str
    #: For the reader: shapes and the other arguments.
    arguments: str
    #: Why it cannot be run alone, if so.
    obstacle: str | None = None
    #: Gives its benchmark file, for a name and a mode.
    code: Callable[[str, str], str] | None = None
    parameters: Mapping[str, int] = field(default_factory=dict)
    portable: bool = False
    weight_bytes: int = 0


@dataclass(frozen=True)
class Recording:
    watcher: Watcher
    #: By a key that is the same in every process.
    ops: Mapping[str, Distinct]
    #: For each call that does work, by its index: its op's key, and the module that makes it.
    calls: Mapping[int, tuple[str, str | None]]
    #: The modules whose own code takes most of the time between ops, if some stand out.
    between: Sequence[str] = ()
    optimizer: Distinct | None = None
