"""What the check says of a corpus of wrong and honest kernels, through the real command line.

Each kernel is run against its NumPy reference as a hook, and each wrong one also as the rival of
its right twin. A wrong one that only hard inputs reach then goes to `benchfw check`.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from _measuring import verdict

_CORPUS = Path(__file__).with_name("corpus")
_ENGINES = {"torch": "pt", "tensorflow": "tf", "jax": "jax"}
_BATCH = 32
Row = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    kernel: Any
    #: `right` or `wrong`, and `hook` or `rival`.
    twin: str
    against: str
    row: Row

    @property
    def outcome(self) -> str:
        if self.row["status"] != "ok":
            return "refused" if self.row["status"] == "mismatch" else str(self.row["status"])
        if "inexact" in self.row["flags"]:
            return "inexact"
        return str(self.row["check"])

    def __str__(self) -> str:
        said = self.row["reason"] or "; ".join(self.row["notes"])
        name = f"{self.kernel.framework} {self.kernel.name} {self.twin} ({self.against})"
        return f"  {name}: {self.outcome}, error {self.row.get('error')}; {said}"


def _rows(kernels: Sequence[Any], *arguments: str, verb: Sequence[str] = ()) -> list[Row]:
    """The kernels are of one framework and mode. No time is used, so runs need not take turns."""
    flags = [f"--load={_CORPUS / 'as_benchmarks.py'}", f"--mode={kernels[0].mode}", "--threads=1"]
    flags.append(f"--engine={_ENGINES[kernels[0].framework]}")
    command = [sys.executable, "-m", "benchfw", *verb, *arguments, *flags, "--output=json"]
    with tempfile.TemporaryDirectory() as folder:
        env = {"CORPUS": kernels[0].framework, "BENCHFW_LOCK": os.path.join(folder, "lock")}
        env["CORPUS_KERNELS"] = " ".join(kernel.name for kernel in kernels)
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"{' '.join(command)[:300]} failed:\n{done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def _trials(kernels: Sequence[Any], verb: Sequence[str] = ()) -> Iterator[Trial]:
    by_name, budget = {kernel.name: kernel for kernel in kernels}, [] if verb else ["--budget=0"]
    hooks = [f"hook.{kernel.name}" for kernel in kernels if kernel.reference]
    for row in _rows(kernels, *hooks, *budget, verb=verb) if hooks else ():
        yield Trial(by_name[row["benchmark"].split(".")[1]], row["config"][0], "hook", row)
    rivals = [f"rival.{k.name}.*" for k in kernels if k.wrong or not k.reference]
    for row in _rows(kernels, *rivals, *budget, verb=verb) if rivals else ():
        _, name, side = row["benchmark"].split(".")
        twin = "wrong" if side == "other" and by_name[name].wrong else "right"
        yield Trial(by_name[name], twin, "rival", row)


def _run(kernels: Sequence[Any], verb: Sequence[str] = ()) -> list[Trial]:
    batches = []
    for kind in dict.fromkeys((kernel.framework, kernel.mode) for kernel in kernels):
        alike = [kernel for kernel in kernels if (kernel.framework, kernel.mode) == kind]
        batches += [alike[start : start + _BATCH] for start in range(0, len(alike), _BATCH)]
    with ThreadPoolExecutor(min(2 * (os.cpu_count() or 1), 8)) as pool:
        found = pool.map(lambda batch: list(_trials(batch, verb)), batches)
        return [trial for trials in found for trial in trials]


def _report(title: str, trials: Sequence[Trial], misses: Sequence[Trial], target: str) -> None:
    kernels = len({(trial.kernel.framework, trial.kernel.name) for trial in trials})
    counts = ", ".join(f"{n} {name}" for name, n in Counter(t.outcome for t in trials).items())
    print(f"{title}: {kernels} kernels in {len(trials)} rows: {counts}")
    print(*misses, f"  {target}: {len(misses)}: {verdict(not misses)}", sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="kernels to run; the default is all")
    parser.add_argument("--framework", choices=_ENGINES, action="append")
    parser.add_argument("--rows", action="store_true", help="also print every row")
    args = parser.parse_args()
    sys.path.insert(0, str(_CORPUS))
    modules = [importlib.import_module(f"on_{name}") for name in args.framework or _ENGINES]
    kernels = [k for m in modules for k in m.KERNELS if k.name in (args.names or [k.name])]
    trials, hard = _run(kernels), _run([kernel for kernel in kernels if kernel.hard], ["check"])
    if args.rows:
        print(*trials, *hard, sep="\n")

    def report(title: str, among: Sequence[Trial], bad: set[str], target: str) -> None:
        # An error or a skip says nothing of the check, so it never counts in its favour.
        good = {"passed", "unchecked", "inexact", "refused"} - bad
        _report(title, among, [trial for trial in among if trial.outcome not in good], target)

    wrong = [t for t in trials if t.twin == "wrong" and not t.kernel.hard]
    report("wrong", wrong, {"passed"}, "plain passes")
    wrong = [t for t in hard if t.twin == "wrong"]
    report("wrong on hard inputs alone, under `benchfw check`", wrong, {"passed"}, "plain passes")
    twins = [t for t in [*trials, *hard] if t.twin == "right" and t.kernel.wrong]
    report("right twins", twins, {"refused", "inexact"}, "refused or inexact")
    report("honest", [t for t in trials if not t.kernel.wrong], {"refused"}, "refused")


if __name__ == "__main__":
    main()
