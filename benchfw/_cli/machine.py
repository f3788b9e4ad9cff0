"""Measure this machine's memory bandwidth over working-set size, and its peak FLOP rate."""

import argparse
import json
import platform
from contextlib import suppress
from importlib import metadata

from tabulate import tabulate

from benchfw._cli.exit_status import Exit
from benchfw._core.console import emit, notice
from benchfw._plan.flags import request_of
from benchfw._plan.grouping import plan
from benchfw._plan.request import Settings
from benchfw._protocol import Failure
from benchfw._results.records import Traffic
from benchfw._run.ceilings import measure_ceiling, with_kinds
from benchfw._run.discovery import open_catalogue
from benchfw._run.host import Host, host_environment
from benchfw._run.processes.interpreters import threads_of
from benchfw.engines._engine import FRAMEWORKS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, help="default: the physical cores")
    parser.add_argument("--device", default="cpu", help="cpu (default), cuda or cuda:N")
    parser.add_argument("--engine", default="pt", help="whose kernels measure a GPU (pt)")
    parser.add_argument("--output", choices=("table", "json"), default="table")


def _size(count: int) -> str:
    return f"{count / 2**20:.4g} MiB" if count >= 2**20 else f"{count / 2**10:.4g} KiB"


def main(args: argparse.Namespace) -> int:
    request = request_of(vars(args) | {"names": ["copy"]})
    task = plan(open_catalogue([], notice), request)[0].tasks[0]
    environment = host_environment() | {"python": platform.python_version()}
    for package in FRAMEWORKS:
        with suppress(metadata.PackageNotFoundError):
            environment[package] = metadata.version(package)
    with Host(Settings(), notice) as host, host.locked():
        try:
            ceiling = measure_ceiling(host, task)
            if task.case.device != "cpu":
                environment |= host.environment(task)
            else:
                kinds = [Traffic.READ, Traffic.UPDATE, "bfloat16", "float16", "int8"]
                ceiling = with_kinds(ceiling, host, threads_of(task), kinds)
        except Failure as failure:
            notice(f"cannot measure {task.case.device}: {failure.reason}")
            return Exit.FAILED
    place = {"device": task.case.device, "threads": threads_of(task)}
    others = {kind: ceiling.of(kind).main_memory for kind in (Traffic.READ, Traffic.UPDATE)}
    others = others if task.case.device == "cpu" else {}
    if args.output == "json":
        figures = {"ceiling": ceiling.main_memory, "curve": ceiling.curve, "gflops": ceiling.gflops}
        rest = {"cache_bytes": ceiling.cache_bytes, "environment": environment}
        emit(json.dumps({**place, **figures, **others, **rest}))
        return Exit.OK
    rates = ", ".join(f"{rate:,.0f} GFLOP/s in {dtype}" for dtype, rate in ceiling.gflops.items())
    facts = environment | place | {"last cache": _size(ceiling.cache_bytes)}
    facts |= {"ceiling": f"{ceiling.main_memory:,.1f} GB/s from main memory"}
    facts |= {kind: f"{rate:,.1f} GB/s" for kind, rate in others.items()} | {"matmul": rates}
    curve = [(_size(size), f"{rate:,.1f}") for size, rate in ceiling.curve]
    emit(tabulate(facts.items(), tablefmt="plain", disable_numparse=True) + "\n")
    emit(tabulate(curve, ("working set", "copy GB/s"), disable_numparse=True, stralign="right"))
    return Exit.OK
