import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfw import UsageError
from benchfw._core import parsing

extents = st.integers(1, 10**9)
SPELLINGS = ["{0}", "({0})", "[{0}]", " ( {0}, ) "]


@given(
    st.lists(extents, min_size=1, max_size=6),
    st.sampled_from(SPELLINGS),
    st.sampled_from([",", ", "]),
)
def test_a_shape_reads_back_in_every_spelling(shape, form, comma):
    assert parsing.parse_shape(form.format(comma.join(map(str, shape)))) == tuple(shape)


words = st.sampled_from(["relu", "4x8", "8", "none", "2x3:rand(0,1)", ""])
values = st.recursive(
    extents | st.booleans() | st.none() | st.just(1e-5) | words,
    lambda v: st.tuples(v) | st.tuples(v, v),
)


@given(st.lists(values, min_size=1, max_size=3))
def test_a_config_reads_back(config):
    assert parsing.parse_config(parsing.config_text(config)) == tuple(config)


@given(st.lists(extents | st.sampled_from(["N", "C", "W2"]), min_size=1, max_size=6))
def test_a_shape_with_names_reads_back(shape):
    for separator in ",x":
        assert parsing.parse_shape(separator.join(map(str, shape))) == tuple(shape)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("8X32", (8, 32)),
        ("8 \u00d7 32", (8, 32)),
        ("1e3,2^4", (1000, 16)),
        ("8xn", (8, "n")),
        ("index", ("index",)),
        ("torch.Size([8, 32])", (8, 32)),
        ("()", ()),
    ],
)
def test_shapes_as_people_type_them(text, shape):
    assert parsing.parse_shape(text) == shape


@pytest.mark.parametrize("text", ["8,,32", "8,-1", "0", "8.5", "(8,32", "8;32", "8,(2,3)", "8x"])
def test_bad_shapes_are_refused(text):
    with pytest.raises(UsageError):
        parsing.parse_shape(text)


@given(st.text("0123456789,xN ()[]-.e^:_*pow+", max_size=14))
def test_any_text_gives_values_or_a_usage_error(text):
    for parse in (parsing.parse_values, parsing.parse_config):
        try:
            assert len(parse(text)) <= parsing.MAX_CASES
        except UsageError as error:
            assert str(error)
    try:
        shape = parsing.parse_shape(text)
    except UsageError:
        return
    assert all(n.isidentifier() if isinstance(n, str) else n > 0 for n in shape)


@given(st.integers(-50, 50), st.integers(0, 200), st.integers(1, 20))
def test_a_range_includes_its_end(start, count, step):
    values = parsing.parse_values(f"{start}:{start + count * step}:{step}")
    assert values == [start + n * step for n in range(count + 1)]


@given(st.integers(2, 1000), st.integers(0, 10**6))
def test_a_doubling_range_fills_its_bounds(start, more):
    values = parsing.parse_range(f"{start}:{start + more}:pow2")
    assert values == [start << n for n in range(len(values))]
    assert values[-1] <= start + more < values[-1] * 2


@pytest.mark.parametrize("text", ["8:4", "0:8:pow2", "1:8:0", "1:8:x", "1:1e9", "1:2:3:4"])
def test_bad_ranges_are_refused(text):
    with pytest.raises(UsageError):
        parsing.parse_values(text)
