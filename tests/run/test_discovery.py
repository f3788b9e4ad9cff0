import pytest

from benchfw._protocol import Source, SourceKind
from benchfw._run.discovery import _frameworks_at_top


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("import benchfw, torch\n", ("torch",)),
        (
            "import numpy as np, jax.numpy as jnp  # both\r\nimport torch\r\n",
            ("numpy", "jax", "torch"),
        ),
        ("from torch.nn import Linear\nfrom mine import jax, numpy", ("torch",)),
        ("def f():\n    import torch\n", ()),
    ],
)
def test_the_frameworks_that_a_file_imports_at_its_top(text, names):
    assert _frameworks_at_top(Source(SourceKind.FILE, "bench.py", text.encode())) == names
