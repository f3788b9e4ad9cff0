import io
import math
from dataclasses import replace
from itertools import combinations
from statistics import geometric_mean
from xml.etree import ElementTree

import pytest
from factories import CEILING, ENGINES, ENVIRONMENT, compared, failed, faulting, record, run
from report_samples import (
    faulting_sweep,
    many,
    model_on_two_engines,
    nine_slowing_down,
    over_time,
    races,
    split_winner,
    sweep,
    three,
)

from benchfw._core.errors import UsageError
from benchfw._reports.answers.wording import cases_of
from benchfw._reports.charts import breakdown, history, limits, scales
from benchfw._reports.charts.image import render_image
from benchfw._reports.charts.main_chart import main_chart
from benchfw._reports.charts.scene import Scene
from benchfw._reports.charts.sides import MOST_MARKS, bandwidth, side_by_side
from benchfw._reports.charts.standings import overview, standings
from benchfw._reports.escape import width
from benchfw._reports.shortening import shortened
from benchfw._reports.text.changes import differences
from benchfw._results.compare import compare_runs
from benchfw._results.records import Check, Estimate, Status, Verdict, Workload

XEON = ENVIRONMENT | {"cpu": "Xeon", "host": "77aa01be"}


def scene(*runs):
    return Scene([(f"run{i}.jsonl", made) for i, made in enumerate(runs)])


def test_a_rate_without_an_interval_lies_between_its_ends():
    for us in (100 + step / 7 for step in range(200)):
        rate = bandwidth(replace(record(us), time=Estimate(us, us / 2, us * 2, assumed=True)))
        assert rate.low == rate.value == rate.high


def marks(chart):
    return [mark for row in chart.rows for mark in row.marks]


def view(made, name):
    return next(chart for chart in side_by_side(scene(made))[0] if chart.view == name)


def test_a_bar_has_the_bandwidths_the_interval_and_the_ceiling():
    made = record(20_000.0, noise=0.05)
    (mark,) = marks(view(run([made]), "Bandwidth"))
    gigabytes = 2**29 / 1e3
    assert mark.value.value == pytest.approx(gigabytes / made.time.value)
    assert mark.value.low == pytest.approx(gigabytes / made.time.high)
    assert mark.value.high == pytest.approx(gigabytes / made.time.low)
    assert mark.outline == pytest.approx(1.5 * mark.value.value)
    assert mark.ceiling == 40


def test_one_very_wide_interval_does_not_shrink_the_bars():
    chart = view(run([replace(record(), time=Estimate(20_000, 400, 270_000))]), "Bandwidth")
    (mark,) = marks(chart)
    assert mark.value.value < chart.x.high < 3 * mark.value.value < mark.value.high


def test_a_bar_of_bandwidth_gives_the_time_too():
    assert marks(main_chart(scene(run([record(20_000.0)]))))[0].text == "20.0 ms · 26.8 GB/s"


def leaders(family):
    ranking = family.ranking
    return tuple(name for name in ranking.names if name not in ranking.that_are(Verdict.SLOWER))


def test_a_failed_case_has_no_bar_even_if_it_was_timed():
    made = run([record(), record(1.0, engine="tf", status=Status.MISMATCH)])
    for chart in side_by_side(scene(made))[0]:
        assert [(m.name, m.value is None) for m in marks(chart)] == [("pt", False), ("tf", True)]
        assert marks(chart)[1].text == "mismatch"
    assert not standings(scene(made))[0].ratios


def test_a_view_has_a_time_but_no_bandwidth_and_caveats_are_footnoted():
    made = run([record(), record(2.0, engine="tf", flags=("view",), check=Check.UNCHECKED)])
    first, second = side_by_side(scene(made))[0]
    assert (first.view, first.x.log) == ("Time", True)
    assert (marks(second)[1].value, marks(second)[1].text) == (None, "2.00 µs · no bandwidth [1,2]")
    assert [note.split(":")[0] for note in second.notes] == ["[1] view", "[2] unchecked"]


def test_every_case_of_a_large_run_is_on_one_page_of_bounded_size():
    pages = [views[0] for views in side_by_side(scene(many(300)))]
    assert sorted(mark.case for page in pages for mark in marks(page)) == list(range(300))
    assert max(len(marks(page)) for page in pages) <= MOST_MARKS
    assert len({page.title for page in pages}) == len(pages)


def test_the_compared_axis_is_what_stands_side_by_side():
    made = run(compared([record(), record(25_000.0, dtype="float16")], axis="dtype"))
    (row,) = view(made, "Time").rows
    assert [mark.name for mark in row.marks] == ["float32", "float16"]
    assert [(s.axis, leaders(s)) for s in standings(scene(made))] == [("dtype", ("float16",))]


def test_time_comes_first_where_more_bandwidth_would_not_mean_faster():
    half = record(30_000.0, dtype="float16", workload=Workload(2**28, 2**28))
    assert main_chart(scene(run(compared([record(), half], axis="dtype")))).view == "Time"


def test_the_ranking_agrees_with_the_table():
    made = run(sweep())
    (standing,) = standings(scene(made))
    for engine in ("pt-compile", "tf-graph", "tf-xla", "numpy"):
        mean = geometric_mean(
            r.comparison.ratio.value for r in made.records if r.case.engine == engine
        )
        assert standing.ratios[engine] / standing.ratios["pt"] == pytest.approx(mean)


def test_the_overview_says_where_the_leader_loses():
    assert "pt loses 1 of 2 cases, by up to 5.00" in overview(scene(split_winner()))[0].notes[1]


def test_an_engine_does_not_win_by_failing_the_slow_cases():
    small = [record(10.0, config=(1,)), record(20.0, config=(1,), engine="tf")]
    (standing,) = standings(scene(run([*small, record(1e6), failed(engine="tf")])))
    assert leaders(standing) == ("pt",)
    assert standing.ratios["tf"] == pytest.approx(2)
    assert cases_of(standing.ranking) == "the 1 of 2 cases that all ran"


@pytest.mark.parametrize(("us", "noise"), [(101.0, 0.0), (110.0, 0.3)])
def test_there_is_no_winner_by_a_hair_or_within_noise(us, noise):
    made = run([record(100.0, noise=noise), record(us, noise=noise, engine="tf")])
    assert leaders(standings(scene(made))[0]) == ("pt", "tf")


def test_hosts_and_devices_are_not_pooled():
    def pair(fast, slow, **changes):
        return [record(10.0, engine=fast, **changes), record(30.0, engine=slow, **changes)]

    records = pair("pt", "tf") + pair("tf", "pt", benchmark="batchnorm", environment=XEON)
    shown = scene(run(records + pair("tf", "pt", device="cuda:0")))
    assert {s.subject: leaders(s) for s in standings(shown)} == {
        "normalization on cpu (host 3fa2c81d)": ("pt",),
        "normalization on cuda:0 (host 3fa2c81d)": ("tf",),
        "normalization on cpu (host 77aa01be)": ("tf",),
    }
    assert len(side_by_side(shown)) == 2


def test_engines_from_different_runs_are_shown_but_not_ranked():
    shown = scene(run([record()], label="then"), run([record(engine="tf")], label="now"))
    assert [shown.title(item) for item in shown.items] == ["layernorm, tf", "layernorm, pt (then)"]
    assert not standings(shown)
    assert "lacks 1 case" in shown.older_cases()[0]


def test_a_sweep_is_drawn_against_its_own_ceiling():
    warm, cold = limits.sweeps(scene(run(sweep() + sweep(cache="cold"))))
    *engines, ceiling = warm.series
    assert [point.x for point in engines[0].points] == [2**17 * 4**i for i in range(5)]
    assert all(point.y == pytest.approx(CEILING.at(point.x)) for point in ceiling.points)
    assert {point.y for point in cold.series[-1].points} == {40}
    assert not limits.sweeps(scene(run(sweep(sizes=2))))


def test_the_lines_of_a_sweep_never_look_alike():
    records = sweep(engines=["pt"]) + sweep(engines=["pt"], allocator="hugepages")
    (chart,) = limits.sweeps(scene(run(records)))
    assert [(s.name, s.style) for s in chart.series if not s.guide] == [
        ("allocator=system", 0),
        ("allocator=hugepages", 1),
    ]


def test_the_roofline_bends_where_memory_meets_compute():
    (chart,) = limits.rooflines(scene(run([record(1000.0, workload=Workload(10**6, 10**6, 2e7))])))
    (point,), roof = chart.series[0].points, chart.series[1].points
    assert (point.x, point.y) == pytest.approx((20, 20))
    assert (roof[1].x, roof[1].y, roof[2].y) == (200 / 40, 200, 200)
    assert roof[0].y == pytest.approx(40 * roof[0].x)
    assert not limits.rooflines(scene(three()))


def test_history_marks_the_planted_steps_and_no_others():
    shown = scene(*reversed(over_time()))
    chart, _ = history.timelines(shown, history.trace(shown))[0]
    steps = [(s.name, p.x, p.label[0]) for s in chart.series for p in s.points if p and p.label]
    # Run 5 is 30% faster, but on other hardware.
    assert steps == [("pt", 3, "▲"), ("tf-xla", 7, "▲")]
    assert [point and point.x for point in chart.series[0].points] == [0, 1, 2, 3, 4, None, 5, 6, 7]
    assert 1 not in [point.x for point in chart.series[1].points if point]
    assert chart.boundaries == ((2.5, "torch 2.13.0 → 2.14.0"), (4.5, "other hardware, …"))
    assert chart.notes[0] == "tf-xla: crashed in 1a3f9c1e"


def test_a_step_is_against_the_last_time_on_the_same_hardware():
    records = [record(100.0), record(900.0, environment=XEON), failed()]
    records.append(record(200.0, environment=ENVIRONMENT | {"host": "another"}))
    (visits,) = history.trace(scene(*(run([each]) for each in records))).values()
    assert [visit.verdict for visit in visits] == [None, None, None, Verdict.SLOWER]
    assert visits[-1].ratio.value == pytest.approx(2)
    assert history.changes(visits[-1].before.record, visits[-1].record) == ["other host"]


def test_another_model_with_the_same_inputs_is_named_as_a_change():
    small, base = (record(benchmark="model", family=name) for name in ("small", "base"))
    assert history.changes(small, base) == ["model small → base"]
    assert differences(compare_runs(run([small]), run([base]))) == ["model differs: small -> base"]
    assert history.changes(small, small) == []


def test_what_a_failed_case_does_not_know_is_no_change():
    early = failed(environment={"host": ENVIRONMENT["host"]}, source=None)
    newer = record(environment=ENVIRONMENT | {"torch": "2.14.0"})
    (visits,) = history.trace(scene(run([record()]), run([early]), run([newer]))).values()
    assert history.changes_by_run([visits]) == {2: ["torch 2.13.0 → 2.14.0"]}
    assert visits[1].before is visits[0]


def test_the_largest_changes_keep_what_broke_and_what_is_sure():
    old = many(100)
    slower = replace(record(old.records[70].us * 2), case=old.records[70].case)
    broken = replace(failed(), case=old.records[90].case)
    records = [{70: slower, 90: broken}.get(i, each) for i, each in enumerate(old.records)]
    chart = main_chart(scene(old, run(records)))
    assert [mark.case for mark in marks(chart)[:2]] == [90, 70]
    assert marks(chart)[0].text == "now error"
    assert len(marks(chart)) == MOST_MARKS
    assert chart.notes[0] == "1 of 100 cases failed."


def test_the_picture_of_the_latest_change_tells_of_an_earlier_one_that_holds():
    chart = main_chart(scene(*nine_slowing_down()))
    assert chart.title == "wednesday against tuesday"
    assert any(note.startswith("Still slower since tuesday: ") for note in chart.notes)
    assert "26 cases in all got slower in an earlier run." in chart.notes


def test_the_main_chart_suits_the_run():
    assert main_chart(scene(three())).view == "Bandwidth"
    swept = main_chart(scene(run(sweep(), planned=30)))
    assert "working set" in swept.x.title
    assert swept.notes[:3] == (
        "Incomplete: 25 of 30 cases finished.",
        "Flagged cases: cache-resident (10).",
        "pt: 18.3 µs at 128 KiB to 2.01 ms at 32.0 MiB",
    )
    assert [note.split(":")[0] for note in swept.notes[2:]] == [s.name for s in swept.series[:-1]]
    assert main_chart(scene(many(200))).title == "Time by engine"
    assert main_chart(scene(many(200, ["pt"]))).title == "Share of the ceiling reached"
    assert main_chart(scene(*[three()] * 3)).x.title == "run"
    with pytest.raises(UsageError, match="no case has a time"):
        main_chart(scene(run([failed()])))


def test_engines_are_ranked_each_at_its_own_best_value():
    def raced(us, engine, tile, over_best):
        case = {"engine": engine, "options": (("tile", tile),), "tuned": ("tile",)}
        return record(us, best=over_best == 1, over_best=over_best, **case)

    winners = compared([raced(100.0, "pt", "1", 1), raced(200.0, "tf", "2", 1)])
    losers = [raced(900.0, "pt", "2", 1.5), raced(10.0, "tf", "1", 1.5)]
    made = run([*winners, *losers])
    (standing,) = standings(scene(made))
    assert standing.ratios["tf"] == pytest.approx(2)
    assert [mark.name for mark in marks(view(made, "Time"))] == ["tile=1, pt", "tile=2, tf"]


def test_the_picture_of_a_race_has_every_value_and_its_history_names_the_winner():
    chart = main_chart(scene(races()))
    assert (chart.title, len(marks(chart))) == ("chunks: the race for rows", 9)
    shown = scene(races(), races())
    names = [[s.name for s in c.series] for c, _ in history.timelines(shown, history.trace(shown))]
    assert ["whole rows=4", "chunked rows=512"] in names


def test_a_model_is_shown_as_it_last_ran_and_leads_to_its_cases():
    older, newer = model_on_two_engines(), model_on_two_engines()
    shown = scene(older, newer, run([record()]))
    (model,) = breakdown.models(shown)
    assert model.whole is newer.records[0]
    assert all(shown.item_of(each).record is each for each in model.records)


def test_a_history_has_both_times_and_says_when_a_revision_moved():
    runs = [run([faulting(200.0, 100.0, revision="main", commit=c)]) for c in ("aaa", "bbb")]
    shown = scene(*runs)
    ((chart, _),) = history.timelines(shown, history.trace(shown))
    assert {s.kernel: round(s.points[0].y) for s in chart.series} == {
        "": 200,
        "without page faults": 100,
    }
    assert chart.boundaries == ((0.5, "revision main aaa → bbb"),)


@pytest.mark.parametrize("values", [[5.0], [0.99, 1.01], [1, 5.5], [3e-4, 0.02], [0.01, 1e9]])
def test_an_axis_holds_its_values_and_has_ticks_that_differ(values):
    for axis in (
        scales.linear("", values, scales.time),
        scales.logarithmic("", values, scales.time),
        scales.logarithmic("", values, scales.times),
        scales.sizes("", [math.ceil(value * 1000) for value in values]),
    ):
        assert 2 <= len(axis.ticks) == len({text for _, text in axis.ticks})
        assert all(axis.low <= at <= axis.high for at, _ in axis.ticks)


@pytest.mark.parametrize("runs", [[three()], [run(sweep())], [many(100)], [three()] * 3])
def test_each_kind_of_chart_is_a_picture(runs):
    from matplotlib.image import imread

    pixels = imread(io.BytesIO(render_image(main_chart(scene(*runs)), "png")))
    blue = (abs(pixels[..., :3] - (0, 0x72 / 255, 0xB2 / 255)) < 0.01).all(axis=-1)
    assert blue.sum() > 100


@pytest.mark.parametrize("sizes", [1, 3])
def test_names_are_not_formulas_or_markup_in_a_picture(sizes):
    import matplotlib

    name = "_$\\nonsense{$ <g> 形\x00\udcff"
    records = [
        replace(r, case=replace(r.case, engine=name))
        for r in sweep(name, sizes=sizes, engines=["pt"])
    ]
    chart = main_chart(scene(run(records)))
    with matplotlib.rc_context({"text.usetex": True}):
        svg = render_image(chart, "svg")
    assert ElementTree.fromstring(svg).tag.endswith("svg")
    # Matplotlib keeps each text in a comment beside its outline.
    assert svg.count(rb"_$\nonsense{$ &lt;g&gt;") >= 3
    assert svg == render_image(chart, "svg")


@pytest.fixture
def plot(monkeypatch):
    """Draws a chart as a picture, and gives its Matplotlib axes."""
    from matplotlib.figure import Figure

    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))

    def plot(chart):
        render_image(chart, "png")
        return figures[-1].axes[0]

    return plot


def test_in_a_picture_nine_engines_have_nine_colours_and_their_steps_are_apart(plot):
    shown = scene(*nine_slowing_down())
    chart, _ = history.timelines(shown, history.trace(shown))[0]
    axes = plot(chart)
    assert len({key.get_color() for key in axes.get_legend().legend_handles}) == 9
    named = [text.get_text().split()[1] for text in axes.texts if "▲" in text.get_text()]
    assert sorted(named) == sorted(ENGINES)
    boxes = [text.get_window_extent() for text in axes.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert chart.notes[-1].count("▲") == 9


def test_a_picture_of_a_sweep_has_both_times_and_every_footnote(plot):
    axes = plot(main_chart(scene(faulting_sweep())))
    assert axes.get_legend().get_texts()[-1].get_text() == "without page faults"
    assert sum(line.get_linestyle() == "--" for line in axes.lines) == len(ENGINES)
    assert axes.figure.texts[-1].get_text().count("without page faults") == len(ENGINES)


def test_in_a_picture_long_names_keep_the_middle_in_which_they_differ(plot):
    records = [record(benchmark="x" * 90 + op + "y" * 90) for op in ("relu", "gelu")]
    relu, gelu = (t.get_text() for t in plot(main_chart(scene(run(records)))).get_yticklabels())
    assert "relu" in relu and "gelu" in gelu and len(relu) <= 72


@pytest.mark.parametrize(
    "names",
    [
        [f"{'a' * 40}{n}{'b' * 40}{m}{'c' * 40}" for n in (1, 2) for m in (10, 100)],
        ["形" * 40 + middle + "形" * 40 for middle in "xy"],
        ["a" * 80, "a" * 81],
        ["a" * (30 + 9 * n) + "b" + "a" * (150 - 9 * n) for n in range(12)],
    ],
)
def test_shortened_names_fit_and_differ(names):
    short = shortened([*names, "fits"], 30)
    assert len(set(short.values())) == len(names) + 1
    assert max(map(width, short.values())) <= 30
    assert short["fits"] == "fits"
