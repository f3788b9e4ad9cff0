"""Whether `of limit` can be trusted: its scatter, its highest values, and the counts behind it."""

import argparse
from collections.abc import Callable
from statistics import median

import _formulas as formulas
from _measuring import benchfw, verdict

import benchfw as api

_PRODUCT = ("expr", "a@b", "--input=a=1024,1024", "--input=b=1024,1024")
_COPY = ("copy", "--mode=fwd", "--config=4096,14336", "--allocator=reuse")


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


def catalogue() -> None:
    """It takes hours."""
    dtypes = "--dtype=float32,float64,float16,bfloat16"
    rows = benchfw("--engine=all", dtypes, "--budget=0")[0]
    share, name = max(
        (r[k] or 0, r["key"]) for r in rows for k in ("limit_share", "kernel_limit_share")
    )
    print(f"the highest share is {share:.0%}, of {name}: {verdict(share <= 1.05)}")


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
