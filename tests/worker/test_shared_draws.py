"""Large inputs are drawn once for all workers."""

import sys

import numpy as np
import pytest
from command import quick, write

from benchfw._binding import values
from benchfw._core.shared_draws import SharedDraws
from benchfw._core.specs import Distribution, TensorSpec

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a file without a name")
LARGE = TensorSpec((5, 100_001), "float32", Distribution.NORMAL)


@pytest.fixture
def draws(monkeypatch):
    held = SharedDraws()
    monkeypatch.setattr(values, "_shared", held.address(1 << 28))
    yield held
    held.close()


@pytest.fixture
def chunks(monkeypatch):
    """One entry for each that is drawn."""
    drawn, usual = [], values._fill
    monkeypatch.setattr(values, "_fill", lambda *given: (drawn.append(1), usual(*given)))
    return drawn


@pytest.mark.parametrize(
    "spec",
    [
        LARGE,
        LARGE * 2,
        TensorSpec(LARGE.shape, "bfloat16", Distribution.NORMAL),
        TensorSpec(LARGE.shape, "complex64"),
        TensorSpec(LARGE.shape, "int32", Distribution.INTEGERS, parameter=7),
        TensorSpec(LARGE.shape, "bool", Distribution.MASK, parameter=0.5),
    ],
)
def test_a_seed_gives_the_values_that_it_gives_unshared_and_with_none_to_skip(
    draws, monkeypatch, spec
):
    values.draw(LARGE, (1,))
    shared = values.draw(spec, (1,))
    monkeypatch.setattr(values, "is_large", lambda spec: False)
    assert np.array_equal(shared, values.draw(spec, (1,)))


def test_they_are_drawn_once_and_a_write_stays_private(draws, chunks):
    first = values.draw(LARGE, (0,))
    kept, count = first.copy(), len(chunks)
    first[...] = 0
    assert np.array_equal(values.draw(LARGE, (0,)), kept)
    assert not (values.draw(LARGE, (0,), skip=1) == kept).any() and len(chunks) == count
    assert not np.array_equal(values.draw(LARGE, (1,)), kept)


def test_a_draw_that_was_cut_short_is_made_again(draws, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(values, "_fill", lambda *_: 1 / 0)
        values.draw(LARGE, (0,))
    assert values.draw(LARGE, (0,)).std() == pytest.approx(1, abs=0.01)


def test_without_room_or_once_they_are_dropped_each_draws_its_own(draws, chunks, monkeypatch):
    held = values.draw(LARGE, (0,))
    draws.make_room(1 << 20)
    assert np.array_equal(values.draw(LARGE, (0,)), held) and len(chunks) == 4
    monkeypatch.setattr(values, "_shared", draws.address(1 << 20))
    assert np.array_equal(values.draw(LARGE, (0,)), values.draw(LARGE, (0,))) and len(chunks) == 8


def test_a_runs_workers_draw_each_set_of_values_once(tmp_path):
    source = f"""
        import benchfw
        from benchfw._binding import values

        def counted(chunk, spec, key, usual=values._fill):
            with open({str(tmp_path / "keys")!r}, "a") as file:
                print(key, file=file)
            usual(chunk, spec, key)

        values._fill = counted
        register = benchfw.register_function({{"x": "300001"}})
        register(lambda x: x + x)

        @register
        def twice(x):
            return 2 * x
    """
    done = quick("--load", write(tmp_path / "bench.py", source), "--mode=fwd")
    keys = (tmp_path / "keys").read_text().splitlines()
    assert done.status == 0 and len(keys) == len(set(keys)) == 4
