"""Extensions that PyTorch builds on the fly. They include no header, so they compile at once."""

import subprocess
import time

import pytest
from command import command, quick, write

KERNEL = """
    import ctypes
    import benchfw, torch
    from torch.utils.cpp_extension import load_inline

    code = 'extern "C" int factor() {{ return {factor}; }}'
    options = {{"is_python_module": False, "no_implicit_headers": True}}
    factor = ctypes.CDLL(load_inline("fast", code, **options)).factor()

    @benchfw.register_function({{"x": "8"}})
    def kernel(x):
        return torch.mul(x, factor)
"""
#: A compiler that keeps a log, and waits while there is a file called `wait`.
COMPILER = """\
    #!/bin/sh
    case " $* " in *" -c "*)
        echo compiled >> {folder}/log
        while [ -e {folder}/wait ]; do sleep 0.1; done
    esac
    exec g++ "$@"
"""


@pytest.fixture
def flags(tmp_path):
    compiler = write(tmp_path / "g++", COMPILER.format(folder=tmp_path))
    compiler.chmod(0o755)
    variables = [f"--env=CXX={compiler}", f"--env=TORCH_EXTENSIONS_DIR={tmp_path / 'builds'}"]
    return [*variables, "--mode=fwd", "--timeout=60"]


@pytest.mark.full
def test_rivals_with_one_extension_name_are_each_built_once(tmp_path, flags):
    for name, factor in (("a", "2"), ("b", "1 + 1")):
        flags += ["--load", write(tmp_path / f"{name}.py", KERNEL.format(factor=factor))]
    assert quick(*flags).by("benchmark")["b/kernel"]["check"] == "passed"
    assert (tmp_path / "log").read_text().split() == ["compiled"] * 2


@pytest.mark.full
def test_a_build_that_was_stopped_does_not_hold_up_the_next(tmp_path, flags):
    flags += ["--load", write(tmp_path / "a.py", KERNEL.format(factor=2))]
    (tmp_path / "wait").touch()
    with subprocess.Popen(command(*flags)) as stopped:
        while not (tmp_path / "log").exists() and stopped.poll() is None:
            time.sleep(0.1)
        stopped.terminate()
    (tmp_path / "wait").unlink()
    assert list((tmp_path / "builds").rglob("lock"))
    assert [row["status"] for row in quick(*flags).rows] == ["ok"]
