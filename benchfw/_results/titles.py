"""Naming a case in a sentence. `desc` alone does not tell all cases apart."""

from collections.abc import Container, Iterable

from benchfw._core.case import CHANGE, ENGINE_PRECISION, Case, option_axis, without_home


def title(case: Case) -> str:
    return case.desc + beyond_desc(case)


def beyond_desc(case: Case, only: Container[str] | None = None) -> str:
    """The axes that `desc` leaves out, as ` [dtype=float16]`, unless they have their defaults."""
    in_desc = ["engine", "mode", "device"]
    if case.device == "cpu":
        in_desc.append("threads")
    extra = [pair for pair in case.unusual().items() if pair[0] not in in_desc]
    if case.has_own_precision:
        extra = [(ENGINE_PRECISION if n == "precision" else n, value) for n, value in extra]
    extra += [(option_axis(key), value) for key, value in case.options]
    if case.changes:
        extra.append((CHANGE, case.axes()[CHANGE]))
    pairs = [pair for pair in (*extra, *case.env) if only is None or pair[0] in only]
    listed = " ".join(f"{name}={value}" for name, value in pairs)
    return without_home(f" [{listed}]") if listed else ""


def ambiguous_axes(cases: Iterable[Case]) -> set[str]:
    """The axes that it takes to tell apart those of these cases that share a `desc`."""
    first: dict[str, dict[str, str]] = {}
    names: set[str] = set()
    for case in cases:
        axes = case.axes()
        names |= {name for name, _ in axes.items() ^ first.setdefault(case.desc, axes).items()}
    return names
