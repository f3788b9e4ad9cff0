"""`--best`: each value's time over the best value's, as they were in the race."""

from collections.abc import Iterator, Sequence
from enum import StrEnum

from benchfw._reports.axes import split_axes
from benchfw._reports.charts import scales
from benchfw._reports.charts.model import Mark, Row, RowChart
from benchfw._reports.charts.scene import Item, Scene, numbered, others, words
from benchfw._reports.charts.sides import MOST_MARKS
from benchfw._reports.comparisons import grouped
from benchfw._reports.escape import plain
from benchfw._reports.numbers import percent
from benchfw._results.records import Estimate

_Race = list[Item]


class Placing(StrEnum):
    BEST = "best"
    AS_GOOD = "as good"
    SLOWER = "slower"


_STYLES = {Placing.BEST: 0, Placing.AS_GOOD: 0, Placing.SLOWER: 5}


def placing(scene: Scene, item: Item) -> Placing | None:
    """None for a case that was in no race, or has failed."""
    record = item.record
    if not (item.raced and record.time):
        return None
    if record.best:
        return Placing.BEST
    if record.is_as_good(_least_effect(scene, item)):
        return Placing.AS_GOOD
    return Placing.SLOWER if record.over_best else None


def result(scene: Scene, item: Item) -> tuple[str, float | None]:
    """How it did in its race, in words and as its time over the best value's."""
    placed = placing(scene, item)
    if placed is None:
        return "", None
    if placed is Placing.BEST:
        return str(placed), 1.0
    ratio = item.record.over_best or 1.0
    text = scales.multiple(ratio)
    return f"{text} ({placed})" if placed is Placing.AS_GOOD else text, ratio


def _least_effect(scene: Scene, item: Item) -> float:
    """That of its own run, which decided when the race was over."""
    return scene.runs[item.place[0]].info.least_effect


def tuned_axes(item: Item) -> list[str]:
    return [plain(name) for name in item.record.tuned]


def races(scene: Scene) -> list[RowChart]:
    raced = (item for item in scene.items if item.raced)
    every = grouped(raced, lambda item: others(item, *tuned_axes(item)))
    decided = (race for race in every if any(placing(scene, item) for item in race))
    alike = grouped(decided, lambda race: (race[0].place, race[0].family, race[0].record.tuned))
    pages = [page for group in alike for page in _pages(group)]
    titles = numbered([_title(scene, page[0][0]) for page in pages], "{name}, {number} of {count}")
    return [_chart(scene, page, title) for page, title in zip(pages, titles, strict=True)]


def _pages(group: Sequence[_Race]) -> Iterator[list[_Race]]:
    """A race is never split, so that its best value is always in sight."""
    page: list[_Race] = []
    for race in group:
        if page and sum(map(len, page)) + len(race) > MOST_MARKS:
            yield page
            page = []
        page.append(race)
    yield page


def _title(scene: Scene, item: Item) -> str:
    return scene.placed(f"{item.family}: the race for {', '.join(tuned_axes(item))}", item)


def _chart(scene: Scene, page: Sequence[_Race], title: str) -> RowChart:
    items = [item for race in page for item in race]
    shared, _ = split_axes([item.axes for item in items])
    tuned = tuned_axes(items[0])

    def mark(item: Item) -> Mark:
        name = words({axis: item.axes.get(axis, "default") for axis in tuned})
        placed, (text, ratio) = placing(scene, item), result(scene, item)
        if placed is None or ratio is None:
            text = "no result" if item.record.time else str(item.record.status)
            return Mark(name, _STYLES[Placing.SLOWER], text, case=item.index)
        return Mark(name, _STYLES[placed], text, Estimate(ratio, ratio, ratio), case=item.index)

    rows = [Row(words(race[0].axes, {*shared, *tuned}), tuple(map(mark, race))) for race in page]
    ratios = (mark.value.value for row in rows for mark in row.marks if mark.value)
    axis = scales.logarithmic("time over the best value's", [1.0, *ratios], scales.times)
    notes = (f"as good: within {percent(_least_effect(scene, items[0]))} of the best in the race.",)
    subtitle = scene.subtitle(items, title)
    return RowChart(title, subtitle, "Race", axis, tuple(rows), reference=1.0, notes=notes)
