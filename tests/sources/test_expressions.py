import pytest

from benchfw import UsageError
from benchfw._sources import expressions


def parse(text):
    return expressions.names_in(text, ["x", "größe"], ["N"])


@pytest.mark.parametrize(
    ("text", "message", "marked"),
    [
        ("x + * 2", "syntax error", "*"),
        ("ops.relu(x", "never closed", "("),
        ("größe + y", "unknown name 'y'", "y"),
        ("softmax(x)", "did you mean 'ops.softmax'", "softmax"),
        ("troch.relu(x)", "did you mean 'torch'", "troch"),
        ("1 + ops.sofmax(x)", "did you mean 'softmax'", "ops.sofmax"),
    ],
)
def test_a_mistake_is_pointed_at(text, message, marked):
    with pytest.raises(UsageError, match=message) as raised:
        parse(text)
    _, line, carets = str(raised.value).splitlines()
    assert "".join(c for c, mark in zip(line, carets, strict=False) if mark == "^") == marked


@pytest.mark.parametrize(
    "text",
    ["", "y = x", "(yield x)", "x\0", "x" + "+x" * 50_000, "tf.abs(F.relu(x))"],
    ids=lambda text: repr(text[:20]),
)
def test_what_is_no_expression_is_refused(text):
    with pytest.raises(UsageError):
        parse(text)


def test_the_names_that_it_binds_are_not_read():
    assert parse("sum(ops.relu(t) for t in [x] * N)") == {"sum", "ops", "x", "N"}
