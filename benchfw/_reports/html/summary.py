"""What stands out: failures, regressions, cases behind their baseline and flags."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from benchfw._reports import why
from benchfw._reports.axes import phrase
from benchfw._reports.charts.breakdown import models
from benchfw._reports.charts.history import History, changes, latest, regressions
from benchfw._reports.charts.scales import multiple
from benchfw._reports.charts.scene import Item, Scene
from benchfw._reports.charts.sides import DOUBTFUL, axis_of, caveats, meaning
from benchfw._reports.choices import choices, full_name, setting_name, whereabouts
from benchfw._reports.comparisons import ratio_of
from benchfw._reports.escape import plain
from benchfw._reports.numbers import bracketed, counted, duration, percent
from benchfw._reports.text.remarks import outcome
from benchfw._results.model import Breakdown
from benchfw._results.records import Status, Verdict

#: The lines that a card shows at first.
SHOWN = 5
_LONGEST_REASON = 200


@dataclass(frozen=True)
class Line:
    subject: str
    text: str
    #: What a click opens: a case, or the table under a filter.
    case: int | None = None
    filter: str | None = None


@dataclass(frozen=True)
class Card:
    title: str
    lines: Sequence[Line]
    alert: bool = False
    #: The table's filter that finds the lines beyond the first few.
    filter: str | None = None


def cards(scene: Scene, history: History) -> list[Card]:
    failed = [item for item in scene.items if item.record.status.failed]
    skipped = [item for item in scene.items if item.record.status is Status.SKIPPED]
    skipped = [item for item in skipped if not item.record.minor]
    regressed = _regressions(scene, history)
    behind = _behind_baseline(scene)
    found = [
        Card(f"{len(failed):,} failed", _reasons(scene, failed), True, "status=failed"),
        Card(counted(len(regressed), "regression"), regressed, True, "change=regressed"),
        *(_to_win(scene, model) for model in models(scene)),
        Card(f"{len(behind):,} slower than the baseline", behind, False, "verdict=slower"),
        Card("Far from the limit", _far_from_limit(scene)),
        Card("Flags", _flags(scene)),
        Card(f"{len(skipped):,} skipped", _reasons(scene, skipped), False, "status=skipped"),
    ]
    return [card for card in found if card.lines]


def all_clear(scene: Scene, history: History) -> str:
    """What was looked for and not found."""
    if not any(item.record.time for item in scene.items):
        return "No case has a time."
    said = [] if any(item.record.status.failed for item in scene.items) else ["No case failed."]
    verdicts = Counter(latest(history, item).verdict for item in scene.items)
    if len(scene.runs) > 1 and set(verdicts) == {None}:
        said.append("No case was timed twice on the same hardware, so none can show a regression.")
    elif len(scene.runs) > 1 and not regressions(scene, history):
        count = verdicts[Verdict.UNCLEAR]
        unclear = f" ({count:,} unclear)" if count else ""
        said.append(f"No case is surely slower than it last was{unclear}.")
    return " ".join(said)


def _to_win(scene: Scene, model: Breakdown) -> Card:
    faster = {id(c.op): c for c in choices(model, scene.least_effect) if c.saving}
    lines = []
    for op in sorted(model.timed, key=lambda op: -op.to_win_us):
        part = f"{duration(op.to_win_us)} of" if op.limit_share else "No limit is known for"
        text = f"{part} its {duration(op.us)}: {whereabouts(op.own)}."
        if choice := faster.get(id(op)):
            name = setting_name(choice.record.case, model)
            text += f" {name} would save an estimated {percent(choice.saving)} of the pass."
        lines.append(Line(full_name(op), plain(text), scene.item_of(op.own).index))
    return Card(f"Most time to win in mode {model.whole.case.mode}", lines)


def _reasons(scene: Scene, items: Sequence[Item]) -> list[Line]:
    lines = []
    for item in items:
        text = plain(outcome(item.record))
        short = text if len(text) <= _LONGEST_REASON else text[:_LONGEST_REASON] + "…"
        lines.append(Line(scene.title(item), short, item.index))
    return lines


def _regressions(scene: Scene, history: History) -> list[Line]:
    lines = []
    for item, found in regressions(scene, history):
        good, result = found.good, latest(history, item)
        began = scene.names[found.began]
        text = (
            f"▲ {multiple(found.ratio.value)}{bracketed(found.ratio)} its time in "
            f"{scene.names[good.run]}: "
            + " → ".join(duration(us) for us in (good.record.us, item.record.us) if us)
        )
        if found.began == result.run:
            text += f". It began in {began}."
        elif not found.sure:
            text += f". It began in {began}; the latest time is too noisy to confirm it."
        elif result.verdict is Verdict.SLOWER:
            text += f". It began in {began}, and grew in {scene.names[result.run]}."
        else:
            text += f". It began in {began} and still holds."
        if also := changes(good.record, found.first):
            text += f" Changed in {began}: {'; '.join(also)}"
        lines.append(Line(scene.title(item), text, item.index))
    return lines


def _behind_baseline(scene: Scene) -> list[Line]:
    by_key = {item.record.case.key: item for item in scene.items}
    found = []
    for item in scene.plain_items:
        comparison, ratio = item.record.comparison, ratio_of(item.record)
        if comparison and ratio and comparison.verdict is Verdict.SLOWER:
            baseline, axis = by_key.get(comparison.baseline), axis_of(item)
            name = phrase(axis, baseline.axes.get(axis, "default")) if baseline else "its baseline"
            text = f"{multiple(ratio.value)}{bracketed(ratio)} the time of {name}"
            found.append((ratio.value, Line(scene.title(item), text, item.index)))
    return [line for _, line in sorted(found, key=lambda pair: -pair[0])]


def _far_from_limit(scene: Scene) -> list[Line]:
    count = len(why.far_from_limit(item.record for item in scene.items))
    return [Line(counted(count, "case"), why.POINTER)] if count else []


def _flags(scene: Scene) -> list[Line]:
    counts = Counter(flag for item in scene.items for flag in caveats(item.record))
    flags = sorted(counts, key=lambda flag: (flag not in DOUBTFUL, -counts[flag]))
    return [
        Line(
            f"{plain(flag)}: {counted(counts[flag], 'case')}", meaning(flag), filter=f"flag={flag}"
        )
        for flag in flags
    ]
