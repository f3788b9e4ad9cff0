"""How far unpaired runs of the same code lie apart, and what `benchfw compare` makes of that."""

import argparse
import tempfile
from collections import Counter
from itertools import combinations
from pathlib import Path

from _measuring import WORKLOADS, benchfw

from benchfw._results.compare import DRIFT, compare_runs
from benchfw._results.store import read_run

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=6)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.jsonl") for number in range(parser.parse_args().runs)]
        for path in paths:
            benchfw(
                "--load",
                WORKLOADS,
                "repeated",
                "--mode=fwd",
                "--set=rows=16,2048,16384",
                f"--save={path}",
            )
        runs = [read_run(path) for path in paths]
    for drift in sorted({0.1, DRIFT, 0.3}):
        pairs = combinations(runs, 2)
        changes = [c for old, new in pairs for c in compare_runs(old, new, drift=drift).changes]
        print(f"--drift={drift:.0%}:", dict(Counter(str(change.verdict) for change in changes)))
    gaps = sorted(max(c.ratio.value, 1 / c.ratio.value) - 1 for c in changes if c.ratio)
    print(f"gap between runs: median {gaps[len(gaps) // 2]:.1%}, largest {gaps[-1]:.1%}")
