"""What a report is about: each case's latest result, and the words that tell cases apart."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from benchfw._core.case import SETTINGS, is_implied
from benchfw._reports.axes import by_host, host_name, parameters_of, phrase, shown_axes, split_axes
from benchfw._reports.captions import short_commit
from benchfw._reports.charts.scales import multiple
from benchfw._reports.choices import full_name
from benchfw._reports.comparisons import grouped, with_speed_if_ok
from benchfw._reports.escape import plain
from benchfw._reports.numbers import counted
from benchfw._results.model import Op
from benchfw._results.records import Estimate, Record, Run, Verdict


@dataclass(frozen=True, eq=False)
class Item:
    """A record that is shown."""

    #: Its place in `Scene.items`.
    index: int
    record: Record
    axes: Mapping[str, str]
    #: The index of its run, and of its host in that run. Figures are pooled only within one place.
    place: tuple[int, int]

    @property
    def family(self) -> str:
        return plain(self.record.case.family or self.record.case.benchmark)

    @property
    def is_op(self) -> bool:
        """Whether it is one of a model's ops."""
        return bool(self.record.calls)

    @property
    def raced(self) -> bool:
        """Whether it is one of the values that `--best` chose from."""
        return self.record.best is not None and not self.record.is_candidate

    @property
    def only_raced(self) -> bool:
        """Whether it lost, and was not timed again with the winner.

        The machine may have changed speed in between, so only `over_best` compares the two.
        """
        return self.raced and not self.record.best and self.record.comparison is None


class Scene:
    """The runs that a page or a chart shows, with the latest result of each case."""

    def __init__(self, named_runs: Sequence[tuple[str, Run]]) -> None:
        """`named_runs` has each run with the name of its file."""
        if all(_started(run) for _, run in named_runs):
            named_runs = sorted(named_runs, key=lambda named: _started(named[1]))
        self.runs = [
            replace(run, records=tuple(map(with_speed_if_ok, run.records))) for _, run in named_runs
        ]
        self.names = _run_names(named_runs)
        self.least_effect = self.runs[-1].info.least_effect

        latest = {r.case.key: i for i, run in enumerate(self.runs) for r in run.records}
        self.hosts = {
            (i, j): records
            for i, run in reversed(list(enumerate(self.runs)))
            for j, records in enumerate(by_host(r for r in run.records if latest[r.case.key] == i))
        }
        placed = [(place, record) for place, records in self.hosts.items() for record in records]
        rows = shown_axes([record for _, record in placed])
        self.items = [
            Item(i, record, _readable(record, axes), place)
            for i, ((place, record), axes) in enumerate(zip(placed, rows, strict=True))
        ]
        self._by_key = {item.record.case.key: item for item in self.items}
        #: Without the candidates of `--fastest`, which have their own answers and chart.
        self.plain_items = [item for item in self.items if not item.record.is_candidate]
        self.shared, self.varying = split_axes([item.axes for item in self.items])
        self._shared_by_ops, _ = split_axes([item.axes for item in self.items if item.is_op])
        self.places = {place: self._place_name(place) for place in self.hosts}
        self._styles: dict[tuple[str, str], int] = {}
        self._counts: dict[str, int] = {}
        for item in self.items:
            self.style("engine", item.axes["engine"])

    def _place_name(self, place: tuple[int, int]) -> str:
        """As much of the run and the host as tells places apart."""
        parts = [self.names[place[0]]] if place[0] != len(self.runs) - 1 else []
        if (place[0], 1) in self.hosts:
            host = host_name(self.hosts[place])
            parts.append(f"host {host or place[1] + 1}")
        return plain(", ".join(parts))

    def item_of(self, record: Record) -> Item:
        """The latest result of a record's case. The record may be from any of the runs."""
        return self._by_key[record.case.key]

    def older_cases(self) -> list[str]:
        """A sentence if some of the cases are from an earlier run than the last."""
        if not (older := sum(item.place[0] != len(self.runs) - 1 for item in self.items)):
            return []
        return [
            f"The last run lacks {counted(older, 'case')}. Where one is shown, "
            "it is as it last ran, under the name of that run."
        ]

    def style(self, axis: str, value: str) -> int:
        """A value keeps its colour and shape in every chart."""
        if (axis, value) not in self._styles:
            self._styles[axis, value] = self._counts.get(axis, 0)
            self._counts[axis] = self._styles[axis, value] + 1
        return self._styles[axis, value]

    def title(self, item: Item, without: Collection[str] = ()) -> str:
        """The case, by the axes on which others differ from it."""
        return self.placed(words(self.own_axes(item), without), item)

    def own_axes(self, item: Item) -> dict[str, str]:
        """Its benchmark, and the axes on which other cases differ; for an op, other ops."""
        shared = self._shared_by_ops if item.is_op else self.shared
        return {k: v for k, v in item.axes.items() if k == "benchmark" or k not in shared}

    def placed(self, text: str, item: Item) -> str:
        return f"{text} ({name})" if (name := self.places[item.place]) else text

    def subtitle(
        self, items: Sequence[Item], title: str = "", records: Sequence[Record] = ()
    ) -> str:
        """What the cases of one chart share, and the hardware of `records` or else their own."""
        shared, _ = split_axes([item.axes for item in items])
        needless = [name for name, value in shared.items() if is_implied(name, value)]
        if shared.get("benchmark", "") in title:
            needless.append("benchmark")
        return dotted(
            words(shared, needless), _hardware(records or [item.record for item in items])
        )


def _readable(record: Record, axes: Mapping[str, str]) -> dict[str, str]:
    """A model's op is named by its layer. Its parameters, `A` and `B`, exist only in its file."""
    if record.calls:
        generated = parameters_of(record.case)
        axes = {name: value for name, value in axes.items() if name not in generated}
        axes["benchmark"] = full_name(Op(record, ()))
    return {plain(name): plain(value) for name, value in axes.items()}


def _started(run: Run) -> float:
    try:
        moment = datetime.fromisoformat(run.info.started)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return 0.0


def _run_names(named_runs: Sequence[tuple[str, Run]]) -> list[str]:
    """The label, else the commit, else the file; numbered where two would be alike."""
    names = [
        plain(run.info.label or short_commit(run.info.commit or "", 8) or file)
        for file, run in named_runs
    ]
    return numbered(names, "{name} #{number}")


def numbered(names: Sequence[str], form: str) -> list[str]:
    """Names that occur more than once are written in `form`, with their `number` and `count`."""
    distinct = list(names)
    for places in grouped(range(len(names)), names.__getitem__):
        if len(places) > 1:
            for number, i in enumerate(places, 1):
                distinct[i] = form.format(name=names[i], number=number, count=len(places))
    return distinct


def others(item: Item, *axes: str) -> Hashable:
    """What the items that differ from this one only on `axes` have in common."""
    return item.place, frozenset((k, v) for k, v in item.axes.items() if k not in axes)


def words(axes: Mapping[str, str], without: Collection[str] = ()) -> str:
    """Such as `layernorm N=8 C=32, pt, 2 threads`."""
    kept = [name for name in axes if name not in without]
    parts = [" ".join(phrase(name, axes[name]) for name in kept if name not in SETTINGS)]
    parts += [phrase(name, axes[name]) for name in kept if name in SETTINGS]
    return ", ".join(filter(None, parts))


def dotted(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))


def _hardware(records: Sequence[Record]) -> str:
    names = (r.environment.get("cpu" if r.case.device == "cpu" else "gpu") for r in records)
    return plain(", ".join(dict.fromkeys(filter(None, names))))


def ratio_text(ratio: Estimate, verdict: Verdict | None) -> str:
    return f"{multiple(ratio.value)} ({verdict})" if verdict else multiple(ratio.value)
