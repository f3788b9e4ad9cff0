"""Where a model's time goes."""

from benchfw._reports.captions import revision_lines
from benchfw._reports.charts import scales
from benchfw._reports.charts.model import Mark, Row, RowChart
from benchfw._reports.charts.scene import Scene, dotted
from benchfw._reports.choices import full_name
from benchfw._reports.escape import plain
from benchfw._reports.numbers import counted, duration, percent
from benchfw._results.model import Breakdown, Op, breakdowns
from benchfw._results.records import Estimate

_MOST_BARS = 30
_MEMORY, _COMPUTE, _UNTIMED = 0, 1, 5


def models(scene: Scene) -> list[Breakdown]:
    """Each model as it last ran. `Scene.item_of` leads from its records to the table."""
    return [model for _, model in _latest(scene)]


def _latest(scene: Scene) -> list[tuple[int, Breakdown]]:
    """With the index of its run, the last run's first."""
    found: dict[tuple[str, str], tuple[int, Breakdown]] = {}
    for index, run in reversed(list(enumerate(scene.runs))):
        for model in breakdowns(run.records):
            found.setdefault((model.whole.case.family, model.whole.case.key), (index, model))
    return list(found.values())


def shares(scene: Scene) -> dict[str, float]:
    """Each op's share of its pass, by `Case.key`. Only the setting that the pass ran on has one."""
    return {op.own.case.key: op.share for model in reversed(models(scene)) for op in model.ops}


def where_time_goes(scene: Scene) -> list[RowChart]:
    return [_chart(scene, run, model) for run, model in _latest(scene) if model.whole.us]


def _chart(scene: Scene, run: int, model: Breakdown) -> RowChart:
    whole = model.whole.us or 0

    def bar(op: Op) -> Mark:
        record, calls, limit = op.own, op.own.calls or 0, op.own.limit
        low, high = (share * whole for share in record.model_share_interval or [op.share] * 2)
        value = Estimate(op.us, min(low, op.us), max(high, op.us))
        to_win = f"{duration(op.to_win_us)} to win" if op.limit_share else "no limit known"
        to_win = record.status if record.status.failed else to_win
        style = (_COMPUTE if limit and limit[0] == "compute" else _MEMORY) if limit else _UNTIMED
        name = plain(dotted(full_name(op), record.arguments))
        text = dotted(percent(op.share), counted(calls, "call"), to_win)
        return Mark(name, style, text, value, case=scene.item_of(record).index)

    ranked = [op for op in model.ops if not op.own.minor]
    marks = list(map(bar, ranked[:_MOST_BARS]))
    if rest := [*ranked[_MOST_BARS:], *(op for op in model.ops if op.own.minor)]:
        us = (share := sum(op.share for op in rest)) * whole
        name = f"the other {counted(len(rest), 'op')}"
        marks.append(Mark(name, _UNTIMED, percent(share), Estimate(us, us, us)))
    ends = [mark.value.high for mark in marks if mark.value]
    case = model.whole.case
    subject = plain(f"{case.family} in {case.revision}" if case.revision else case.family)
    if run != len(scene.runs) - 1:
        subject += f" ({scene.names[run]})"
    explained = percent(model.explained)
    notes = (
        f"The bars explain {explained} of the pass of {duration(whole)}.",
        "Memory limits a blue op, and compute an orange one. A grey one has no time or no limit.",
        *revision_lines([model.whole]),
    )
    subtitle = scene.subtitle([scene.item_of(model.whole)], "model", [model.whole])
    axis = scales.linear("time of all calls in a pass", ends, scales.time)
    title = f"{subject}: where the time goes"
    return RowChart(title, subtitle, "Time", axis, (Row("", tuple(marks)),), notes=notes)
