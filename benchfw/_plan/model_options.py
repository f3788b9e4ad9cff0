"""The flags that only `benchfw model` has."""

import os
from dataclasses import dataclass
from numbers import Integral

from benchfw._core.axes import one_of
from benchfw._core.errors import UsageError
from benchfw._plan.flags import Flags
from benchfw._plan.values import listed, numbers
from benchfw._sources.training import OPTIMIZERS


@dataclass(frozen=True)
class ModelOptions:
    #: Whether the ops are timed too, or only the whole pass.
    with_ops: bool = True
    #: The names of the rows that run alone, in place of the pass.
    chosen: tuple[str, ...] = ()
    #: The tokens in the cache.
    decode: tuple[int, ...] = ()
    optimizer: str | None = None
    sample: str | None = None


def model_options_of(flags: Flags) -> ModelOptions:
    ops, optimizer, sample = flags.get("ops"), flags.get("optimizer"), flags.get("sample")
    if not isinstance(sample, str | os.PathLike | None):
        raise UsageError(f"sample takes a file's path, not {type(sample).__name__}")
    if optimizer is not None and not isinstance(optimizer, str):
        raise UsageError(
            f"optimizer takes {' or '.join(OPTIMIZERS)}; for one of your own, give a function "
            "that calls backward() and step()"
        )
    if flags.get("fastest"):
        for name in ("op", "write_ops"):
            if flags.get(name):
                raise UsageError(f"--fastest races the whole pass; no --{name.replace('_', '-')}")
    options = ModelOptions(
        with_ops=_is_on(ops) and not flags.get("fastest"),
        chosen=tuple(listed(flags.get("op"))),
        decode=_token_counts(flags.get("decode")),
        optimizer=None if optimizer is None else one_of("optimizer", list(OPTIMIZERS))(optimizer),
        sample=None if sample is None else os.fspath(sample),
    )
    if not options.with_ops and (options.chosen or flags.get("write_ops")):
        raise UsageError("--ops=off leaves no ops for --op or --write-ops; give one or the other")
    if options.decode and options.optimizer:
        raise UsageError("--decode generates text and --optimizer trains; give one of them")
    if options.decode and options.sample:
        raise UsageError("--decode sets the prompt's length, so it takes no --sample")
    return options


def _is_on(ops: object) -> bool:
    if isinstance(ops, bool):
        return ops
    return one_of("--ops", ["on", "off"])("on" if ops is None else ops) == "on"


def _token_counts(given: object) -> tuple[int, ...]:
    counts = numbers(given)
    is_valid = all(
        isinstance(n, Integral) and not isinstance(n, bool) and int(n) > 0 for n in counts
    )
    if not is_valid or (given is not None and not counts):
        raise UsageError(f"--decode takes counts of tokens, such as 128,1024; not {given!r}")
    return tuple(dict.fromkeys(map(int, counts)))
