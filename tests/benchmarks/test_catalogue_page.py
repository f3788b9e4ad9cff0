import itertools
import re
from pathlib import Path

import benchfw.benchmarks  # noqa: F401
from benchfw.benchmark import _REGISTRY

PAGE = Path(__file__).parents[2] / "docs" / "catalogue.md"


def expanded(pattern):
    """The names that `a_{b,c}` stands for."""
    parts = [part.split(",") for part in re.split("[{}]", pattern)]
    return {"".join(choice) for choice in itertools.product(*parts)}


def test_the_page_names_every_benchmark_and_family():
    spans = re.findall(r"`([\w{},]+)`", PAGE.read_text(encoding="utf-8"))
    named = set().union(*map(expanded, spans))
    assert set(_REGISTRY.built_in) - named == set()
    assert {cls.family for cls in _REGISTRY.built_in.values()} - named == set()
