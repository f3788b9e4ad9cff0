"""Each case over several runs: its steps, and what else changed when."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from benchfw._reports.axes import circumstances
from benchfw._reports.captions import same_between_runs, short_commit
from benchfw._reports.charts import scales
from benchfw._reports.charts.model import (
    MOST_SERIES,
    Axis,
    Mark,
    Point,
    PointChart,
    Row,
    RowChart,
    Series,
)
from benchfw._reports.charts.scales import multiple
from benchfw._reports.charts.scene import Item, Scene, dotted, ratio_text
from benchfw._reports.charts.sides import (
    MOST_MARKS,
    axis_of,
    compared_lines,
    kernel_words,
    side_axes,
    side_name,
    split_line,
)
from benchfw._reports.comparisons import grouped
from benchfw._reports.escape import plain
from benchfw._reports.numbers import counted, duration
from benchfw._results.compare import DRIFT, compare_runs
from benchfw._results.records import Estimate, Record, Run, Verdict

_ARROWS: Mapping[Verdict | None, str] = {Verdict.SLOWER: "▲", Verdict.FASTER: "▼"}
#: Not `host`: a CI service lends another machine of the same kind to every run.
_HARDWARE = ("cpu", "cores", "gpu")
_MOST_NOTED = 4
#: More steps than this may not all find room for a label, so the notes list them too.
_MOST_LABELS_THAT_FIT = 4


@dataclass(frozen=True, eq=False)
class CaseInRun:
    """A case in one run, compared with its last time on the same hardware."""

    run: int
    record: Record
    before: "CaseInRun | None" = None
    ratio: Estimate | None = None
    verdict: Verdict | None = None
    regression: "Regression | None" = None


@dataclass(frozen=True)
class Regression:
    """A step that was surely slower, in this run or an earlier one, and has not been undone."""

    #: The last result before the step, and the run and the record that took it.
    good: CaseInRun
    began: int
    first: Record
    #: The time now over the good one. Noise can leave it unclear without clearing the case.
    ratio: Estimate
    sure: bool = True


#: Each case's results in order, by `Case.key`.
History = Mapping[str, Sequence[CaseInRun]]


def _hardware(record: Record) -> tuple[str | None, ...]:
    return tuple(map(record.environment.get, _HARDWARE))


def trace(scene: Scene) -> History:
    history: dict[str, list[CaseInRun]] = {}
    # By case and hardware; and by case alone for a failure, which may not know its hardware.
    timed: dict[tuple[str, object], CaseInRun] = {}
    for index, run in enumerate(scene.runs):
        earlier = {
            record.case.key: result
            for record in run.records
            if (result := timed.get((record.case.key, record.time and _hardware(record))))
        }
        steps = _judged(scene, earlier, run)
        good = {key: v.regression.good for key, v in earlier.items() if v.regression}
        since = _judged(scene, good, run)
        for record in run.records:
            key = record.case.key
            result = CaseInRun(index, record, earlier.get(key), *steps.get(key, (None, None)))
            result = replace(result, regression=_regression(result, *since.get(key, (None, None))))
            history.setdefault(key, []).append(result)
            if record.time:
                timed[key, _hardware(record)] = timed[key, None] = result
    return history


def _judged(
    scene: Scene, earlier: Mapping[str, CaseInRun], run: Run
) -> dict[str, tuple[Estimate | None, Verdict | None]]:
    old = replace(run, records=tuple(result.record for result in earlier.values()))
    changes = compare_runs(old, run, scene.least_effect).changes if earlier else ()
    return {change.case.key: (change.ratio, change.verdict) for change in changes}


def _regression(
    result: CaseInRun, ratio: Estimate | None, verdict: Verdict | None
) -> Regression | None:
    """`ratio` and `verdict` are against the time before the regression that the case last had."""
    earlier = result.before.regression if result.before else None
    if earlier and ratio and verdict is Verdict.SLOWER:
        return replace(earlier, ratio=ratio, sure=True)
    if result.before and result.ratio and result.verdict is Verdict.SLOWER:
        return Regression(result.before, result.run, result.record, result.ratio)
    if earlier and ratio and ratio.value > 1 + DRIFT:
        return replace(earlier, ratio=ratio, sure=False)
    return None


def regressions(scene: Scene, history: History) -> list[tuple[Item, Regression]]:
    """Those of the cases' latest results, the sure and the large ones first."""
    found = [(item, each) for item in scene.items if (each := latest(history, item).regression)]
    return sorted(found, key=lambda pair: (not pair[1].sure, -pair[1].ratio.value))


def latest(history: History, item: Item) -> CaseInRun:
    return history[item.record.case.key][-1]


def changes(old: Record, new: Record) -> list[str]:
    """What else differs between two results of one case.

    A case that failed early knows little of its environment, so an absent fact is no change.
    """
    before, after = circumstances(old), circumstances(new)
    names = [name for name in after if before.get(name, after[name]) != after[name]]
    facts = [
        (name, before[name], after[name]) for name in names if name not in ("host", "inherited")
    ]
    if "inherited" in names:
        was, now = _variables(before["inherited"]), _variables(after["inherited"])
        differing = sorted(name for name in was | now if was.get(name) != now.get(name))
        facts += [(name, was.get(name, "unset"), now.get(name, "unset")) for name in differing]
    said = [f"{name} {first} → {then}" for name, first, then in facts]
    if any(name in _HARDWARE for name in names):
        said.insert(0, "other hardware")
    elif "host" in names:
        said.append("other host")
    if old.commit and new.commit and old.commit != new.commit:
        commits = f"{short_commit(old.commit)} → {short_commit(new.commit)}"
        said.append(f"revision {new.case.revision} {commits}")
    if old.source and new.source and old.source != new.source:
        said.append("benchmark edited")
    return [plain(text) for text in said]


def _variables(inherited: str) -> dict[str, str]:
    """From `A=1 'B=x y'`, or `none`."""
    try:
        words = shlex.split(inherited)
    except ValueError:  # A saved run can hold any text.
        words = inherited.split()
    pairs = (word.partition("=") for word in words)
    return {name: value or "empty" for name, equals, value in pairs if equals}


def _changes(results: Sequence[CaseInRun]) -> Iterator[tuple[int, list[str]]]:
    known = results[0].record
    for result in results[1:]:
        if said := changes(known, result.record):
            yield result.run, said
        environment = {**known.environment, **result.record.environment}
        source, commit = result.record.source or known.source, result.record.commit or known.commit
        known = replace(known, environment=environment, source=source, commit=commit)


def changes_by_run(lines: Sequence[Sequence[CaseInRun]]) -> dict[int, list[str]]:
    found: dict[int, dict[str, None]] = {}
    for results in lines:
        for run, said in _changes(results):
            found.setdefault(run, {}).update(dict.fromkeys(said))
    return {run: list(found[run]) for run in sorted(found)}


def timelines(scene: Scene, history: History) -> list[tuple[PointChart, Sequence[Item]]]:
    """A chart for each comparison that was timed more than once. Those with steps come first."""
    lines = [part for line in compared_lines(scene.items) for part in split_line(line, MOST_SERIES)]

    def repeated(item: Item) -> bool:
        results = history[item.record.case.key]
        return len(results) > 1 and any(result.record.time for result in results)

    lines = [line for line in lines if any(map(repeated, line))]

    def largest_step(line: Sequence[Item]) -> float:
        results = (result for item in line for result in history[item.record.case.key])
        steps = (abs(math.log(v.ratio.value)) for v in results if v.ratio and v.verdict in _ARROWS)
        return max(steps, default=0.0)

    lines.sort(key=largest_step, reverse=True)
    return [(_timeline(scene, history, line), line) for line in lines]


def _timeline(scene: Scene, history: History, line: Sequence[Item]) -> PointChart:
    axis, differing = axis_of(line[0]), side_axes(line)
    own = [history[item.record.case.key] for item in line]
    series, notes = [], []
    for item, results in zip(line, own, strict=True):
        name, style = side_name(item, differing), scene.style(axis, item.axes.get(axis, "default"))
        series.append(Series(name, style, tuple(_points(scene, name, results))))
        if any(result.record.time and result.record.kernel for result in results):
            points = tuple(_points(scene, name, results, kernel=True))
            series.append(Series(name, style, points, kernel=kernel_words(item.record)))
        for alike in grouped((v for v in results if not v.record.time), lambda v: v.record.status):
            runs = ", ".join(scene.names[result.run] for result in alike)
            notes.append(f"{name}: {alike[0].record.status} in {runs}")
    changed = changes_by_run(own)
    notes += [f"{scene.names[run]}: {'; '.join(said)}" for run, said in changed.items()]
    steps = sorted((p for s in series for p in s.points if p and p.label), key=lambda p: p.x)
    if len(steps) > _MOST_LABELS_THAT_FIT:
        for in_one_run in grouped(steps, lambda point: point.x):
            labels = ", ".join(point.label for point in in_one_run)
            notes.append(f"{scene.names[int(in_one_run[0].x)]}: {labels}")
    results = [result for results in own for result in results]
    runs_seen = sorted({result.run for result in results})
    ticks = tuple((run, scene.names[run]) for run in runs_seen)
    x = Axis("run", runs_seen[0] - 0.5, runs_seen[-1] + 0.5, ticks)
    ends = [end for s in series for p in s.points if p for end in (p.low, p.high) if end]
    arrows = "".join(
        a for verdict, a in _ARROWS.items() if any(v.verdict is verdict for v in results)
    )
    title = f"{arrows} {scene.title(line[0], differing) or line[0].family}".strip()
    return PointChart(
        title,
        scene.subtitle(line, title, [result.record for result in results]),
        x,
        scales.logarithmic("time per call", ends, scales.time, room=0.14),
        tuple(series),
        boundaries=tuple(
            (run - 0.5, f"{said[0]}, …" if len(said) > 1 else said[0])
            for run, said in changed.items()
        ),
        notes=tuple(notes),
    )


def _points(
    scene: Scene, name: str, results: Sequence[CaseInRun], kernel: bool = False
) -> Iterator[Point | None]:
    """A step is marked once, on the loop's time."""
    previous = None
    for result in results:
        time = result.record.as_kernel().time if kernel else result.record.time
        if not time or (previous and result.before is not previous):
            yield None
        previous = result
        if time:
            step = label = ""
            if result.ratio and not kernel:
                step = ratio_text(result.ratio, result.verdict)
                if arrow := _ARROWS.get(result.verdict):
                    label = f"{arrow} {name} {multiple(result.ratio.value)}"
            hover = dotted(duration(time.value), step, scene.names[result.run])
            yield Point(result.run, time.value, time.measured.low, time.measured.high, hover, label)


def largest_changes(scene: Scene, history: History) -> RowChart | None:
    """The last run against those before it: what stopped working, then the sure changes."""
    last = len(scene.runs) - 1
    held = [
        (item, v) for item in scene.items if (v := latest(history, item)).run == last and v.before
    ]
    if not any(result.ratio for _, result in held):
        return None

    def weight(result: CaseInRun) -> tuple[bool, float]:
        size = abs(math.log(result.ratio.value)) if result.ratio else math.inf
        return result.ratio is None or result.verdict in _ARROWS, size

    shown = sorted(held, key=lambda pair: weight(pair[1]), reverse=True)[:MOST_MARKS]
    shown.sort(key=lambda pair: -pair[1].ratio.value if pair[1].ratio else -math.inf)
    marks = []
    for item, result in shown:
        text = f"now {item.record.status}"
        if result.ratio and item.record.us:
            judged = f"{_ARROWS.get(result.verdict, '')} {ratio_text(result.ratio, result.verdict)}"
            text = dotted(duration(item.record.us), judged.strip())
        style = scene.style("engine", item.axes["engine"])
        ratio = result.ratio and result.ratio.measured
        marks.append(Mark(scene.title(item), style, text, ratio, case=item.index))
    ends = [end for mark in marks if mark.value for end in (mark.value.low, mark.value.high)]
    olds = {result.before.run for _, result in held if result.before}
    old = scene.names[olds.pop()] if len(olds) == 1 else "each case's last time"
    verdicts = grouped((result.verdict or "without a time now" for _, result in held), str)
    notes = [
        ", ".join(f"{len(alike):,} {alike[0]}" for alike in verdicts)
        + f". Intervals allow for {DRIFT:.0%} drift between runs."
    ]
    if any(result.verdict is Verdict.SAME for _, result in held):
        notes.append(same_between_runs(scene.least_effect))
    lasting = [pair for pair in regressions(scene, history) if pair[1].began < last]
    notes += [
        f"{'Still' if each.sure else 'Perhaps still'} slower since {scene.names[each.began]}: "
        f"{scene.title(item)}, {multiple(each.ratio.value)} its time before."
        for item, each in lasting[:_MOST_NOTED]
    ]
    if len(lasting) > _MOST_NOTED:
        notes.append(f"{counted(len(lasting), 'case')} in all got slower in an earlier run.")
    if len(held) > len(shown):
        notes.append(f"The {len(shown)} largest changes of {counted(len(held), 'case')} are shown.")
    if said := {
        text: None for _, v in held if v.before for text in changes(v.before.record, v.record)
    }:
        notes.append("Changed too: " + "; ".join(said))
    items = [item for item, _ in held]
    return RowChart(
        f"{scene.names[last]} against {old}",
        scene.subtitle(items),
        "Change",
        scales.logarithmic("new time over old (less is better)", [1.0, *ends], scales.times),
        (Row("", tuple(marks)),),
        reference=1.0,
        notes=tuple(notes),
    )
