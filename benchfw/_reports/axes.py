"""What a set of records has in common, and what tells them apart."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from benchfw._core.case import Case, is_implied, spell, without_home
from benchfw._reports.escape import plain
from benchfw._results.model import WHOLE
from benchfw._results.records import Record


def axes_of(case: Case) -> dict[str, str]:
    """`Case.axes()` for showing: a config without names is still there, and no home path is."""
    axes = case.axes()
    if len(case.parameters) < len(case.config):
        axes = {"benchmark": case.benchmark, "config": ",".join(map(spell, case.config))} | axes
    if case.python is not None:
        axes["python"] = without_home(case.python)
    return axes


def parameters_of(case: Case) -> list[str]:
    """The names, in `axes_of`, of the axes that make up the config."""
    names = list(axes_of(case))
    return names[1 : names.index("engine")]


def split_axes(rows: Sequence[Mapping[str, str]]) -> tuple[dict[str, str], list[str]]:
    """The values that all `rows` share, and the names of the other axes."""
    names = list({name: None for row in rows for name in row})
    shared = {
        name: rows[0][name]
        for name in names
        if all(row.get(name) == rows[0].get(name) for row in rows)
    }
    return shared, [name for name in names if name not in shared]


def shared_and_varying(records: Iterable[Record]) -> tuple[dict[str, str], list[str]]:
    """The axes on which all records agree, with their values, and the names of the others."""
    return split_axes([axes_of(record.case) for record in records])


def shown_axes(records: Sequence[Record]) -> list[dict[str, str]]:
    """Each record's axes, with the thread count that was in effect."""
    usual = {r.case.threads: r.threads for r in records if r.threads}
    several = len({record.case.threads for record in records}) > 1
    rows = []
    for record in records:
        axes, asked = axes_of(record.case), record.case.threads
        # A case that never started has no count of its own.
        threads = record.threads or usual.get(asked)
        if threads and threads != asked:
            axes["threads"] = f"{axes['threads']} ({threads})" if several else str(threads)
        rows.append(axes)
    return rows


def phrase(name: str, value: str) -> str:
    """One axis in running text. Values that speak for themselves go without a name."""
    if name == "threads":
        return f"{value} thread{'' if value == '1' else 's'}"
    return value if name in ("benchmark", "engine", "dtype", "device") else f"{name}={value}"


def describe(axes: Mapping[str, str]) -> str:
    return ", ".join(phrase(name, value) for name, value in axes.items() if value)


def subject(case: Case, shared: Collection[str], without: Collection[str] = ()) -> str:
    """Its name and sizes, and the settings that tell it from the run's other cases."""
    axes = {name: value for name, value in axes_of(case).items() if name not in without}
    name = axes.pop("benchmark", "" if case.family == "expr" else case.family)
    if name == WHOLE:
        name = case.family
    sizes = {key: axes.pop(key) for key in parameters_of(case) if key in axes}
    # A model's family names the sizes that vary, and an input's pattern only repeats them.
    sizes = {
        k: v for k, v in sizes.items() if not any(other in v for other in sizes if other != k)
    } or sizes
    words = [name, *(w for k, v in sizes.items() if (w := phrase(k, v)) not in name.split())]
    own = {k: v for k, v in axes.items() if k not in shared}
    settings = describe({k: v for k, v in own.items() if not is_implied(k, v)})
    return plain(", ".join(filter(None, [" ".join(filter(None, words)), settings])))


def model_name(whole: Record) -> str:
    """Without the sizes that its family ends with."""
    sizes = tuple(f"{name}=" for name in whole.case.parameters)
    return " ".join(word for word in whole.case.family.split(" ") if not word.startswith(sizes))


def circumstances(record: Record) -> dict[str, str]:
    """What its key leaves out. Every model's pass has the same key, so that includes the model."""
    model = {"model": model_name(record)} if record.case.benchmark == WHOLE else {}
    return {**model, **record.environment}


def host_name(records: Iterable[Record]) -> str:
    """The start of the digest that tells their machine from others, if they have one."""
    return next(filter(None, (record.environment.get("host") for record in records)), "")[:12]


def by_host(records: Iterable[Record]) -> list[list[Record]]:
    """The records of each machine. Figures from different machines are never pooled."""
    records = list(records)
    known = [record for record in records if _host(record)]
    partners = {r.comparison.baseline: _host(r) for r in known if r.comparison}
    hosts: dict[tuple[str, ...], list[Record]] = {}
    for record in records:
        host = _host(record)
        # A case that failed before its worker reported has no environment, and no figure either.
        if known and not host and record.time is None:
            baseline = record.comparison.baseline if record.comparison else ""
            host = partners.get(baseline) or _host(known[0])
        hosts.setdefault(host, []).append(record)
    return list(hosts.values())


def _host(record: Record) -> tuple[str, ...]:
    host = tuple(record.environment.get(name, "") for name in ("host", "cpu"))
    return host if any(host) else ()
