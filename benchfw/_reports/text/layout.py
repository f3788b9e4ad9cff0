"""Fits rows of results into 100 columns, giving up as little as it can."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from benchfw._reports.escape import plain
from benchfw._reports.text.columns import Columns
from benchfw._reports.text.grid import WIDTH, Column, Grid
from benchfw._reports.text.labels import abbreviated
from benchfw._reports.text.remarks import flags_of_every_row, remarks
from benchfw._results.records import Record


@dataclass(frozen=True)
class Layout:
    #: One grid, or one for the times and one for the rates.
    grids: Sequence[Grid]
    #: Whether first calls are in the grid; if not, they need one of their own.
    has_start_up: bool = False
    #: Short names for labels that were too long.
    names: Mapping[str, str] = field(default_factory=dict)

    @property
    def fits(self) -> bool:
        return all(grid.width <= WIDTH for grid in self.grids)

    def hoisting(self, labels: Sequence[Column]) -> "Layout":
        return replace(self, grids=[grid.hoisting(labels) for grid in self.grids])

    def abbreviating(self, longest: int) -> "Layout":
        labels, names = abbreviated(self.grids[0].labels, longest)
        return replace(self, grids=[replace(g, labels=labels) for g in self.grids], names=names)


def fitting(layouts: Iterator[Layout]) -> Layout:
    """The first that fits, or else the last."""
    for layout in layouts:
        if layout.fits:
            break
    return layout


def plain_layouts(records: Sequence[Record], frame: Grid) -> Iterator[Layout]:
    """From the most explicit to the narrowest. `frame` has the labels and the groups."""
    columns = Columns(records)
    times = [*columns.times("time"), *columns.errors(), *columns.loss()]
    rates, check = columns.rates_by_host(), columns.differing_checks()
    flags, _ = remarks(records)

    def whole(*extras: Column) -> Layout:
        grid = replace(frame, figures=[*times, *rates, *extras, *check, flags])
        return Layout([grid], has_start_up=bool(extras))

    roomy = [whole(*columns.start_up(), *columns.memory()), whole(*columns.start_up()), whole()]
    # Flags stay words: shared ones go above their rows, and others below where they do not fit.
    shared = _shared_flags(records, frame.groups)
    heading = Column("", [plain(f"flags: {', '.join(own)}") if own else "" for own in shared])
    faults = [{"page-faults"} if record.page_fault_share else set() for record in records]
    rest, _ = remarks(records, [{*own, *more} for own, more in zip(shared, faults, strict=True)])
    crowded = replace(frame, headings=[heading] if any(heading.cells) else [], trailer=rest)
    front, short = [*times, *columns.faults()], columns.rates_by_host("alg.")
    tight = [[*times, *each, *columns.faults(), *check] for each in (rates, short)]
    inline = [replace(crowded, figures=[*figures, rest], trailer=None) for figures in tight]
    spilling = [replace(crowded, figures=figures) for figures in tight]
    single = [Layout([grid]) for grid in (*inline, *spilling)]
    split = Layout([replace(crowded, figures=[*front, *check]), _rates_grid(frame, rates)])
    yield from _narrowing(frame, roomy, single, split)


def kernel_layouts(records: Sequence[Record], frame: Grid) -> Iterator[Layout]:
    """`plain_layouts`, for records `as_kernel`."""
    columns = Columns(records)
    times = columns.times("kernel\ntime")
    whole, short = (
        Layout([replace(frame, figures=[*times, *columns.rates(header)])])
        for header in ("algorithmic", "alg.")
    )
    split = Layout([replace(frame, figures=times), _rates_grid(frame, columns.rates())])
    yield from _narrowing(frame, [whole], [short], split)


def _rates_grid(frame: Grid, rates: Sequence[Column]) -> Grid:
    return replace(frame, figures=rates, title="")


def _narrowing(
    frame: Grid, roomy: Sequence[Layout], tight: Sequence[Layout], split: Layout
) -> Iterator[Layout]:
    """Each layout as it is and with labels as headings; then with short names for long ones."""
    yield from roomy
    if frame.groups:
        hoistings = [[column for column in frame.labels if frame.spans_groups(column)]]
    else:
        hoistings = [list(grid.headings) for grid in frame.narrowings()][:-1]
        yield from tight[:2]
    for layouts in (roomy, tight):
        for labels in hoistings:
            yield from (layout.hoisting(labels) for layout in layouts)
    outer = hoistings[-1] if hoistings else []
    if frame.groups:
        yield from (layout.hoisting(outer).abbreviating(24) for layout in (*roomy, *tight))
        yield split.hoisting(outer)
        yield split.hoisting(outer).abbreviating(12)
    yield from (layout.hoisting(frame.labels) for layout in (*roomy[-1:], *tight, split))


def _shared_flags(records: Sequence[Record], groups: Sequence[int]) -> list[tuple[str, ...]]:
    """For each row, the flags of all timed rows in its comparison, unless all rows have them."""
    keys, unmarked = groups or [0] * len(records), {"page-faults", *flags_of_every_row(records)}
    shared: dict[int, tuple[str, ...]] = {}
    for key, record in zip(keys, records, strict=True):
        if record.time:
            so_far = shared.get(key, record.flags)
            shared[key] = tuple(f for f in so_far if f in record.flags and f not in unmarked)
    return [shared.get(key, ()) for key in keys]
