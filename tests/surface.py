"""All that users' programs and scripts can rely on, as one fact for each name.

`python tests/surface.py` prints the facts of whichever benchfw it imports, for a release to pin.
"""

import argparse
import csv
import dataclasses
import importlib
import inspect
import json
import shlex
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

from command import benchfw
from repositories import Repository, kernel

import benchfw as package
from benchfw._cli.main import VERBS, main

MODULES = ["benchfw", "benchfw.benchmark", "benchfw.tensor_engine"]
#: The special methods that make a class a sequence, or show it in a notebook.
PROTOCOLS = ["__len__", "__getitem__", "__iter__", "_repr_html_", "_repr_markdown_"]
#: The values that argparse does not know about, because they are checked later.
VALUES = {
    "--engine": "pt pt-script pt-compile tf tf-async tf-graph tf-xla jax numpy all",
    "--mode": "fwd both bwd",
    "--dtype": "float32 float64 float16 bfloat16 int8 int16 int32 int64 "
    "uint8 uint16 uint32 uint64 complex64 complex128",
    "--device": "cpu cpu1 cuda cuda:1 gpu",
    "--allocator": "system hugepages reuse",
    "--cache": "warm cold",
    "--check": "full small off",
    "--opt": "tf32=off tf32=on",
    "--engine=tf-graph --opt": "keras=3 keras=2 grappler=on grappler=off",
    "--engine=pt-compile --opt": "dynamic=auto dynamic=on dynamic=off mode=default "
    "mode=reduce-overhead mode=max-autotune mode=max-autotune-no-cudagraphs",
}
FORMATS = ["pyperf", "google-benchmark", "github-action", "tf-test"]
CASE = "batch_matmul --config=1,2,2,2 --engine=numpy --budget=0"
#: A replicate has these keys only if its process happened to need them.
BY_CHANCE = {"uneven", "warm_up_calls", "settled", "faults_us"}


class Subclass(package.Benchmark):
    """Defines the least that the first release asked for."""

    module = staticmethod(lambda: "subclass")
    default_configs = staticmethod(lambda: [[]])

    def forward(self):
        pass


def _signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])


def _members(name, cls):
    yield name, "class"
    # Users get these from benchfw and do not make them.
    if cls not in (package.Result, package.Results, package.Evaluation, package.UsageError):
        yield f"{name}.__init__", _signature(cls.__init__)
    for base in cls.__mro__[1:-1]:
        if not base.__module__.startswith(("benchfw", "abc", "typing")):
            yield f"{name} derives from {base.__name__}", ""
    if issubclass(cls, Exception):
        return
    fields = (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    for member in sorted({*dir(cls), *inspect.get_annotations(cls), *fields}):
        value = getattr(cls, member, None)
        if member in PROTOCOLS:
            yield f"{name}.{member}", ""
        elif member.startswith("_"):
            continue
        elif member in fields or not hasattr(cls, member):
            yield f"{name}.{member}", "attribute"
        else:
            yield f"{name}.{member}", _signature(value) if callable(value) else repr(value)


def python_api():
    seen = set()
    for module in map(importlib.import_module, MODULES):
        for member in module.__all__:
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            if not inspect.isclass(value):
                yield name, _signature(value)
            elif value in seen:
                yield name, "class"
            else:
                seen.add(value)
                yield from _members(name, value)
    yield "benchfw.__version__", type(package.__version__).__name__
    instances = {"Benchmark": Subclass("fwd", "cpu", "float32"), "Engine": package.Engine({})}
    for name, instance in instances.items():
        yield from ((f"{name}().{key}", "") for key in vars(instance) if not key.startswith("_"))


def flags():
    for verb in ["", *VERBS]:
        name, parser = f"benchfw {verb}".strip(), argparse.ArgumentParser(add_help=False)
        importlib.import_module(f"benchfw._cli.{verb or 'run'}").configure(parser)
        required = [a.option_strings[0] for a in parser._actions if a.option_strings and a.required]
        arguments = [str(a.nargs or 1) for a in parser._actions if not a.option_strings]
        yield name, f"arguments [{' '.join(arguments)}], required flags [{' '.join(required)}]"
        for action in parser._actions:
            for flag in action.option_strings:
                takes = "no value" if action.nargs == 0 else "a value"
                repeats = ", repeatable" * isinstance(action, argparse._AppendAction)
                unset = any(action.default is each for each in (None, False, argparse.SUPPRESS))
                default = "" if unset or action.default == [] else f", default {action.default}"
                yield f"{name} {flag}", takes + repeats + default
                yield from ((f"{name} {flag}={choice}", "") for choice in action.choices or ())


def _run(line):
    return benchfw(*shlex.split(line))


def selections():
    """What a command line selects, which shows the defaults of the axes too."""
    lines = [f"{flag}={value}" for flag, values in VALUES.items() for value in values.split()]
    for line in ["", *lines]:
        done = _run(f"swish --config=2,3 {line} --dry-run --output=json")
        # `all` is every installed engine, so the extra of a later one adds to it.
        rows = [row for row in done.rows if row["engine"] in VALUES["--engine"].split()]
        cases = ["{desc} {dtype} {axes[allocator]} {axes[cache]}".format(**r) for r in rows]
        yield f"cases of swish {line}".strip(), "; ".join(cases)
    for name in FORMATS:
        # It gets as far as reading the run. Writing tf-test would import TensorFlow.
        if "cannot read" in _run(f"export absent.jsonl --format={name} --to=exported").stderr:
            yield f"benchfw export --format={name}", ""
    for row in _run("list --output=json").rows:
        configs = json.dumps(row["configs"], separators=(",", ":"))
        yield f"benchmark {row['benchmark']}", f"{row['family']} {row['parameters']} {configs}"


def _keys(place, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            if key not in BY_CHANCE:
                yield f"{place}.{key}", ""
                yield from _keys(f"{place}.{key}", inner)
    elif isinstance(value, list) and value:
        yield from _keys(f"{place}[]", value[0])


def outputs():
    """From real commands. It writes files into the working directory."""
    rivals = f"{CASE} --mode=fwd --set B=1,2 --baseline B=1"
    for place, line in {
        "run": f"{rivals} --save=run.jsonl",
        "dry-run": f"{rivals} --dry-run",
        "list": "list swish",
        "machine": "machine --threads=1",
        "compare": "compare run.jsonl run.jsonl",
        "check": "check batch_matmul --config=1,2,2,2 --engine=numpy --mode=fwd",
    }.items():
        yield from _keys(f"json {place}", _run(f"{line} --output=json").rows[-1])
    header, *_, record = map(json.loads, Path("run.jsonl").read_text().splitlines())
    yield from _keys("saved header", header)
    yield from _keys("saved record", record)
    yield "key of a saved record", record["key"]
    for verb, files in {"report": "run.jsonl", "compare": "run.jsonl run.jsonl"}.items():
        columns = next(csv.reader(_run(f"{verb} {files} --output=csv").stdout.splitlines()))
        yield from ((f"csv {verb}.{column}", "") for column in columns)

    Path("other.jsonl").write_text(json.dumps(record) + "\n")
    for line in [
        f"{CASE} --mode=fwd",
        f"{CASE} --mode=both",
        "--no-such-flag",
        "--version",
        "compare run.jsonl run.jsonl",
        "compare run.jsonl other.jsonl",
        "compare run.jsonl other.jsonl --fail-above=5%",
    ]:
        yield f"exit status of {line}", str(int(_run(line).status))
    with mock.patch("argparse.ArgumentParser.add_argument", side_effect=KeyboardInterrupt):
        yield "exit status after Ctrl-C", str(int(main(["list"])))


def bisection():
    repository = Repository(Path("repository"))
    good, _ = repository.commit(kernel()), repository.commit(kernel(factor=3))
    line = f"bisect {good} main --load=bench.py --mode=fwd --engine=numpy --budget=0 --output=json"
    done = benchfw(*line.split(), cwd=repository.root)
    yield from _keys("json bisect step", done.rows[0])
    yield from _keys("json bisect", done.rows[-1])
    yield "exit status of a bisect that finds a commit", str(int(done.status))


def surface():
    """Each name with its fact: a signature, some text, or "" where its presence is all."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return dict([*python_api(), *flags(), *selections(), *outputs(), *bisection()])


if __name__ == "__main__":
    for name, fact in surface().items():
        print(f"{name} -> {fact}" if fact != "" else name)
