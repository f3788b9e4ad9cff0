"""The gate, bisect and --best, on generated code whose true costs are known."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from _measuring import verdict
from _repository import generate

_COMMITS = 64
#: A value's passes over the data. The best, 9, has neighbours that are 5% and 10% slower.
_PASSES = [80, 64, 52, 42, 35, 30, 26, 23, 21, 20, 22, 25, 29, 34, 40, 48]
_TUNED = f"""import benchfw, torch

@benchfw.register_function({{"x": "128,1024"}}, set={{"block": list(range({len(_PASSES)}))}})
def smooth(x, block):
    for _ in range({_PASSES}[block]):
        y = torch.tanh(x)
    return y
"""


def _run(folder: Path, *arguments: str) -> tuple[int, list[dict[str, Any]], float]:
    command = [sys.executable, "-m", "benchfw", *arguments, "--load=bench.py", "--mode=fwd"]
    start = time.perf_counter()
    done = subprocess.run([*command, "--output=json"], cwd=folder, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    return done.returncode, rows, time.perf_counter() - start


def gate(folder: Path, runs: int) -> None:
    base, innocent, guilty = generate(folder, [10, 10, 11])
    for name, commit, least, most in [("10% more", guilty, 0.95, 1), ("innocent", innocent, 0, 0)]:
        found = [_run(folder, f"--git={base},{commit}", "--fail-above=5%") for _ in range(runs)]
        trips, seconds = sum(status == 3 for status, _, _ in found), [s for _, _, s in found]
        ratios = sorted(rows[1]["ratio"] for _, rows, _ in found)
        print(
            f"gate, {name}: trips in {trips} of {runs}, at ratios of {ratios[0]:.3f} to "
            f"{ratios[-1]:.3f}, in a median of {median(seconds):.0f} s: "
            f"{verdict(least <= trips / runs <= most)}",
            flush=True,
        )


def bisect(folder: Path, runs: int) -> None:
    right, times = 0, list[float]()
    for seed in range(runs):
        (own := folder / str(seed)).mkdir()
        first = random.Random(seed).randint(1, _COMMITS)
        commits = generate(own, [11 if number >= first else 10 for number in range(_COMMITS + 1)])
        _, rows, seconds = _run(own, "bisect", commits[0], commits[-1])
        if rows[-1]["commit"] == commits[first]:
            right += 1
        times.append(seconds)
        print(f"  commit {first}, {seconds:.0f} s: {rows[-1]['summary']}", flush=True)
    met = verdict(right >= 0.9 * runs and max(times) <= 90)
    print(
        f"bisect: {right} of {runs} right, in a median of {median(times):.0f} s and at most "
        f"{max(times):.0f} s: {met}"
    )


def best(folder: Path, runs: int) -> None:
    (folder / "bench.py").write_text(_TUNED)
    ratios, picks = [], []
    for _ in range(runs):
        _, rows, racing = _run(folder, "--best=block")
        _, _, comparing = _run(folder, "--baseline=block=0")
        picks.append(_PASSES[next(row["config"][0] for row in rows if row["best"])] / min(_PASSES))
        ratios.append(racing / comparing)
        print(f"  {racing:.1f} s against {comparing:.1f} s; its pick costs {picks[-1]:.2f}x")
    print(f"--best: its worst pick costs {max(picks):.2f}x: {verdict(max(picks) <= 1.05)}")
    print(f"--best: {median(ratios):.2f} of the time of all: {verdict(median(ratios) <= 0.4)}")


_PARTS: dict[str, tuple[Callable[[Path, int], None], int]] = {
    "gate": (gate, 20),
    "bisect": (bisect, 10),
    "best": (best, 5),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(_PARTS)}; the default is all")
    parser.add_argument("--runs", type=int, help="in place of 20, 10 and 5")
    args = parser.parse_args()
    for part in args.parts or _PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            measure, runs = _PARTS[part]
            measure(Path(scratch), args.runs or runs)
