"""The one chart that says the most about some runs."""

from collections import Counter
from dataclasses import replace

from benchfw._core.errors import UsageError
from benchfw._reports.captions import incomplete
from benchfw._reports.charts import breakdown, fastest, history, limits, races, sides, standings
from benchfw._reports.charts.model import MOST_SERIES, Chart, RowChart
from benchfw._reports.charts.scene import Scene
from benchfw._reports.escape import plain
from benchfw._reports.numbers import counted


def main_chart(scene: Scene) -> Chart:
    """It travels without the page, so it says itself what is wrong with the run."""
    chart = _choose(scene)
    notes = [*incomplete(scene.runs[-1]), *scene.older_cases()]
    if failures := sum(item.record.status.failed for item in scene.items):
        notes.append(f"{failures:,} of {counted(len(scene.items), 'case')} failed.")
    counts = Counter(flag for item in scene.items for flag in sides.caveats(item.record))
    # The bars side by side have footnotes of their own.
    footnoted = isinstance(chart, RowChart) and chart.reference is None
    if counts and not footnoted:
        flags = ", ".join(f"{plain(flag)} ({count:,})" for flag, count in counts.items())
        notes.append(f"Flagged cases: {flags}.")
    return replace(chart, notes=(*notes, *chart.notes))


def _choose(scene: Scene) -> Chart:
    if len(scene.runs) > 1:
        results = history.trace(scene)
        timelines = history.timelines(scene, results)
        if len(timelines) == 1 and len(scene.runs) > 2:
            return timelines[0][0]
        if changes := history.largest_changes(scene, results):
            return changes
    for charts_of in (fastest.speed_against_loss, races.races, breakdown.where_time_goes):
        if charts := charts_of(scene):
            return charts[0]
    pages = sides.side_by_side(scene)
    if not pages:
        raise UsageError("nothing to draw: no case has a time; see why with `benchfw report RUN`")
    sweeps = limits.sweeps(scene)
    if len(sweeps) == 1 and sides.about_bandwidth(sides.compared_lines(scene.items)):
        drawn = [len(s.points) for s in sweeps[0].series if not (s.guide or s.kernel)]
        # A sweep is the main chart only if it leaves nothing out.
        if len(drawn) <= MOST_SERIES and sum(drawn) == sum(bool(i.record.us) for i in scene.items):
            return sweeps[0]
    if len(pages) == 1:
        return pages[0][0]
    return standings.overview(scene)[0]
