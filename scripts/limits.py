"""Whether `of limit` can be trusted: its scatter, its highest values, and the counts behind it."""

import argparse
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import _formulas as formulas
from _measuring import benchfw, verdict

import benchfw as api

_PRODUCT = ("expr", "a@b", "--input=a=1024,1024", "--input=b=1024,1024")
_COPY = ("copy", "--mode=fwd", "--config=4096,14336", "--allocator=reuse")
_DTYPES = ("float32", "float64", "float16", "bfloat16")


def scatter() -> None:
    for name, command in {"product": _PRODUCT, "copy": _COPY}.items():
        rows = [benchfw(*command)[0][0] for _ in range(10)]
        shares, times = ([row[key] for row in rows] for key in ("limit_share", "us"))
        worst, of_time = (max(abs(x / median(xs) - 1) for x in xs) for xs in (shares, times))
        print(
            f"{name}: {min(shares):.0%} to {max(shares):.0%} of the limit, within {worst:.0%} of "
            f"the median: {verdict(worst <= 0.1)}; its time is within {of_time:.0%}"
        )


def product() -> None:
    for dtype in ("float32", "bfloat16"):
        rows = benchfw(*_PRODUCT, f"--dtype={dtype}", "--engine=pt,tf,jax")[0]
        best = min(rows, key=lambda row: row["us"])
        share = best["limit_share"]
        print(f"{dtype}: {share:.0%} on {best['engine']}: {verdict(share >= 0.7)}")


def _share(row: api.Result) -> float:
    return max(row.limit_share or 0, row.kernel_limit_share or 0)


def _highest(title: str, rows: list[api.Result]) -> None:
    """A row that beats the ceiling raises it and shows 100%, so those are counted too."""
    for row in rows:
        if _share(row) > 1.05 or "above-ceiling" in row.flags or row.status == "error":
            print(f"  {row.desc}: {_share(row):.0%}", *row.flags, row.reason or "")
    best = max(rows, key=_share)
    print(
        f"{title}: {sum(_share(row) > 0 for row in rows)} shares, "
        f"{sum(_share(row) > 0.9999 for row in rows)} at the ceiling; the highest is "
        f"{_share(best):.0%}, of {best.desc}: {verdict(_share(best) <= 1.05)}",
        flush=True,
    )


def catalogue() -> None:
    """Timing every case in every way would take a day, so a first pass picks the cases."""
    firsts: dict[str, dict[str, Any]] = {}
    for case in benchfw("--dry-run", "--mode=fwd")[0]:
        firsts.setdefault(case["benchmark"], case)
    once = partial(api.run, mode="fwd", allocator="reuse", check="off", budget=0, timeout=60)

    def run(name: str, **axes: Any) -> api.Results:
        return once(name, config=firsts[name]["config"] or None, **axes)

    rows = [row for name in firsts for row in run(name, engine="jax")]
    _highest("each benchmark on jax", rows)
    for limit in ("memory", "compute"):
        name = max((row for row in rows if row.limit == limit), key=_share).benchmark
        _highest(f"{name} in every way", list(run(name, engine="all", dtype=_DTYPES)))


def counts() -> None:
    right = absent = wrong = 0
    for op in formulas.OPS:
        for code in filter(None, op.spellings):
            for row in api.run(code, inputs=op.inputs, mode=["fwd", "both"], budget=0, check="off"):
                sol, flops = op.counts(row.mode)
                found = [(row.bytes["sol"] or 0, sol), (row.flops or 0, flops)]
                if row.limit is None and any("cannot be seen" in note for note in row.notes):
                    absent += 1
                elif all(abs(got - want) <= 0.05 * want for got, want in found):
                    right += 1
                else:
                    wrong += 1
                    print(f"  {row.desc}: {found} {row.reason or ''}")
    print(
        f"{len(formulas.OPS)} ops: {right} cases within 5%, {absent} absent with a note, "
        f"{wrong} wrong: {verdict(not wrong)}"
    )


_PARTS: dict[str, Callable[[], None]] = {
    f.__name__: f for f in (scatter, product, counts, catalogue)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=list(_PARTS))
    for part in parser.parse_args().only:
        _PARTS[part]()
