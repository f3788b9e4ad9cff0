"""How long a person waits for common commands, over the wait with an earlier release."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from _measuring import benchfw, benchfw_in, python, unpacked, verdict
from engines import COMMAND, answers
from overhead import BARE, MAIN_JOB

_RIVALS = ("expr", "x.sum(-1)", "x[:,0] + x[:,1]", "--input=x=1048576,2")
_TWICE = """
import time, benchfw
for _ in range({calls}):
    start = time.perf_counter()
    rows = benchfw.run("x.sum(-1)", "x[:,0] + x[:,1]", inputs={{"x": (1048576, 2)}})
    assert rows[1].verdict == "faster"
    print(time.perf_counter() - start)
"""
_WATCHED = """
import benchfw

register = benchfw.register_function({{"x": "1048576,2"}})

@register
def summed(x):
    return x.sum(-1)

@register
def added(x):
    return {}
"""
_SAME_CODE = ("x[:,0] + x[:,1]", "x[:,0] + x[:,1]  # Saved again.")
#: Each is right, and differs in speed from the one before it.
_OTHER_CODE = ("x[:,0] + x[:,1]", "x[:,0] + x[:,1] + 0 * x[:,0] + 0 * x[:,1]")
_GENERATE = """
import benchfw
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
register = benchfw.register_function({"ids": "1,16:int64:randint(0,20000)"})
SIXTEEN = {"min_new_tokens": 16, "max_new_tokens": 16, "do_sample": False, "pad_token_id": 0}

@register
def cached(ids):
    return model.generate(ids, **SIXTEEN)

@register
def uncached(ids):
    return model.generate(ids, use_cache=False, **SIXTEEN)
"""


def _report(name: str, ours: list[float], theirs: list[float], most: float) -> None:
    ratio = median(ours) / median(theirs)
    times = f"{median(ours):.1f} s against {median(theirs):.1f} s"
    print(
        f"{name}: {times}, ratio {ratio:.2f}, at most {most}: {verdict(ratio <= most)}", flush=True
    )


def _in_turns(release: str, turns: int, most: float, *arguments: str) -> list[float]:
    """Returns the release's seconds."""
    times = [(benchfw(*arguments)[1], benchfw_in(release, *arguments)[1]) for _ in range(turns)]
    ours, theirs = map(list, zip(*times, strict=True))
    _report(" ".join(arguments), ours, theirs, most)
    return theirs


def tiny(release: str, turns: int) -> None:
    arguments, ours, theirs, alone = ("expr", "x+1", "--input=x=1000"), [], [], []
    for _ in range(3 * turns):
        ours.append(benchfw(*arguments)[1])
        theirs.append(benchfw_in(release, *arguments)[1])
        alone.append(python("-c", "import os, torch; os._exit(0)")[1])
    _report(" ".join(arguments), ours, theirs, 0.35)
    print(f"  importing PyTorch alone: ratio {median(alone) / median(theirs):.2f}")


def rivals(release: str, turns: int) -> None:
    theirs = _in_turns(release, 3 * turns, 0.5, *_RIVALS)
    _, *later = map(float, python("-c", _TWICE.format(calls=1 + 4 * turns))[0].split())
    _report("the same, as a later benchfw.run", later, theirs, 0.15)
    for name, edits, rows in (("a comment", _SAME_CODE, 2), ("the code", _OTHER_CODE, 4)):
        seconds = _after_saves(4 * turns, edits, rows)
        _report(f"the same, after a save under --watch that changes {name}", seconds, theirs, 0.15)


def _after_saves(count: int, edits: tuple[str, str], new_rows: int) -> list[float]:
    """From each save to its last row."""
    command = [sys.executable, "-m", "benchfw", "--load=bench.py", "--mode=fwd", "--watch"]
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "bench.py")
        file.write_text(_WATCHED.format(edits[0]))
        with subprocess.Popen(
            [*command, "--output=json"], cwd=folder, stdout=-1, stderr=-1, text=True
        ) as run:
            assert run.stdout and run.stderr
            try:
                for save in range(count + 1):
                    start = time.perf_counter()
                    if save:
                        file.write_text(_WATCHED.format(edits[save % 2]))
                    said = next(
                        line for line in run.stderr if "watching" in line or "error" in line
                    )
                    assert "watching" in said, said
                    seconds.append(time.perf_counter() - start)
                    rows = [
                        json.loads(run.stdout.readline()) for _ in range(new_rows if save else 2)
                    ]
                    assert all(row["check"] == "passed" for row in rows)
            finally:
                run.terminate()
            assert not run.stdout.read(), "a save gave more rows than expected"
    return seconds[1:]


def large(release: str, turns: int) -> None:
    _in_turns(release, turns, 0.35, "expr", "x.sum()", "--input=x=2^28")


def engines(release: str, turns: int) -> None:
    """Inductor's own disk cache is warm from the second run on."""
    times = [(answers(), benchfw_in(release, *COMMAND)[1]) for _ in range(turns)]
    ours, theirs = map(list, zip(*times, strict=True))
    _report(" ".join(COMMAND), ours, theirs, 0.5)


def normalization(release: str, turns: int) -> None:
    """Against a bare script."""
    ours, theirs, reaches = [], [], []
    for _ in range(turns):
        rows, seconds = benchfw(*MAIN_JOB)
        ours.append(seconds)
        theirs.append(python("-c", BARE)[1])
        reaches += [
            r[f"{k}interval_us"][1] / r[f"{k}us"] - 1 for r in rows for k in ("", "kernel_")
        ]
    _report(" ".join(MAIN_JOB), ours, theirs, 1.0)
    listed = ", ".join(f"{reach:.0%}" for reach in reaches)
    print(f"  its intervals: {listed}: {verdict(max(reaches) <= 0.15)}")


def generate(release: str, turns: int) -> None:
    """Against the same with the check off."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "bench.py")).write_text(_GENERATE)
        arguments, ours, theirs = (f"--load={file}", "--mode=fwd"), [], []
        for _ in range(turns):
            theirs.append(benchfw(*arguments, "--check=off")[1])
            rows, seconds = benchfw(*arguments)
            assert rows[1]["check"] == "passed"
            ours.append(seconds)
    _report("two rival calls of generate, checked", ours, theirs, 2.0)


_TESTS: list[Callable[[str, int], None]] = [tiny, rivals, large, engines, normalization, generate]

if __name__ == "__main__":
    tests = {test.__name__: test for test in _TESTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", nargs="+", default=list(tests), choices=list(tests))
    parser.add_argument("--against", default="6bd3e94", metavar="REVISION")
    parser.add_argument("--turns", type=int, default=1)
    args = parser.parse_args()
    with unpacked(args.against) as folder:
        for name in args.tests:
            tests[name](folder, args.turns)
