"""`--fastest`: each candidate's speed against its loss."""

from collections.abc import Sequence

from benchfw._core.precisions import MOST_SNR
from benchfw._reports.charts import scales
from benchfw._reports.charts.model import Point, PointChart, Series
from benchfw._reports.charts.scene import Item, Scene
from benchfw._reports.comparisons import grouped
from benchfw._reports.fastest import Outcome, outcomes, relative_time, way
from benchfw._reports.numbers import decibels


def outcomes_in(scene: Scene) -> list[tuple[Outcome, dict[str, Item]]]:
    """Each with its items, by their keys."""
    return [
        (outcome, {item.record.case.key: item for item in items})
        for items in grouped(scene.items, lambda item: item.place)
        for outcome in outcomes(item.record for item in items)
    ]


def speed_against_loss(scene: Scene) -> list[PointChart]:
    return [
        _chart(scene, outcome, [items[record.case.key] for record in outcome.timed])
        for outcome, items in outcomes_in(scene)
        if outcome.timed
    ]


def _chart(scene: Scene, outcome: Outcome, items: Sequence[Item]) -> PointChart:
    def point(item: Item) -> Point:
        record = item.record
        snr = MOST_SNR if record.snr_db is None else record.snr_db
        name, speed = way(record.case), 1 / relative_time(record)
        hover = f"{name}: {scales.multiple(speed)} as fast, {decibels(snr)}"
        is_named = record in outcome.afresh or item is items[0]
        label = (f"best: {name}" if record.best else name) if is_named else ""
        # Below 0 dB nothing of the signal is left.
        return Point(max(snr, 0), speed, hover=hover, label=label, case=item.index)

    drawn = [i for i in items if i.record.snr_db is not None or i.record is outcome.baseline]
    series = [
        Series(
            name := line[0].axes["engine"],
            scene.style("engine", name),
            tuple(map(point, line)),
            joined=False,
        )
        for line in grouped(drawn, lambda item: item.axes["engine"])
    ]
    speeds = [1 / relative_time(item.record) for item in drawn]
    notes = ["Up is faster, and right is nearer to the baseline's results. Equal ones have 200 dB."]
    if len(drawn) < len(items):
        notes.append(f"Not drawn, since their loss is not known: {len(items) - len(drawn)} ways.")
    return PointChart(
        scene.placed(outcome.subject, items[0]),
        scene.subtitle(items[:1], records=[item.record for item in items]).rpartition(" · ")[2],
        scales.linear("signal over error, dB", [MOST_SNR]),
        scales.logarithmic(f"speed over {way(outcome.baseline.case)}", speeds, scales.times, 0.12),
        tuple(series),
        boundaries=((max(outcome.min_snr, 0), f"--min-snr={outcome.min_snr:g}"),),
        notes=tuple(notes),
    )
