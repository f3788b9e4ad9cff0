"""The two kinds of chart. All text in them is plain; whoever draws it escapes it."""

from dataclasses import dataclass

from benchfw._results.records import Estimate

#: One for each engine: Okabe and Ito's without their yellow, and two of Paul Tol's. A name or a
#: shape always goes with one.
COLOURS: tuple[str, ...] = (
    "#0072b2",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#4d4d4d",
    "#332288",
)
COLOURS += ("#009e73", "#882255")
#: Their counterparts on a dark page.
DARK_COLOURS: tuple[str, ...] = (
    "#2f8fd8",
    "#e69f00",
    "#f0a6d0",
    "#9adcff",
    "#f0642a",
    "#9aa3ad",
    "#9a7dff",
)
DARK_COLOURS += ("#1fc795", "#e0457b")
#: Plotly's name and Matplotlib's. Their count and the colours' share no factor.
SHAPES = (
    ("circle", "o"),
    ("square", "s"),
    ("diamond", "D"),
    ("triangle-up", "^"),
    ("x", "X"),
    ("triangle-down", "v"),
    ("cross", "P"),
    ("star", "*"),
)
#: More series than this in one chart cannot be told apart.
MOST_SERIES = 14


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    log: bool = False
    #: How the page writes the ticks that a zoom needs. None where the ticks are names.
    unit: str | None = None


@dataclass(frozen=True)
class Mark:
    """One bar, or one dot on a logarithmic axis. Without a value there is only its text."""

    name: str
    style: int
    text: str
    value: Estimate | None = None
    #: A second, hollow bar.
    outline: float | None = None
    ceiling: float | None = None
    #: The case's place in the table.
    case: int | None = None
    #: A kernel's time, under that of its loop. It is drawn hatched or hollow.
    kernel: bool = False


@dataclass(frozen=True)
class Row:
    label: str
    marks: tuple[Mark, ...]


@dataclass(frozen=True)
class RowChart:
    title: str
    subtitle: str
    #: The name by which it is chosen from charts of the same rows.
    view: str
    x: Axis
    rows: tuple[Row, ...]
    #: Where a line is drawn across all rows.
    reference: float | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    #: The interval of `y`.
    low: float | None = None
    high: float | None = None
    #: Shown on pointing at it.
    hover: str = ""
    #: Shown near it, clear of the other labels; left out where there is no room.
    label: str = ""
    case: int | None = None


@dataclass(frozen=True)
class Series:
    name: str
    style: int
    #: None breaks the line.
    points: tuple[Point | None, ...]
    joined: bool = True
    #: A limit, drawn as a bare black line.
    guide: bool = False
    #: Of kernels' times: what they leave out, such as `without page faults`. The series is drawn
    #: dashed and hollow, and the legend has these words once in place of each such series' name.
    kernel: str = ""


@dataclass(frozen=True)
class PointChart:
    title: str
    subtitle: str
    x: Axis
    y: Axis
    series: tuple[Series, ...]
    #: Upright lines, and what changed there.
    boundaries: tuple[tuple[float, str], ...] = ()
    #: Whether `y` is a list of names, so that the height follows their count.
    listed: bool = False
    notes: tuple[str, ...] = ()


Chart = RowChart | PointChart
