"""Users' Triton kernels, wherever they are defined, under Triton's interpreter."""

import os
import subprocess
import sys

import pytest
from command import quick, write
from recipes import DOCS

KERNELS = """
import torch, triton
import triton.language as tl
from triton.language import constexpr

import benchfw

FACTOR = tl.constexpr(2.0)

@triton.jit
def scaled(x):
    return x * FACTOR + 0 * tl.zeros_like(x)

@triton.autotune([triton.Config({"BLOCK": 32})], key=["n"])
@triton.heuristics({"EVEN": lambda given: given["n"] % 32 == 0})
@triton.jit(do_not_specialize=["n"])
def kernel(source, target, n, BLOCK: constexpr, EVEN: constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, scaled(tl.load(source + at, mask=at < n)), mask=at < n)

def double(x, short=0):
    y = torch.zeros_like(x)
    kernel[(triton.cdiv(x.numel(), 32),)](x, y, x.numel() - short)
    return y
"""
RUN = """
rivals = {"plain": lambda x: x * 2, "right": lambda x: double(x), "wrong": lambda x: double(x, 1)}
rows = benchfw.run(rivals, inputs={"x": 70}, mode="fwd", budget=0, env={"TRITON_INTERPRET": "1"})
print([row.status for row in rows])
"""
EXPECTED = "['ok', 'ok', 'mismatch']"


@pytest.mark.full
def test_in_a_loaded_file():
    file = DOCS.parent / "examples" / "triton_softmax.py"
    case = ["--load", file, "--set=M=3", "--set=N=20", "--mode=fwd", "--env=TRITON_INTERPRET=1"]
    row = quick(*case).rows[1]
    assert (row["config"], row["check"]) == ([3, 20, "triton"], "passed")
    assert "the interpreter's" in row["notes"][0]


@pytest.mark.full
@pytest.mark.parametrize("interprets", ["0", "1"])
def test_in_a_script(tmp_path, interprets):
    """Without the variable, the script holds the kernels that a GPU's user has."""
    done = subprocess.run(
        [sys.executable, write(tmp_path / "script.py", KERNELS + RUN)],
        env=os.environ | {"TRITON_INTERPRET": interprets},
        capture_output=True,
        text=True,
    )
    assert done.stdout.strip().endswith(EXPECTED), done.stdout + done.stderr


@pytest.mark.full
def test_in_a_notebook():
    import nbclient
    import nbformat

    cells = [nbformat.v4.new_code_cell(cell) for cell in (KERNELS, RUN)]
    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    assert EXPECTED in str(notebook.cells[-1].outputs)


SENT = """
import linecache, multiprocessing, pickle, sys
from benchfw._sources import pickling

sent = pickling.pickled(double, "double")
del double, kernel, scaled
linecache.clearcache()
open(__file__, "w").close()
kernel = pickle.loads(sent).__globals__["kernel"].fn.fn
assert kernel.do_not_specialize == ["n"] and "def kernel(" in kernel.src
assert {"constexpr", "tl", "scaled"} <= set(kernel.__globals__)
assert kernel.cache_key  # Triton follows the kernel's names through those that it calls.
"""


def test_a_kernel_travels_with_its_source_and_the_names_in_it(tmp_path):
    text = KERNELS.replace("import torch, triton", "import triton")
    subprocess.run([sys.executable, write(tmp_path / "script.py", text + SENT)], check=True)


def test_a_module_that_must_be_imported_goes_with_a_script_s_own_code(tmp_path):
    library = "import threading\nLOCK = threading.Lock()\ndef f(x):\n    return LOCK and x"
    write(tmp_path / "library.py", library)
    script = """
        import multiprocessing, pickle, library
        from benchfw._sources import pickling

        assert pickle.loads(pickling.pickled(library.f, "f")) is library.f
    """
    (tmp_path / "scripts").mkdir()
    command = [sys.executable, write(tmp_path / "scripts" / "script.py", script)]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(tmp_path)})


DOT = """
import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend

from benchfw.engines._torch import tf32

@triton.jit
def product(x, ALLOW: tl.constexpr):
    at = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    if ALLOW is None:
        tl.store(at, tl.dot(tl.load(at), tl.load(at)))
    else:
        tl.store(at, tl.dot(tl.load(at), tl.load(at), allow_tf32=ALLOW))

def uses_tf32(allow):
    backend, context = make_backend(target := GPUTarget("cuda", 90, 32)), ir.context()
    options = backend.parse_options({})
    ir.load_dialects(context)
    backend.load_dialects(context)
    source = ASTSource(product, {"x": "*fp32", "ALLOW": "constexpr"}, {"ALLOW": allow})
    helpers = backend.get_codegen_implementation(options), backend.get_module_map()
    return "inputPrecision = tf32" in str(source.make_ir(target, options, *helpers, context))

for on in (False, True):
    tf32.allow(on)
    print(uses_tf32(None), uses_tf32(False), tf32.is_allowed(), uses_tf32(True), tf32.is_allowed())
assert product.cache_key  # Triton follows the names in the kernel, `tl.dot` among them.
"""


@pytest.mark.full
def test_a_kernel_s_own_allow_tf32_counts_and_is_read_back(tmp_path):
    """In the code that Triton generates for an H100."""
    command = [sys.executable, write(tmp_path / "script.py", DOT)]
    env = {k: v for k, v in os.environ.items() if k != "TRITON_F32_DEFAULT"}
    off, on = subprocess.check_output(command, text=True, env=env).splitlines()
    assert (off, on) == ("False False False True True", "True False True True True")
