"""Why one side is slower: the slowest ops of compared cases, in a column each."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchfw._reports.axes import split_axes
from benchfw._reports.charts.scene import Item, Scene, dotted, words
from benchfw._reports.charts.sides import axis_of, compared_lines
from benchfw._reports.escape import plain
from benchfw._reports.numbers import duration, significant
from benchfw._results.records import ProfiledOp

_MOST_OPS = 8


@dataclass(frozen=True)
class Bar:
    name: str
    text: str
    about: str
    #: Of the longest bar in any column.
    length: float


@dataclass(frozen=True)
class Column:
    name: str
    style: int
    about: str
    bars: tuple[Bar, ...]


@dataclass(frozen=True)
class Profiles:
    title: str
    subtitle: str
    columns: tuple[Column, ...]


def profiles(scene: Scene) -> list[tuple[Profiles, Sequence[Item]]]:
    lines = [line for line in compared_lines(scene.items) if any(i.record.profile for i in line)]
    return [(_profiles(scene, line), line) for line in lines]


def _profiles(scene: Scene, line: Sequence[Item]) -> Profiles:
    shared, varying = split_axes([item.axes for item in line])
    longest = max(op.us for item in line for op in item.record.profile) or 1

    def bar(op: ProfiledOp) -> Bar:
        count = f"{op.calls:,.0f}" if op.calls % 1 == 0 else significant(op.calls, 2)
        about = dotted("1 call" if op.calls == 1 else f"{count} calls", plain(op.shapes))
        return Bar(plain(op.name), duration(op.us), about, op.us / longest)

    def column(item: Item) -> Column:
        record, axis = item.record, axis_of(item)
        about = dotted(
            f"{duration(record.us)} a call" if record.us else record.status,
            f"{duration(record.kernel.time.value)} on the kernel" if record.kernel else None,
            None if record.profile else "no ops were recorded",
        )
        name = words(item.axes, shared) or item.axes["engine"]
        style = scene.style(axis, item.axes.get(axis, "default"))
        return Column(name, style, about, tuple(map(bar, record.profile[:_MOST_OPS])))

    title = scene.title(line[0], varying) or line[0].family
    return Profiles(f"{title}: slowest ops", scene.subtitle(line, title), tuple(map(column, line)))
