"""Fills the template with the summary, the charts' data and Plotly's script."""

from collections import Counter
from collections.abc import Sequence
from importlib import resources
from typing import Any

from benchfw._reports import captions
from benchfw._reports.charts import breakdown, fastest, history, limits, races, sides, standings
from benchfw._reports.charts.model import COLOURS, DARK_COLOURS, SHAPES, Chart
from benchfw._reports.charts.scene import Scene, dotted
from benchfw._reports.comparisons import grouped
from benchfw._reports.escape import plain
from benchfw._reports.html import answers, cases, profiles, summary
from benchfw._reports.html.revisions import revisions
from benchfw._reports.numbers import counted
from benchfw._results.records import Run


def render_page(scene: Scene) -> bytes:
    import jinja2

    results = history.trace(scene)
    pages = sides.side_by_side(scene)
    changes = history.largest_changes(scene, results)
    timelines = history.timelines(scene, results)
    profiled = profiles.profiles(scene)
    alone: dict[str, Sequence[Chart | profiles.Profiles]] = {
        "profiles": [figure for figure, _ in profiled],
        "fastest": fastest.speed_against_loss(scene),
        "races": races.races(scene),
        "model": breakdown.where_time_goes(scene),
        "change": [changes] if changes else [],
        "history": [chart for chart, _ in timelines],
        "overview": standings.overview(scene) if len(pages) > 1 else [],
        "sweeps": limits.sweeps(scene),
        "roofline": limits.rooflines(scene),
    }
    sections = {"sides": pages} | {name: [(c,) for c in charts] for name, charts in alone.items()}
    places = {
        name: {item.index: i for i, (_, line) in enumerate(figures) for item in line}
        for name, figures in (("profiles", profiled), ("history", timelines))
    }
    data = {
        "sections": {name: entries for name, entries in sections.items() if entries},
        "colours": {"light": COLOURS, "dark": DARK_COLOURS},
        "shapes": [name for name, _ in SHAPES],
        **cases.table(scene, results, places),
    }

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("benchfw._reports.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": _fields}
    last = scene.runs[-1]
    page = templates.get_template("report.html").render(
        title=plain(last.info.label or "benchfw report"),
        subtitle=_subtitle(scene),
        older_cases=scene.older_cases(),
        questions=answers.questions(scene),
        warnings=answers.warnings(scene),
        item_of=scene.item_of,
        cards=summary.cards(scene, results),
        shown=summary.SHOWN,
        shown_answers=answers.SHOWN,
        all_clear=summary.all_clear(scene, results),
        environments=_environments(scene),
        runs=_runs(scene, results) if len(scene.runs) > 1 else [],
        sections=data["sections"],
        data=data,
        plotly=resources.files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )
    return page.encode(errors="backslashreplace")


def _fields(value: Any) -> dict[str, Any]:
    """A dataclass for the page's script, less what is empty and short of needless digits."""
    return {
        name: float(f"{field:.6g}") if type(field) is float else field
        for name, field in vars(value).items()
        if field is not None
    }


def _started(run: Run) -> str:
    return plain(run.info.started[:16].replace("T", " ") + " UTC") if run.info.started else ""


def _commit(run: Run) -> str:
    return plain(captions.short_commit(run.info.commit or ""))


def _subtitle(scene: Scene) -> str:
    last = scene.runs[-1]
    counts = Counter("failed" if i.record.status.failed else i.record.status for i in scene.items)
    outcomes = ", ".join(
        f"{counts[word]:,} {word}" for word in ("ok", "failed", "skipped") if counts[word]
    )
    total = counted(len(scene.items), "case")
    return dotted(
        f"{total} ({outcomes})" if outcomes else total,
        f"the last of {len(scene.runs):,} runs" if len(scene.runs) > 1 else None,
        _started(last),
        _commit(last) and f"commit {_commit(last)}",
        scene.subtitle(scene.items),
    )


def _environments(scene: Scene) -> list[tuple[str, list[tuple[str, str]]]]:
    """A card for each host and interpreter. A record knows only its own engine's packages."""
    cards = []
    for place, records in scene.hosts.items():
        for group in grouped(records, lambda record: record.case.python):
            values = grouped(
                {fact: None for r in group for fact in r.environment.items()}, lambda f: f[0]
            )
            facts = [(alike[0][0], " or ".join(value for _, value in alike)) for alike in values]
            facts += [(f"revision {name}", text) for name, text in revisions(group)]
            ceilings = (line.removeprefix("Ceiling") for line in captions.ceiling_lines(group))
            facts += [("ceiling", line.lstrip(": ")) for line in ceilings]
            facts += [("check", line) for line in captions.check_lines(group)]
            if (info := scene.runs[place[0]].info).started:
                facts.append(("seed", str(info.seed)))
            python = group[0].case.python
            name = dotted(
                scene.places[place], python and plain(python), counted(len(group), "case")
            )
            cards.append((name, [(plain(k), plain(v)) for k, v in facts]))
    return cards


def _runs(scene: Scene, results: history.History) -> list[list[str]]:
    changed = history.changes_by_run(list(results.values()))
    rows = []
    for i, (name, run) in enumerate(zip(scene.names, scene.runs, strict=True)):
        count, planned = len(run.records), run.info.planned or 0
        size = f"{count:,} of {planned:,}" if count < planned else f"{count:,}"
        rows.append([name, _started(run), _commit(run), size, "; ".join(changed.get(i, ()))])
    return rows
