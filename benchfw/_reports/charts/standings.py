"""How the engines rank within each family, and the overview of a large run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TypeVar

from benchfw._reports.axes import phrase
from benchfw._reports.charts import scales
from benchfw._reports.charts.model import MOST_SERIES, Axis, Point, PointChart, Series
from benchfw._reports.charts.races import tuned_axes
from benchfw._reports.charts.scales import multiple
from benchfw._reports.charts.scene import Item, Scene, grouped, others
from benchfw._reports.charts.sides import axis_of, compared_lines
from benchfw._reports.comparisons import is_baseline, ratio_of
from benchfw._reports.numbers import counted, duration, percent
from benchfw._results.records import Estimate, Verdict
from benchfw._results.statistics import verdict

T = TypeVar("T")
_MOST_LINES = 30


@dataclass(frozen=True)
class Upset:
    """A case in which another value is surely faster than the one that leads its family."""

    value: str
    item: Item
    #: The leader's time over this one's.
    ratio: Estimate


@dataclass(frozen=True)
class Standing:
    """The values of one axis in one family, over the cases that all of them ran."""

    subject: str
    axis: str
    #: Each value's geometric mean time over the fastest's, fastest first.
    ratios: Mapping[str, Estimate]
    #: Each of the others against the fastest: slower, the same, or unclear.
    verdicts: Mapping[str, Verdict]
    #: The cases that the means are over, and how many there are in the family.
    lines: Sequence[Mapping[str, Item]]
    total: int
    #: Values that have no time in this family.
    left_out: tuple[str, ...]
    #: The largest first. They include cases that the means leave out.
    upsets: Sequence[Upset] = ()

    @property
    def leaders(self) -> tuple[str, ...]:
        """The fastest, and those that are not surely slower."""
        return tuple(v for v in self.ratios if self.verdicts.get(v) is not Verdict.SLOWER)

    @property
    def over(self) -> str:
        if len(self.lines) < self.total:
            return f"the {len(self.lines):,} of {self.total:,} cases that all ran"
        return counted(self.total, "case")


def standings(scene: Scene) -> list[Standing]:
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
        rows = [{item.axes.get(axis, "default"): item for item in line} for _, line in entries]
        if any(len(row) > 1 for row in rows):
            subject = _subject(scene, first, "device" in scene.varying and axis != "device")
            found.append(_standing(scene, subject, axis, rows))
    return found


def _subject(scene: Scene, item: Item, with_device: bool) -> str:
    name = f"{item.family} on {item.axes['device']}" if with_device else item.family
    return scene.placed(name, item)


def _standing(
    scene: Scene, subject: str, axis: str, rows: Sequence[Mapping[str, Item]]
) -> Standing:
    timed = [{value: item for value, item in row.items() if item.record.time} for row in rows]
    ran = {value: None for row in timed for value in row}
    left_out = tuple({value: None for row in rows for value in row if value not in ran})
    common = [row for row in timed if len(row) == len(ran) > 1]
    if not common:
        return Standing(subject, axis, {}, {}, (), len(rows), left_out)
    levels = [_levels(row, axis) for row in common]
    means = {value: fmean(math.log(level[value].value) for level in levels) for value in ran}
    best, *rest = sorted(means, key=means.__getitem__)
    ratios = {best: Estimate(1.0, 1.0, 1.0)}
    # The leader's time over each other's. It is from their own samples, where two ratios to the
    # baseline would count the baseline's noise twice.
    errors: dict[str, list[float]] = {value: [] for value in rest}
    upsets, assumed = [], False
    for row in (row for row in timed if best in row):
        ranking = scene.ranking(list(row.values()))
        against = {v: ranking.standing(row[best].record, row[v].record) for v in row if v != best}
        if len(row) == len(ran):
            for value, each in against.items():
                errors[value].append(math.log(each.ratio.high / each.ratio.low) / 2)
                assumed |= each.ratio.assumed
        ahead = [
            Upset(v, row[v], s.ratio) for v, s in against.items() if s.verdict is Verdict.SLOWER
        ]
        upsets += sorted(ahead, key=lambda upset: -upset.ratio.value)[:1]
    for value in rest:
        # Every case has processes of its own, so their errors add in quadrature.
        centre, half = means[value] - means[best], math.hypot(*errors[value]) / len(levels)
        mean, low, high = (math.exp(centre + step) for step in (0, -half, half))
        ratios[value] = Estimate(mean, low, high, assumed)
    verdicts = {value: verdict(ratios[value], scene.least_effect) for value in rest}
    upsets.sort(key=lambda upset: -upset.ratio.value)
    return Standing(subject, axis, ratios, verdicts, common, len(rows), left_out, upsets)


def _levels(row: Mapping[str, Item], axis: str) -> dict[str, Estimate]:
    """The paired ratios if all have one, which are what the table shows; else the times."""
    ratios = {
        value: ratio
        for value, item in row.items()
        if axis_of(item) == axis
        and (ratio := Estimate(1, 1, 1) if is_baseline(item.record) else ratio_of(item.record))
    }
    if len(ratios) == len(row):
        return ratios
    return {value: time for value, item in row.items() if (time := item.record.time)}


def overview(scene: Scene, ranked: Sequence[Standing]) -> list[PointChart]:
    """A line per family: its ranking if a few things were compared, else a dot for each case."""
    kinds = [
        kind
        for kind in grouped((s for s in ranked if s.ratios), lambda standing: standing.axis)
        if len({value for standing in kind for value in standing.ratios}) <= MOST_SERIES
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


def _ranking(scene: Scene, ranked: Sequence[Standing], part: str) -> PointChart:
    points = [
        (value, Point(ratio.value, -i, hover=f"{multiple(ratio.value)} over {standing.over}"))
        for i, standing in enumerate(ranked)
        for value, ratio in standing.ratios.items()
    ]
    x = scales.logarithmic(
        "time over the fastest's (less is better)", (p.x for _, p in points), scales.times
    )
    items = [item for standing in ranked for line in standing.lines for item in line.values()]
    names = [standing.subject for standing in ranked]
    axis = ranked[0].axis
    notes = [f"Geometric means over the cases of a family that have a time for every {axis}."]
    lacking = {item.family for item in scene.items} - {item.family for item in items}
    if lacking and not part:
        notes.append(f"No ranking for {', '.join(sorted(lacking))}.")
    for standing in (standing for standing in ranked if standing.upsets):
        first, best = standing.upsets[0], phrase(axis, next(iter(standing.ratios)))
        notes.append(
            f"{standing.subject}: {best} loses {len(standing.upsets):,} of "
            f"{counted(standing.total, 'case')}, by up to {multiple(first.ratio.value)} "
            f"to {phrase(axis, first.value)}."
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
