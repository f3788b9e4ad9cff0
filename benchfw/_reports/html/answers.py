"""What the page opens with: for each comparison, which side is fastest and by how much."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from benchfw._reports import why
from benchfw._reports.axes import phrase, split_axes
from benchfw._reports.charts.fastest import outcomes_in
from benchfw._reports.charts.scales import multiple
from benchfw._reports.charts.scene import Item, Scene, grouped, others, words
from benchfw._reports.charts.sides import DOUBTFUL, axis_of, caveats, compared_lines
from benchfw._reports.charts.standings import Standing
from benchfw._reports.comparisons import has_kernels, ratio_of
from benchfw._reports.escape import plain
from benchfw._reports.numbers import bracketed, counted, duration
from benchfw._reports.ranking import Ranking, caveat, listed, reversal
from benchfw._results.records import Estimate, Verdict

#: The answers to one question that show at first.
SHOWN = 10
#: A side's name, its time over the fastest's, and what that comes to.
_Rival = tuple[str, Estimate, Verdict]


@dataclass(frozen=True)
class Answer:
    subject: str
    headline: str
    text: str
    #: The side that is surely fastest, if there is one.
    winner: str | None = None
    #: What the reader must not miss, each on a line of its own.
    buts: tuple[str, ...] = ()
    #: The case that a click on the subject opens.
    case: int | None = None
    #: Python, to paste.
    code: str = ""


@dataclass(frozen=True)
class Question:
    title: str
    answers: Sequence[Answer]
    #: Who wins how often.
    tally: str = ""


def questions(scene: Scene, ranked: Sequence[Standing]) -> list[Question]:
    """For each axis, the comparisons along it and then the families' means."""
    found = [*_findings(scene), *_fastest_ways(scene), Question("Best value", _races(scene))]
    for lines in grouped(_lines(scene), lambda entry: entry[0]):
        axis = lines[0][0]
        answers = [_comparison(scene, axis, line) for _, line in lines]
        expressions = axis == "benchmark" and all(line[0].family == "expr" for _, line in lines)
        title = f"Fastest {'expression' if expressions else axis}"
        means = [_family(scene, s) for s in ranked if s.axis == axis and _has_mean(s)]
        found += [Question(title, answers, _tally(answers)), Question(f"{title} on average", means)]
    return [question for question in found if question.answers]


def _findings(scene: Scene) -> Iterator[Question]:
    places = {item.record.case.key: item.index for item in scene.items}
    for finding in why.findings(scene.runs[-1]):
        case, details = places[finding.record.case.key], plain(" ".join(finding.details()))
        answers = [Answer("Cause", finding.headline, details, case=case)]
        for gain in finding.gains:
            code = "\n".join(gain.record.code)
            answers.append(Answer(gain.name, gain.headline, gain.details, code=code))
        answers += [Answer(what, text, "") for what, text in finding.the_rest()]
        about = why.NAMES if finding.gains else ""
        yield Question(f"Why: {finding.subject}", answers, about)


def _fastest_ways(scene: Scene) -> Iterator[Question]:
    for outcome, items in outcomes_in(scene):
        winners, answers = [outcome.best_exact, outcome.best], list[Answer]()
        for (question, text), record in zip_longest(
            outcome.answers(), winners[: len(outcome.answers())]
        ):
            case, code = None, ""
            if record and not (answers and record is outcome.best_exact):
                case, code = items[record.case.key].index, "\n".join(record.code)
            buts = record.notes if record and record.case.is_lossy else ()
            answers.append(Answer(question, text, "", None, tuple(map(plain, buts)), case, code))
        yield Question(outcome.subject, answers)


def _has_mean(standing: Standing) -> bool:
    """A model's ops have none: they count by their calls, and the whole pass has its own line."""
    items = (item for line in standing.lines for item in line.values())
    return len(standing.lines) > 1 and not any(item.record.calls for item in items)


def _lines(scene: Scene) -> list[tuple[str, list[Item]]]:
    """The run's own comparisons; then the engines, where those were along another axis."""
    items = [item for item in scene.plain_items if item.record.best is None]
    lines = [(axis_of(line[0]), line) for line in compared_lines(items)]
    rest = (item for item in items if axis_of(item) != "engine")
    lines += [("engine", line) for line in grouped(rest, lambda item: others(item, "engine"))]
    return [(a, line) for a, line in lines if len(line) > 1 and any(i.record.time for i in line)]


def _names(line: Sequence[Item]) -> tuple[list[str], dict[str, str]]:
    """The axes that tell these sides apart, and each side's name by its `Case.key`."""
    shared, varying = split_axes([item.axes for item in line])
    return varying, {i.record.case.key: words(i.axes, shared) or "default" for i in line}


def _comparison(scene: Scene, axis: str, line: Sequence[Item]) -> Answer:
    varying, names = _names(line)
    subject = scene.title(line[0], varying) or line[0].family
    loop = scene.ranking(line)
    best = next(item for item in line if item.record is loop.best)

    def worded(ranking: Ranking) -> Answer:
        first, *rest = (names[record.case.key] + caveat(record) for record in ranking.records)
        pairs = zip(rest, ranking.others, strict=True)
        return _worded(scene, subject, first, [(n, s.ratio, ranking.outcome(s)) for n, s in pairs])

    answer, buts = worded(loop), []
    records = [item.record for item in line]
    if has_kernels(records) and sum(r.as_kernel().time is not None for r in records) > 1:
        alone = scene.ranking(line, kernel=True)
        kernel, found = worded(alone), reversal(loop, alone)
        if found or kernel.headline != answer.headline:
            cause = f" {found.cause}." if found else ""
            buts.append(f"The kernel alone: {kernel.headline}. {kernel.text}{cause}")
    untimed = [f"{names[r.case.key]} ({r.status})" for r in records if not r.time]
    return replace(
        answer,
        text=_sentences(
            f"{duration(best.record.us or 0)} a call.",
            answer.text,
            untimed and f"No time for {listed(untimed)}.",
        ),
        buts=(*buts, *_doubts(names[loop.best.case.key], [best])),
        case=best.index,
    )


def _family(scene: Scene, standing: Standing) -> Answer:
    def name(value: str) -> str:
        return phrase(standing.axis, value)

    best, *rest = standing.ratios
    rivals = [(name(value), standing.ratios[value], standing.verdicts[value]) for value in rest]
    answer = _worded(scene, standing.subject, name(best), rivals, " on average")
    buts = []
    for upsets in grouped(standing.upsets, lambda upset: upset.value):
        first, where = upsets[0], scene.title(upsets[0].item, [standing.axis])
        if len(upsets) > 1:
            where = f"{counted(len(upsets), 'case')}, most of all on {where}"
        buts.append(
            f"But {name(first.value)} is faster on {where}, where {name(best)} takes "
            f"{multiple(first.ratio.value)} as long{bracketed(first.ratio)}."
        )
    untimed = standing.left_out and f"No time for {listed([*map(name, standing.left_out)])}."
    return replace(
        answer,
        text=_sentences(f"Geometric mean over {standing.over}.", answer.text, untimed),
        buts=(*buts, *_doubts(name(best), (line[best] for line in standing.lines))),
    )


def _worded(
    scene: Scene, subject: str, best: str, rivals: Iterable[_Rival], where: str = ""
) -> Answer:
    """Only a measured equality is called equal, and no rival is named without its ratio."""
    ordered = sorted(rivals, key=lambda rival: rival[1].value)
    if not ordered:
        return Answer(subject, f"Only {best} has a time", "")
    equal = [name for name, _, verdict in ordered if verdict is Verdict.SAME]
    noisy = any(verdict is Verdict.UNCLEAR for _, _, verdict in ordered)
    verb = "measured" if noisy else "are" if equal else "is"
    headline = f"{listed([best, *equal])} {verb} fastest{where}"
    headline += f", equal within {scene.least_effect * 100:g}%" * bool(equal)
    headline += ", but it is too noisy to be sure" * noisy
    (second, ratio, _), *rest = ordered
    said = [f"{second} takes {multiple(ratio.value)} as long{bracketed(ratio)}."]
    for label, wanted in (
        ("Slower, but not surely", Verdict.UNCLEAR),
        ("Surely slower", Verdict.SLOWER),
    ):
        if each := [f"{name} {multiple(r.value)}" for name, r, v in rest if v is wanted]:
            said.append(f"{label}: {listed(each)}.")
    return Answer(subject, headline, " ".join(said), None if equal or noisy else best)


def _races(scene: Scene) -> list[Answer]:
    """The race has chosen. Its losers stopped early, so their times are not ranked again."""
    raced = [item for item in scene.plain_items if item.record.best is not None]
    by_key = {item.record.case.key: item for item in scene.items}
    answers = []
    for line in grouped(raced, lambda i: (i.place, i.record.case.apart_from(i.record.tuned))):
        if not (best := next((i for i in line if i.record.best and i.record.time), None)):
            continue
        record, (varying, names) = best.record, _names(line)
        name, subject = names[record.case.key], scene.title(best, varying) or best.family
        said, buts = [f"{duration(record.us or 0)} a call."], []
        if record.comparison and (versus := ratio_of(record)):
            base, axis = by_key.get(record.comparison.baseline), axis_of(best)
            against = phrase(axis, base.axes.get(axis, "default")) if base else "its baseline"
            said.append(
                f"That is {multiple(versus.value)}{bracketed(versus)} the time of {against}."
            )
            buts += [f"But {against} is faster."] * (record.comparison.verdict is Verdict.SLOWER)
        losers = [i.record for i in line if i is not best and i.record.over_best]
        if second := min(losers, key=lambda r: r.over_best or 0, default=None):
            ratio = multiple(second.over_best or 0)
            said.append(f"{names[second.case.key]} took {ratio} as long in the race.")
        buts += _doubts(name, [best])
        answers.append(Answer(subject, f"{name} won", " ".join(said), name, (*buts,), best.index))
    return answers


def _doubts(name: str, items: Iterable[Item]) -> Iterator[str]:
    if flags := {f: None for item in items for f in caveats(item.record) if f in DOUBTFUL}:
        yield plain(f"Beware: {name} is flagged {', '.join(flags)}.")


def _tally(answers: Sequence[Answer]) -> str:
    wins = Counter(answer.winner for answer in answers if answer.winner)
    if len(answers) < 3 or not wins:
        return ""
    counts = listed([f"{name} in {count:,}" for name, count in wins.most_common()])
    rest = len(answers) - wins.total()
    return _sentences(
        f"Of {counted(len(answers), 'comparison')}, surely fastest: {counts}.",
        rest and f"No single sure winner in {rest:,}.",
    )


def _sentences(*parts: object) -> str:
    return " ".join(str(part) for part in parts if part)
