"""Cases against what the machine can do: bandwidth over size, and the roofline."""

from collections.abc import Collection, Hashable, Iterator, Sequence

from benchfw._core.case import SETTINGS
from benchfw._reports.axes import parameters_of, split_axes
from benchfw._reports.captions import revision_lines
from benchfw._reports.charts import scales
from benchfw._reports.charts.model import Axis, Point, PointChart, Series
from benchfw._reports.charts.races import tuned_axes
from benchfw._reports.charts.scene import Item, Scene, others, words
from benchfw._reports.charts.sides import axis_of, bandwidth, has_kernel_rate, kernel_words
from benchfw._reports.comparisons import grouped
from benchfw._reports.escape import plain
from benchfw._reports.numbers import byte_size, duration, significant
from benchfw._results.records import Record

#: Fewer sizes than this are no sweep.
_LEAST_SIZES = 3

#: Cases, each with its record for one kind of time.
_Timed = Sequence[tuple[Item, Record]]


def _parameters(item: Item) -> list[str]:
    """The axes that may change along a line: the sizes, and the value that won at each."""
    names = [plain(name) for name in parameters_of(item.record.case)]
    return [*names, *tuned_axes(item)] if item.record.best and item.raced else names


def _machine(item: Item) -> Hashable:
    """Items that share this share their ceiling."""
    case = item.record.case
    return item.place, case.device, item.axes["threads"], case.cache


def sweeps(scene: Scene) -> list[PointChart]:
    def key(item: Item) -> Hashable:
        # What is compared shares a chart, unless it moves the ceiling.
        axes = [axis for axis in ("benchmark", "mode", "dtype") if axis != axis_of(item)]
        return _machine(item), item.family, *(item.axes[axis] for axis in axes)

    comparable = (item for item in scene.items if not item.only_raced)
    charts = (_sweep(scene, items) for items in grouped(comparable, key))
    return [chart for chart in charts if chart]


def _sweep(scene: Scene, items: Sequence[Item]) -> PointChart | None:
    drawn = [item for item in items if item.record.sol]
    lines = grouped(drawn, lambda item: others(item, *_parameters(item)))
    if all(len({item.record.workload.sol for item in line}) < _LEAST_SIZES for line in lines):
        return None
    shared, varying = split_axes([item.axes for item in items])
    series: list[Series] = []
    notes = revision_lines([item.record for item in items])
    if tuned := dict.fromkeys(axis for item in drawn if item.raced for axis in tuned_axes(item)):
        notes.append(f"Each size is drawn at its best value of {', '.join(tuned)}.")
    for number, line in enumerate(lines):
        parameters = _parameters(line[0])
        named = {name for name in parameters if name in varying}
        name = words(line[0].axes, {*shared, *parameters}) or line[0].axes["engine"]
        style = scene.style("engine", name) if name == line[0].axes["engine"] else number
        # A line through two shapes of one size would zigzag.
        joined = len({item.record.workload.sol for item in line}) == len(line)
        for kernel, timed in _both_times(line):
            points = _rates(timed, named)
            series.append(Series(name, style, points, joined, kernel=kernel))
            label = f"{name} {kernel}" if kernel else name
            notes.append(f"{label}: {_times([record for _, record in timed])}")

    measured = {item.record.workload.sol or 0 for item in drawn}
    x = scales.sizes("working set (SOL bytes)", measured)
    if machine := next(
        (item.record.device_ceiling for item in drawn if item.record.device_ceiling), None
    ):
        cold = items[0].record.case.cache == "cold"
        bends = (size for size, _ in machine.curve if x.low < size < x.high)
        sizes = sorted({x.low, x.high, *bends, *measured})
        curve = (Point(size, machine.main_memory if cold else machine.at(size)) for size in sizes)
        series.append(Series("ceiling", 0, tuple(curve), guide=True))
    y = scales.logarithmic("SOL GB/s", _heights(series))
    own = {k: v for k, v in shared.items() if k in SETTINGS and k not in scene.shared}
    title = scene.placed(
        words({"benchmark": shared.get("benchmark", items[0].family), **own}), items[0]
    )
    if missing := len(items) - len(drawn):
        notes.insert(
            0, f"Not drawn, since they have no bandwidth: {missing} of {len(items)} cases."
        )
    return PointChart(title, scene.subtitle(items, title), x, y, tuple(series), notes=tuple(notes))


def _both_times(line: Sequence[Item]) -> Iterator[tuple[str, _Timed]]:
    """The loops' times and, where they differ, the kernels'; each with its `Series.kernel`."""
    yield "", [(item, item.record) for item in line]
    if any(has_kernel_rate(item.record) for item in line):
        kernels = [(item, kernel) for item in line if (kernel := item.record.as_kernel()).time]
        yield kernel_words(line[0].record), kernels


def _rates(timed: _Timed, named: Collection[str]) -> tuple[Point, ...]:
    """By rising size. Pointing at one shows its values on the `named` axes."""
    points = []
    for item, record in timed:
        if rate := bandwidth(record):
            where = words({name: value for name, value in item.axes.items() if name in named})
            hover = f"{duration(record.us or 0)}, {significant(rate.value)} GB/s, {where}"
            size = record.workload.sol or 0
            points.append(Point(size, rate.value, rate.low, rate.high, hover, case=item.index))
    return tuple(sorted(points, key=lambda point: point.x))


def _times(records: Sequence[Record]) -> str:
    """The times at both ends of a line, which its bandwidths do not show."""
    points = sorted((record.workload.sol or 0, record.us or 0) for record in records)
    ends = dict.fromkeys([points[0], points[-1]])
    return " to ".join(f"{duration(us)} at {byte_size(size)}" for size, us in ends)


def _heights(series: Sequence[Series]) -> list[float]:
    return [y for line in series for p in line.points if p for y in (p.y, p.low, p.high) if y]


def rooflines(scene: Scene) -> list[PointChart]:
    known = [i for i in scene.items if i.record.gflops and i.record.sol and not i.only_raced]
    groups = grouped(known, lambda item: (_machine(item), item.family, item.axes["dtype"]))
    # The families that arithmetic bounds are what a roofline is for.
    groups.sort(key=lambda items: -max(map(_intensity, items)))
    return [_roofline(scene, items) for items in groups]


def _intensity(item: Item) -> float:
    return (item.record.workload.flops or 0) / (item.record.workload.sol or 1)


def _roofline(scene: Scene, items: Sequence[Item]) -> PointChart:
    def point(item: Item, record: Record) -> Point:
        rate = record.gflops or 0
        hover = f"{significant(rate)} GFLOP/s, {scene.title(item, ['engine'])}"
        return Point(_intensity(item), rate, hover=hover, case=item.index)

    series = []
    for line in grouped(items, lambda item: item.axes["engine"]):
        engine = line[0].axes["engine"]
        for kernel, timed in _both_times(line):
            points = tuple(point(item, record) for item, record in timed)
            style = scene.style("engine", engine)
            series.append(Series(engine, style, points, joined=False, kernel=kernel))
    record = next((item.record for item in items if item.record.device_ceiling), items[0].record)
    machine, peak = record.device_ceiling, record.peak_gflops
    ridge = [peak / machine.main_memory] if machine and peak else []
    spread = [x * by for x in [*map(_intensity, items), *ridge] for by in (0.4, 1.7)]
    x = scales.logarithmic("FLOPs per SOL byte", spread, room=0)
    notes: tuple[str, ...] = ()
    if machine:
        series.append(
            Series("main-memory roof", 0, _roof(x, machine.main_memory, peak), guide=True)
        )
        cached = max(rate for _, rate in machine.curve)
        if cached > machine.main_memory and record.case.cache != "cold":
            series.append(Series("cache roof", 1, _roof(x, cached, peak), guide=True))
        if peak and not machine.gflops.get(record.case.dtype):
            notes = ("The flat roof is float32's; this dtype's was not measured.",)
    y = scales.logarithmic("GFLOP/s", _heights(series))
    axes = {
        k: items[0].axes[k]
        for k in ("dtype", "device", "threads", "cache")
        if k not in scene.shared
    }
    title = scene.placed(words({"benchmark": items[0].family, **axes}), items[0])
    return PointChart(title, scene.subtitle(items, title), x, y, tuple(series), notes=notes)


def _roof(x: Axis, bandwidth: float, peak: float | None) -> tuple[Point, ...]:
    ridge = [peak / bandwidth] if peak and x.low < peak / bandwidth < x.high else []
    top = peak or float("inf")
    return tuple(Point(at, min(at * bandwidth, top)) for at in (x.low, *ridge, x.high))
