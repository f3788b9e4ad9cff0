"""Naming a case in a sentence. `desc` alone does not tell all cases apart."""

from benchfw._core.case import Case, without_home


def title(case: Case) -> str:
    return case.desc + beyond_desc(case)


def beyond_desc(case: Case) -> str:
    """The axes that `desc` leaves out, as ` [dtype=float16]`, unless they have their defaults."""
    usual = Case(case.benchmark)
    names = ["dtype", "allocator", "cache", "python"] + ["threads"] * (case.device != "cpu")
    extra = [(n, getattr(case, n)) for n in names if getattr(case, n) != getattr(usual, n)]
    listed = " ".join(f"{name}={value}" for name, value in (*extra, *case.options, *case.env))
    return without_home(f" [{listed}]") if listed else ""
