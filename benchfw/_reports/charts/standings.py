"""How the engines rank within each family, and the overview of a large run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from benchfw._reports.answers.wording import cases_of
from benchfw._reports.axes import phrase
from benchfw._reports.charts import scales
from benchfw._reports.charts.model import MOST_SERIES, Axis, Point, PointChart, Series
from benchfw._reports.charts.races import tuned_axes
from benchfw._reports.charts.scales import multiple
from benchfw._reports.charts.scene import Item, Scene, others
from benchfw._reports.charts.sides import axis_of, compared_lines
from benchfw._reports.comparisons import grouped
from benchfw._reports.numbers import counted, duration, percent
from benchfw._reports.ranking import Ranking, rules_for

T = TypeVar("T")
_MOST_LINES = 30


@dataclass(frozen=True)
class Family:
    """The values of one axis, ranked over one family's cases."""

    subject: str
    axis: str
    ranking: Ranking

    @property
    def ratios(self) -> dict[str, float]:
        """Each value's mean time over the fastest's, fastest first. Empty without a common case."""
        ranking = self.ranking
        if len(ranking.timed) < 2 or not ranking.common:
            return {}
        means = {v: ranking.standing(v, ranking.reference).ratio.value for v in ranking.names}
        return {value: mean / means[ranking.best] for value, mean in means.items()}


def standings(scene: Scene) -> list[Family]:
    """By engine; and by the run's own axis of comparison, where that is another."""
    items = [item for item in scene.plain_items if not item.only_raced]
    # An engine is ranked at its own best value.
    at_best = (item for item in items if item.record.best is not False)
    by_engine = grouped(at_best, lambda item: others(item, "engine", *tuned_axes(item)))
    lines = [("engine", line) for line in by_engine]
    lines += [(a, line) for line in compared_lines(items) if (a := axis_of(line[0])) != "engine"]

    def pool(entry: tuple[str, list[Item]]) -> tuple[object, ...]:
        axis, (first, *_) = entry
        return axis, first.place, first.family, axis != "device" and first.axes["device"]

    found = []
    for entries in grouped(lines, pool):
        axis, (first, *_) = entries[0]
        rows = [{i.axes.get(axis, "default"): i.record for i in line} for _, line in entries]
        if any(len(row) > 1 for row in rows):
            subject = _subject(scene, first, "device" in scene.varying and axis != "device")
            rules = rules_for(scene.hosts[first.place], scene.least_effect)
            found.append(Family(subject, axis, Ranking(rows, rules)))
    return found


def _subject(scene: Scene, item: Item, with_device: bool) -> str:
    name = f"{item.family} on {item.axes['device']}" if with_device else item.family
    return scene.placed(name, item)


def overview(scene: Scene) -> list[PointChart]:
    """A line per family: its ranking if a few things were compared, else a dot for each case."""
    kinds = [
        kind
        for kind in grouped((f for f in standings(scene) if f.ratios), lambda family: family.axis)
        if len({value for family in kind for value in family.ratios}) <= MOST_SERIES
    ]
    if not kinds:
        timed = [item for item in scene.items if item.record.time and not item.only_raced]
        families = grouped(timed, lambda item: (item.place, item.family, item.axes["device"]))
        return [_spread(scene, part, of) for part, of in _parts(families)]
    # What the user asked to compare comes before the engines.
    kinds.sort(key=lambda kind: kind[0].axis == "engine")
    return [_ranking(scene, part, of) for kind in kinds for part, of in _parts(kind)]


def _parts(lines: Sequence[T]) -> list[tuple[Sequence[T], str]]:
    """As many lines as fit one chart, each time with the end of that chart's title."""
    parts = [lines[start : start + _MOST_LINES] for start in range(0, len(lines), _MOST_LINES)]
    if len(parts) == 1:
        return [(lines, "")]
    return [(part, f", {i} of {len(parts)}") for i, part in enumerate(parts, 1)]


def _listed(
    scene: Scene,
    title: str,
    items: Sequence[Item],
    x: Axis,
    names: Sequence[str],
    axis: str,
    points: Sequence[tuple[str, Point]],
    notes: Sequence[str],
) -> PointChart:
    """`points` have a value of `axis` each, and minus the number of their line as `y`."""
    groups = grouped(points, lambda entry: entry[0])
    groups.sort(key=lambda group: scene.style(axis, group[0][0]))
    series = []
    for i, group in enumerate(groups):
        # Each keeps to its own height within the line, so that equals do not hide each other.
        lift = 0.6 * (0.5 - (i + 0.5) / len(groups))
        value = group[0][0]
        lifted = tuple(replace(point, y=point.y + lift) for _, point in group)
        series.append(Series(phrase(axis, value), scene.style(axis, value), lifted, joined=False))
    y = Axis("", 0.5 - len(names), 0.5, tuple((-i, name) for i, name in enumerate(names)))
    return PointChart(
        title, scene.subtitle(items), x, y, tuple(series), listed=True, notes=tuple(notes)
    )


def _ranking(scene: Scene, ranked: Sequence[Family], part: str) -> PointChart:
    points = [
        (value, Point(ratio, -i, hover=f"{multiple(ratio)} over {cases_of(family.ranking)}"))
        for i, family in enumerate(ranked)
        for value, ratio in family.ratios.items()
    ]
    x = scales.logarithmic(
        "time over the fastest's (less is better)", (p.x for _, p in points), scales.times
    )
    cases = (case for family in ranked for case in family.ranking.common)
    items = [scene.item_of(record) for case in cases for record in case.values()]
    names = [family.subject for family in ranked]
    axis = ranked[0].axis
    notes = [f"Geometric means over the cases of a family that have a time for every {axis}."]
    lacking = {item.family for item in scene.items} - {item.family for item in items}
    if lacking and not part:
        notes.append(f"No ranking for {', '.join(sorted(lacking))}.")
    for family in ranked:
        best = family.ranking.best
        if losses := family.ranking.ahead_of(best):
            winner, case = losses[0]
            notes.append(
                f"{family.subject}: {phrase(axis, best)} loses {len(losses):,} of "
                f"{counted(len(family.ranking.cases), 'case')}, by up to "
                f"{multiple(case.standing(best, winner).ratio.value)} to {phrase(axis, winner)}."
            )
    return _listed(scene, f"Time by {axis}{part}", items, x, names, axis, points, notes)


def _spread(scene: Scene, families: Sequence[Sequence[Item]], part: str) -> PointChart:
    items = [item for family in families for item in family]
    shares = all(item.record.limit for item in items)
    show = percent if shares else duration
    points = []
    for i, family in enumerate(families):
        for item in family:
            limit = item.record.limit
            at = limit[1] if shares and limit else item.record.us or 0
            hover = f"{show(at)}, {scene.title(item, ['engine'])}"
            points.append((item.axes["engine"], Point(at, -i, hover=hover, case=item.index)))
    values = [point.x for _, point in points]
    if shares:
        title = "Share of the ceiling reached"
        x = scales.linear("share of the bandwidth or FLOP rate", [*values, 1.0], scales.share)
    else:
        title, x = "Time per call", scales.logarithmic("time per call", values, scales.time)
    names = [_subject(scene, family[0], "device" in scene.varying) for family in families]
    return _listed(scene, title + part, items, x, names, "engine", points, ["A dot is a case."])
