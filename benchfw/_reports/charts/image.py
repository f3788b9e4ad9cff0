"""A chart as PNG or SVG, drawn by Matplotlib."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable
from typing import Any

from benchfw._reports.charts.model import COLOURS, SHAPES, Axis, Chart, PointChart, RowChart
from benchfw._reports.escape import width
from benchfw._reports.shortening import shortened

_INK, _DIM, _GRID = "#1b1f24", "#57606a", "#e6eaee"
_WIDTH = 9.0
#: Inches for one line of a list.
_LINE = 0.22
_LONGEST_NAME = 72
_LONGEST_FIGURES = 80
#: Keeps lines from crossing a text.
_BACKING = {"facecolor": "white", "alpha": 0.9, "linewidth": 0, "pad": 0.5}
_STYLE = {
    # Otherwise what lies between two dollar signs of a name is read as a formula.
    "text.parse_math": False,
    "font.size": 9,
    "text.color": _INK,
    "axes.edgecolor": _GRID,
    "axes.axisbelow": True,
    "grid.color": _GRID,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    # The same run gives the same file.
    "svg.hashsalt": "benchfw",
}


def render_image(chart: Chart, kind: str) -> bytes:
    """`kind` is "png" or "svg"."""
    from matplotlib import style
    from matplotlib.figure import Figure

    # The user's matplotlibrc is set aside: with usetex it would hand names to LaTeX.
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(layout="constrained")
        plot = figure.subplots()
        _scale(plot, "x", chart.x)
        plot.set_xlabel(_fit(chart.x.title, 110))
        height = _rows(plot, chart) if isinstance(chart, RowChart) else _points(plot, chart)

        shown = _fit_all(chart.notes, 280)
        notes = [line for note in shown for line in textwrap.wrap(note, 140)]
        subtitle = textwrap.wrap(_fit(chart.subtitle, 380), 130)
        top, bottom = 0.4 + 0.16 * len(subtitle), 0.05 + 0.15 * len(notes)
        height += top + bottom
        figure.set_size_inches(_width(chart), height)
        figure.get_layout_engine().set(
            rect=(0.005, bottom / height, 0.99, 1 - (top + bottom) / height)
        )
        inches = {"transform": figure.dpi_scale_trans, "va": "top"}
        figure.text(0.1, height - 0.1, _fit(chart.title, 80), size=12, weight="bold", **inches)
        figure.text(0.1, height - 0.36, "\n".join(subtitle), color=_DIM, **inches)
        figure.text(0.1, bottom, "\n".join(notes), color=_DIM, size=8, **inches)

        if isinstance(chart, PointChart):
            _label(figure, plot, chart)

        out = io.BytesIO()
        figure.savefig(out, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else {})
    return out.getvalue()


def _width(chart: Chart) -> float:
    """Inches. Long names widen the picture rather than squeeze the bars."""
    marks = [m for row in chart.rows for m in row.marks] if isinstance(chart, RowChart) else []
    name = min(max((width(mark.name) for mark in marks), default=0), _LONGEST_NAME)
    figures = min(max((width(mark.text) for mark in marks), default=0), _LONGEST_FIGURES)
    return _WIDTH + 0.07 * max(name + figures - 56, 0)


def _fit_all(texts: Iterable[str], most: int) -> list[str]:
    """Lines that a font can draw and XML can hold, shortened so that they still differ."""
    lines = ["".join(c if c.isprintable() else " " for c in text) for text in texts]
    short = shortened(lines, most)
    return [short[line] for line in lines]


def _fit(text: str, most: int) -> str:
    return _fit_all([text], most)[0]


def _colour(style: int) -> str:
    return COLOURS[style % len(COLOURS)]


def _shape(style: int) -> str:
    return SHAPES[style % len(SHAPES)][1]


def _scale(plot: Any, name: str, axis: Axis, most: int = 10) -> None:
    # Thinned from the end, which in a history is the latest run.
    ticks = axis.ticks[:: -max(math.ceil(len(axis.ticks) / most), 1)]
    plot.set(**{f"{name}scale": "log" if axis.log else "linear"})
    ruler = getattr(plot, f"{name}axis")
    room = 30 if name == "y" else 100 // max(len(ticks), 3)
    ruler.set_ticks([at for at, _ in ticks], _fit_all((text for _, text in ticks), room))
    ruler.set_ticks([], minor=True)
    ruler.grid(True)
    plot.set(**{f"{name}lim": (axis.low, axis.high)})


def _legend(plot: Any, keys: list[tuple[Any, str]]) -> float:
    """Returns the inches that it takes."""
    if not keys:
        return 0.0
    names = _fit_all((name for _, name in keys), 60)
    columns = max(85 // (max(map(len, names)) + 7), 1)
    legend = plot.legend(
        [handle for handle, _ in keys],
        [""] * len(keys),
        ncols=columns,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        borderaxespad=0,
    )
    # Set afterwards, as some versions of Matplotlib hide a name that starts with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
    return 0.1 + 0.2 * math.ceil(len(keys) / columns)


def _rows(plot: Any, chart: RowChart) -> float:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    y, placed = 0.0, []
    labels = _fit_all((row.label for row in chart.rows), 75)
    for row, label in zip(chart.rows, labels, strict=True):
        if label:
            y += 1.2
            place = {"transform": plot.get_yaxis_transform(), "va": "center", "in_layout": False}
            plot.text(0.004, y, label, weight="bold", bbox=_BACKING, **place)
        for mark in row.marks:
            y += 1
            placed.append((y, mark))

    for at, mark in placed:
        if not mark.value:
            continue
        colour, value = _colour(mark.style), mark.value.value
        if mark.outline:
            plot.barh(at, mark.outline, 0.62, facecolor="white", edgecolor=colour)
        if chart.x.log:
            fill = "none" if mark.kernel else "full"
            plot.plot(value, at, _shape(mark.style), color=colour, markersize=7, fillstyle=fill)
        elif mark.kernel:
            plot.barh(at, value, 0.62, facecolor="white", edgecolor=colour, hatch="/////")
        else:
            plot.barh(at, value, 0.62, color=colour)
        reach = [[value - mark.value.low], [mark.value.high - value]]
        plot.errorbar(value, at, xerr=reach, color=_INK, linewidth=0.9, capsize=2)
        if mark.ceiling:
            plot.vlines(mark.ceiling, at - 0.5, at + 0.5, color=_INK, linewidth=1.6)
    if chart.reference:
        plot.axvline(chart.reference, color=_DIM, linewidth=1, zorder=1)

    lines = [at for at, _ in placed]
    plot.set_yticks(lines, _fit_all((mark.name for _, mark in placed), _LONGEST_NAME))
    plot.set_ylim(y + 0.7, 0.3)
    figures = plot.secondary_yaxis("right")
    figures.set_yticks(lines, [_fit(mark.text, _LONGEST_FIGURES) for _, mark in placed])
    keys = []
    if any(mark.outline for _, mark in placed):
        keys += [(Patch(color=_DIM), "SOL"), (Patch(fill=False, color=_DIM), "algorithmic")]
    if any(mark.ceiling for _, mark in placed):
        keys.append((Line2D([], [], color=_INK, marker="|", ms=10, mew=1.6, ls=""), "ceiling"))
    return y * _LINE + 0.7 + _legend(plot, keys)


def _points(plot: Any, chart: PointChart) -> float:
    from matplotlib.lines import Line2D

    _scale(plot, "y", chart.y, len(chart.y.ticks) if chart.listed else 10)
    plot.set_ylabel(chart.y.title)
    if chart.listed:
        plot.yaxis.grid(False)
        for at, _ in chart.y.ticks[::2]:
            plot.axhspan(at - 0.5, at + 0.5, color=_DIM, alpha=0.08, linewidth=0)
    keys = []
    for series in chart.series:
        xs = [point.x if point else math.nan for point in series.points]
        ys = [point.y if point else math.nan for point in series.points]
        colour = _INK if series.guide else _colour(series.style)
        if series.guide:
            look = {"linestyle": ":" if series.style else "-"}
        else:
            dashes, fill = ("--", "none") if series.kernel else ("-", "full")
            look = {"linestyle": dashes if series.joined else "", "fillstyle": fill}
            look["marker"] = _shape(series.style)
        (line,) = plot.plot(xs, ys, color=colour, linewidth=1.2, markersize=6, **look)
        if not series.kernel:
            keys.append((line, series.name))
        if whiskers := [(p.x, p.low, p.high) for p in series.points if p and p.low and p.high]:
            plot.vlines(*zip(*whiskers, strict=True), color=colour, linewidth=1)
    for words in dict.fromkeys(series.kernel for series in chart.series if series.kernel):
        keys.append((Line2D([], [], color=_DIM, marker="o", fillstyle="none", ls="--"), words))
    for at, change in chart.boundaries:
        plot.axvline(at, color=_DIM, linewidth=1, linestyle=":")
        foot = {"transform": plot.get_xaxis_transform(), "rotation": 90, "ha": "right"}
        plot.text(
            at, 0.02, _fit(change, 50), color=_DIM, size=8, va="bottom", bbox=_BACKING, **foot
        )
    height = len(chart.y.ticks) * 0.36 + 0.7 if chart.listed else 4.2
    return height + _legend(plot, keys)


def _label(figure: Any, plot: Any, chart: PointChart) -> None:
    """Puts each point's label in the nearest free place above or below it."""
    from matplotlib.transforms import Bbox

    points = [(s, p) for s in chart.series for p in s.points if p and p.label]
    if not points:
        return
    figure.draw_without_rendering()
    # Places are in pixels of this layout.
    figure.set_layout_engine("none")
    area, line = plot.get_window_extent(), 14 * figure.dpi / 72
    taken = [text.get_window_extent() for text in plot.texts]
    dots = plot.transData.transform([(p.x, p.y) for s in chart.series for p in s.points if p])
    taken += [Bbox([dot, dot]).padded(line / 4) for dot in dots]
    points.sort(key=lambda pair: -pair[1].y)
    labels = _fit_all((point.label for _, point in points), 40)
    for (series, point), label in zip(points, labels, strict=True):
        text = plot.text(point.x, point.y, label, weight="bold", ha="center", va="center")
        box = text.get_window_extent()
        dx = max(area.x0 - box.x0, 0) + min(area.x1 - box.x1, 0)
        lifts = (sign * n * line for n in range(1, int(area.height / line)) for sign in (1, -1))
        for dy in lifts:
            moved = box.translated(dx, dy)
            if area.y0 <= moved.y0 and moved.y1 <= area.y1 and not moved.count_overlaps(taken):
                taken.append(moved.padded(1))
                at = plot.transData.inverted().transform(moved.get_points().mean(axis=0))
                text.set(position=at, bbox=_BACKING)
                leader = {"color": _colour(series.style), "linewidth": 0.6, "zorder": 1}
                plot.plot([point.x, at[0]], [point.y, at[1]], **leader)
                break
        else:
            text.remove()
