"""The table and the chart of `--fastest`, from made-up records."""

import json
from dataclasses import replace

from report_samples import race_of_ways

from benchfw._reports.charts.main_chart import main_chart
from benchfw._reports.charts.scene import Scene
from benchfw._reports.text.formats import render
from benchfw._results import codec


def test_the_table_has_every_candidate_and_ends_with_both_answers():
    text = render(race_of_ways(), "table")
    assert text.endswith(
        "net batch=1:\nFastest with the same results: openvino, 60.0 ms, 0.60x the time of pt "
        "(0.60-0.60), at 117 dB.\nFastest within 30 dB: openvino bfloat16, 30.0 ms, 0.30x the time "
        "of pt (0.30-0.30), at 41.0 dB.\n"
        "Faster, but it loses too much: onnxruntime int8, about 0.20x the time of pt, at 7.0 dB."
    )
    assert "    compiled = compile_model(path, '<bf16>')" in text and " passed" in text
    assert "An extra would add: openvino int8: nncf is not installed; run: pip" in text
    assert "Failed (error): pt-compile freeze=on: RuntimeError: boom" in text
    assert max(map(len, text.splitlines())) <= 100
    assert "```python\ncompiled = compile_model(" in render(race_of_ways(), "markdown")


def test_an_interrupted_race_names_no_winner():
    run = race_of_ways()
    records = tuple(replace(r, best=None, best_exact=None) for r in run.records[:3])
    assert "No winner: the race was not finished." in render(replace(run, records=records), "table")


def test_the_chart_has_speed_against_loss():
    chart = main_chart(Scene([("run.jsonl", race_of_ways())]))
    points = sorted((round(p.x), round(p.y, 1)) for line in chart.series for p in line.points)
    assert points == [(7, 5.0), (41, 3.3), (117, 1.7), (200, 1.0)]
    assert chart.boundaries == ((30, "--min-snr=30"),)


def test_its_keys_are_saved():
    for record in race_of_ways().records:
        again = codec.decode(json.loads(codec.dumps(codec.encode(record))))
        assert (again.case, again.snr_db, again.cosine) == (
            record.case,
            record.snr_db,
            record.cosine,
        )
        assert (again.code, again.best_exact, again.min_snr) == (record.code, record.best_exact, 30)
