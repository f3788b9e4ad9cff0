"""`benchfw model` on three published models: what its rows explain, where they run, and its cost.

It downloads the models, and needs the `hf`, `tensorflow` and `jax` extras.
"""

import argparse

from _measuring import benchfw, verdict, watched

_WORDS = "input_ids=4,256:randint(0,20000)"
_MODELS = {
    "distilbert/distilgpt2": _WORDS,
    "sentence-transformers/all-MiniLM-L6-v2": _WORDS,
    "microsoft/resnet-50": "pixel_values=4,3,224,224",
}
_OTHERS = ("tf-xla", "jax")


def _by_default(command: list[str]) -> None:
    benchfw(*command, "--dry-run")  # The download is no part of the time.
    (whole, *ops), seconds, peak = watched(*command)
    total, timed = sum(op["model_share"] for op in ops), sum(bool(op["us"]) for op in ops)
    print(f"  the pass takes {whole['us'] / 1e3:.0f} ms; {timed} of its {len(ops)} ops are timed")
    faults = max(1 - (whole["kernel_us"] or whole["us"]) / whole["us"], 0)
    met = verdict(0.85 <= total + faults <= 1.15)
    print(f"  the ops add up to {total:.2f}, and page faults to {faults:.2f}: {met}")
    print(f"  the command takes {seconds:.0f} s: {verdict(seconds <= 120)}")
    print(f"  and {peak / 2**30:.1f} GiB: {verdict(peak <= 6 << 30)}", flush=True)


def _elsewhere(command: list[str]) -> None:
    (_, *ops), _ = benchfw(*command, f"--engine=pt,{','.join(_OTHERS)}", "--budget=0")
    for engine in _OTHERS:
        rows = [op for op in ops if op["engine"] == engine]
        checked = sum(op["model_share"] for op in rows if op["us"] and op["check"] == "passed")
        share = checked / sum(op["model_share"] for op in rows)
        print(f"  {engine} runs {share:.1%}, checked: {verdict(share >= 0.95)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the models' names; the default is all")
    parser.add_argument("--only", choices=["default", "engines"])
    args = parser.parse_args()
    for name, inputs in _MODELS.items():
        if any(part in name for part in args.names or [""]):
            print(name, flush=True)
            command = ["model", f"hf:{name}", f"--input={inputs}"]
            if args.only != "engines":
                _by_default(command)
            if args.only != "default":
                _elsewhere(command)


if __name__ == "__main__":
    main()
