"""What was released keeps working. Things may be added, and nothing removed or changed."""

import inspect
from inspect import Parameter
from pathlib import Path

import pytest
import surface

import benchfw
from benchfw._cli import compare

#: Printed by surface.py at each release. Never edit or regenerate one; a new release adds a file.
RELEASES = ["api-0.1.0.txt", "api-0.1.0-6bd3e94.txt"]
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def released(name):
    lines = (Path(__file__).parent / "samples" / name).read_text("utf-8").splitlines()
    return dict(line.partition(" -> ")[::2] for line in lines if not line.startswith("#"))


class Factory:
    """Prints as a dataclass's `default_factory` does in a signature."""

    def __repr__(self):
        return "<factory>"


def parsed(signature):
    parameters = signature[1:-1].replace("<factory>", "Factory()")
    return inspect.signature(eval(f"lambda {parameters}: None"))


def takes_the_same_calls(old, new):
    """Whether each parameter keeps its name, kind, place and default, and new ones are optional."""
    was, now = ([p.name for p in s.parameters.values() if p.kind in POSITIONAL] for s in (old, new))
    has_star = any(p.kind is Parameter.VAR_POSITIONAL for p in old.parameters.values())
    if was != (now if has_star else now[: len(was)]):
        return False
    for name, before in old.parameters.items():
        after = new.parameters.get(name)
        if after is None or after.kind != before.kind:
            return False
        if before.default is not before.empty and repr(after.default) != repr(before.default):
            return False
    added = [p for name, p in new.parameters.items() if name not in old.parameters]
    return all(p.default is not p.empty or p.kind in VARIADIC for p in added)


def broken(pinned, today):
    """A sentence for each pinned fact that no longer holds."""
    found = {}
    for name, old in pinned.items():
        new = today.get(name)
        if new is None:
            found[name] = "is gone"
        elif isinstance(new, inspect.Signature) and old.startswith("("):
            if not takes_the_same_calls(parsed(old), new):
                found[name] = f"was {old} and is {new}"
        elif old not in ("", "attribute", new):
            found[name] = f"was {old} and is {new}"
    return found


def test_all_that_was_released_is_still_there():
    today = surface.surface()
    found = {name: broken(released(name), today) for name in RELEASES}
    assert found == {name: {} for name in RELEASES}


@pytest.mark.parametrize(
    ("old", "new", "compatible"),
    [
        ("(a, b=1, *, c=2)", "(a, b=1, d=0, *, e=0, c=2, **more)", True),
        ("(a, b)", "(a, b=1)", True),
        ("(a, b)", "(a, c)", False),
        ("(a, b)", "(b, a)", False),
        ("(a, b=1)", "(a, c=0, b=1)", False),
        ("(a, b=1)", "(a, b=True)", False),
        ("(a, b=1)", "(a, b)", False),
        ("(a, b=1)", "(a, *, b=1)", False),
        ("(a, b)", "(a, /, b)", False),
        ("(a)", "(a, *, b)", False),
        ("(*a, b=1)", "(*a)", False),
        ("(*a)", "(b=0, *a)", False),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(old, new, compatible):
    assert (broken({"f": old}, {"f": parsed(new)}) == {}) == compatible


@pytest.mark.parametrize("release", RELEASES)
def test_planted_changes_are_noticed(monkeypatch, release):
    def facts():
        return dict([*surface.python_api(), *surface.flags()])

    def without_drift(parser, configure=compare.configure):
        configure(parser)
        parser._actions[:] = [a for a in parser._actions if "--drift" not in a.option_strings]

    before = facts()
    pinned = {name: fact for name, fact in released(release).items() if name in before}
    monkeypatch.setattr(benchfw, "__all__", [name for name in benchfw.__all__ if name != "run"])
    monkeypatch.delattr(benchfw.Results, "to_pandas")
    monkeypatch.setattr(benchfw.Benchmark, "matmul", lambda self, y, x: None)
    monkeypatch.setattr(benchfw.Benchmark, "default_dtype", "float64")
    monkeypatch.setattr(compare, "configure", without_drift)
    assert set(broken(pinned, facts())) == {
        "benchfw.run",
        "benchfw.Results.to_pandas",
        "benchfw.Benchmark.matmul",
        "benchfw.Benchmark.default_dtype",
        "benchfw compare --drift",
    }
