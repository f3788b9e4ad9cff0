"""Ctrl-C at the worst moments."""

import os
import signal
import subprocess
import sys

import pytest
from command import write
from planted import faulty

from benchfw._cli.main import main
from benchfw._core import interrupts
from benchfw._reports.text import formats
from benchfw._run.host import Host
from benchfw._run.measuring import Measurer

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals")

#: Presses Ctrl-C as a module is imported.
HOOK = """
    import signal, sys, time

    def press(*_):
        signal.raise_signal(signal.SIGINT)

    def in_a_finaliser():
        type("Dying", (), {{"__del__": press}})()
        for _ in range(3000):
            time.sleep(0.02)

    def in_an_extension():
        try:
            press()
        except KeyboardInterrupt:
            raise ImportError("initialisation failed") from None

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(lambda event, given: event == "import" and given[0] == {module!r} and {how}())
"""
SCRIPT = "import sys\nfrom benchfw._cli.main import main\nsys.exit(main())"


@pytest.mark.parametrize(
    ("start", "module", "how"),
    [
        ("-mbenchfw", "benchfw.benchmark", "press"),
        ("bin/benchfw", "benchfw._cli.exit_status", "press"),
        ("-mbenchfw", "benchfw._cli.arguments", "in_a_finaliser"),
        ("-mbenchfw", "benchfw._cli.arguments", "in_an_extension"),
    ],
)
def test_during_start_up_it_gets_one_line(tmp_path, start, module, how):
    write(tmp_path / "sitecustomize.py", HOOK.format(module=module, how=how))
    (tmp_path / "bin").mkdir()
    write(tmp_path / "bin" / "benchfw", SCRIPT)
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    done = subprocess.run(
        [sys.executable, start, "--version"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "benchfw: interrupted\n")


@pytest.fixture
def ctrl_c(monkeypatch):
    """Has it pressed before the calls of a function, from the nth on."""

    def before(owner, name, nth=1):
        real, calls = getattr(owner, name), []

        def pressing(*arguments):
            calls.append(None)
            if len(calls) >= nth:
                signal.raise_signal(signal.SIGINT)
            return real(*arguments)

        monkeypatch.setattr(owner, name, pressing)

    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield before
    assert signal.signal(signal.SIGINT, old) is signal.default_int_handler


@pytest.mark.parametrize("earlier", [True, False])
def test_while_the_run_ends_it_costs_no_table(tmp_path, capsys, ctrl_c, earlier):
    if earlier:
        ctrl_c(Measurer, "measure", nth=2)
        ctrl_c(Host, "close")
    ctrl_c(formats, "render")
    assert main(list(map(str, faulty(tmp_path, "first", "last")))) == 130
    out = capsys.readouterr().out
    assert "first" in out and ("last" in out) != earlier


def test_a_clean_up_that_hangs_can_still_be_left(ctrl_c, monkeypatch):
    monkeypatch.setattr(interrupts, "_GRACE_SECONDS", -1)
    with interrupts.interrupted_once():
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
