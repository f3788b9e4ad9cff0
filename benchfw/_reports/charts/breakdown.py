"""Where a model's time goes."""

from benchfw._reports.charts import scales
from benchfw._reports.charts.model import Mark, Row, RowChart
from benchfw._reports.charts.scene import Scene, dotted
from benchfw._reports.choices import label, whereabouts
from benchfw._reports.escape import plain
from benchfw._reports.numbers import counted, duration, percent
from benchfw._results.model import Breakdown, Op, breakdowns
from benchfw._results.records import Estimate

_MOST_BARS = 30
_MEMORY, _COMPUTE, _UNTIMED = 0, 1, 5


def models(scene: Scene) -> list[Breakdown]:
    return breakdowns(scene.runs[-1].records)


def where_time_goes(scene: Scene) -> list[RowChart]:
    return [_chart(scene, model) for model in models(scene) if model.whole.us]


def _chart(scene: Scene, model: Breakdown) -> RowChart:
    items = {item.record.case.key: item for item in scene.items}
    whole = model.whole.us or 0

    def bar(op: Op) -> Mark:
        record, calls, limit = op.own, op.own.calls or 0, op.own.limit
        low, high = (share * whole for share in record.model_share_interval or [op.share] * 2)
        value = Estimate(op.us, min(low, op.us), max(high, op.us))
        to_win = f"{duration(op.to_win_us)} to win" if op.limit_share else "no limit known"
        to_win = record.status if record.status.failed else to_win
        style = (_COMPUTE if limit and limit[0] == "compute" else _MEMORY) if limit else _UNTIMED
        name = plain(dotted(label(op), record.case.benchmark, whereabouts(record)))
        text = dotted(percent(op.share), counted(calls, "call"), to_win)
        return Mark(name, style, text, value, case=items[record.case.key].index)

    ranked = [op for op in model.ops if not op.own.minor]
    marks = list(map(bar, ranked[:_MOST_BARS]))
    if rest := [*ranked[_MOST_BARS:], *(op for op in model.ops if op.own.minor)]:
        us = (share := sum(op.share for op in rest)) * whole
        name = f"the other {counted(len(rest), 'op')}"
        marks.append(Mark(name, _UNTIMED, percent(share), Estimate(us, us, us)))
    ends = [mark.value.high for mark in marks if mark.value]
    family, revision = items[model.whole.case.key].family, model.whole.case.revision
    title = f"{family}{f' in {revision}' if revision else ''}: where the time goes"
    explained = percent(model.explained)
    notes = (
        f"The bars explain {explained} of the pass of {duration(whole)}.",
        "Memory limits a blue op, and compute an orange one. A grey one has no time or no limit.",
    )
    subtitle = scene.subtitle([items[model.whole.case.key]], "model")
    axis = scales.linear("time of all calls in a pass", ends, scales.time)
    return RowChart(title, subtitle, "Time", axis, (Row("", tuple(marks)),), notes=notes)
