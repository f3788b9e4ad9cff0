"""Runs of the shapes that a report must read well with."""

import random
from dataclasses import replace

from factories import (
    ENGINES,
    ENVIRONMENT,
    INFO,
    compared,
    failed,
    faulting,
    record,
    run,
)

from benchfw._core.case import CHANGE
from benchfw._results.records import Bottleneck, Check, ProfiledOp, Status, Workload

_SPEEDS = {"pt": 1.0, "pt-compile": 0.62, "tf-graph": 0.85, "tf-xla": 0.64, "numpy": 3.1}
_FAMILIES = ("normalization", "softmax", "elementwise", "broadcast", "reduction", "pooling")
_FAMILIES += ("concat", "swish", "attention", "matmul")


def three():
    return run(
        compared(
            [
                record(46_000.0, noise=0.04, flags=("page-faults",), page_fault_share=0.43),
                record(21_000.0, noise=0.03, seed=1, engine="pt-compile"),
                record(30_000.0, noise=0.08, seed=2, engine="tf-xla"),
            ]
        ),
        commit="0123456789abcdef0123",
    )


def model_op(name, us, share, calls=1, **changes):
    """An op whose memory limit is 10 ms a call."""
    facts = {"calls": calls, "model_share": share, "arguments": "8x64", "modules": ("up",)}
    shared = {"family": "net", "config": (), "parameters": (), "mode": "fwd"}
    workload = Workload(400_000_000, 400_000_000, 1e6)
    return record(us, benchmark=name, workload=workload, **shared | facts | changes)


def model_run(*ops, us=200_000.0):
    whole = record(us, benchmark="model", family="net", config=(), parameters=(), mode="fwd")
    return run([whole, *ops])


def sweep(
    benchmark="layernorm", family="normalization", sizes=5, engines=_SPEEDS, rng=None, **changes
):
    rng = rng or random.Random(0)
    own = {engine: _SPEEDS[engine] * rng.uniform(0.7, 1.4) for engine in engines}
    records = []
    for step in range(sizes):
        width = 64 * 4**step
        sol = 2048 * width
        flops = sol * (width / 16 if family == "matmul" else 1.0)
        case = {
            "benchmark": benchmark,
            "family": family,
            "config": (256, width),
            "parameters": ("N", "W"),
        }
        case |= {"workload": Workload(sol, sol * 3 // 2, flops), **changes}
        us = 8 + max(sol / 22e3, flops / 100e3)
        flags = ("cache-resident",) if sol < 2**20 else ()
        records += compared(
            [
                failed(Status.TIMEOUT, "no result after 300 s", engine=engine, **case)
                if engine == "numpy" and family == "matmul" and step == 4
                else record(
                    us * speed, noise=0.03, seed=rng.random(), engine=engine, flags=flags, **case
                )
                for engine, speed in own.items()
            ]
        )
    return records


def many(count=1000, engines=_SPEEDS):
    rng = random.Random(1)
    records = []
    while len(records) < count:
        number = len(records) // (10 * len(engines))
        family = _FAMILIES[number % len(_FAMILIES)]
        for mode in ("fwd", "both"):
            records += sweep(f"{family}_{number // 10}", family, 5, engines, rng, mode=mode)
    return run(records[:count], label="nightly")


def over_time():
    """pt slows down in run 3 with a new torch, tf-xla in the last; run 5 is on other hardware."""
    runs = []
    for day in range(8):
        environment = ENVIRONMENT | ({"torch": "2.14.0"} if day >= 3 else {})
        environment |= {"cpu": "Intel Xeon 8481C", "host": "77aa01be"} if day >= 5 else {}
        scale = 0.7 if day >= 5 else 1.0
        records = []
        for name in ("layernorm", "batchnorm"):
            case = {"benchmark": name, "environment": environment, "noise": 0.02, "seed": day}
            times = {
                "pt": 46e3 * (1.5 if day >= 3 else 1),
                "tf-xla": 30e3 * (1.4 if day == 7 else 1),
            }
            line = [record(us * scale, engine=engine, **case) for engine, us in times.items()]
            if day == 1:
                line[1] = replace(line[1], status=Status.CRASHED, time=None, replicates=())
            records += compared(line)
        started = f"2026-01-{day + 1:02}T10:00:00+00:00"
        runs.append(run(records, started=started, commit=f"{day}a3f9c{day}e1b2d4f6a8c0"))
    return runs


def split_winner():
    """pt wins the family's mean, though numpy is five times faster on one of its two ops."""
    times = {"tiny": (20.0, 4.0), "big": (85.0, 935.0)}
    pairs = [
        compared([record(pt, benchmark=name), record(numpy, benchmark=name, engine="numpy")])
        for name, (pt, numpy) in times.items()
    ]
    return run([each for pair in pairs for each in pair])


def profile(*times_us):
    names = ("aten::mul", "aten::sum", "aten::copy_")
    return tuple(ProfiledOp(n, "[8, 32]", 2.0, us) for n, us in zip(names, times_us, strict=False))


def nine_slowing_down():
    """Three days of three ops on nine engines. On the second, a variable doubles every time."""
    runs = []
    for day, scale in (("monday", 1), ("tuesday", 2), ("wednesday", 2)):
        inherited = "none" if scale == 1 else "MALLOC_ARENA_MAX=1"
        records = []
        for name in ("layernorm", "batchnorm", "groupnorm"):
            case = {"benchmark": name, "environment": ENVIRONMENT | {"inherited": inherited}}
            line = [
                record(
                    scale * 2e4 * 1.1**i, engine=engine, profile=profile(1e4 * (i + 1), 5e3), **case
                )
                for i, engine in enumerate(ENGINES)
            ]
            line[0] = replace(line[0], page_fault_share=0.43)
            if name == "groupnorm":
                line[-1] = failed(engine="numpy", **case)
            records += compared(line)
        runs.append(run(records, label=day))
    return runs


def race_of_ways():
    """A run of `--fastest`."""
    case = {"benchmark": "model", "family": "net", "config": (1,), "parameters": ("batch",)}
    case |= {"min_snr": 30.0, "tuned": ("engine", "precision"), "best": False, "best_exact": False}
    lossy = case | {"check": Check.UNCHECKED, "cosine": -0.5}
    code = ("compiled = compile_model(path, '<bf16>')",)
    missing = "nncf is not installed; run: pip install benchfw[quantize]"
    records = [
        record(100e3, **case),
        record(60e3, engine="openvino", snr_db=117.0, **case | {"best_exact": True}),
        record(
            30e3,
            engine="openvino",
            precision="bfloat16",
            snr_db=41.0,
            code=code,
            **lossy | {"best": True},
        ),
        record(20e3, engine="onnxruntime", precision="int8", snr_db=7.0, **lossy),
        failed(Status.SKIPPED, missing, engine="openvino", precision="int8", **case),
        failed(engine="pt-compile", options=(("freeze", "on"),), **case),
    ]
    return run(compared(records))


def races():
    """`--best rows` at three sizes, against a rival that has no race.

    At N=64, 256 rows are as good as 512. The machine was twice as fast in the races as after them.
    """
    over_best = {64: (6.5, 1.01, 1.0), 256: (6.0, 1.0, 1.2), 2048: (2.5, 1.0, 1.1)}
    records = []
    for size, ratios in over_best.items():
        shared = {"family": "chunks", "parameters": ("N", "rows"), "tuned": ("rows",)}
        shared["workload"] = Workload(size * 2**14, size * 2**14, size * 1e3)
        final = [record(size * 4.0, benchmark="whole", config=(size, 4), **shared)]
        for rows, ratio in zip((4, 256, 512), ratios, strict=True):
            own = {"benchmark": "chunked", "config": (size, rows), "over_best": ratio, **shared}
            if ratio == 1:
                final.append(record(size * 2.0, best=True, **own))
            else:
                records.append(record(size * ratio, best=False, **own))
        records += compared(final, axis="benchmark")
    return run(records)


def revisions():
    commits = {"HEAD~1": "27c81577f27a8bb5cbb3", "HEAD": "a684fa66719736523825"}
    commits["."] = commits["HEAD"] + "-dirty"
    return run(compared([record(revision=k, commit=v) for k, v in commits.items()], "revision"))


def model_on_two_engines():
    layers = tuple(f"encoder.layer.{i}.mlp.fc2" for i in range(3))
    sizes = {"config": (257, 1536), "parameters": ("A", "B"), "checked_config": (257, 768)}
    linear = {"arguments": "2x257x1536, 384x1536", "modules": layers, **sizes}
    records = []
    for name, share, facts in (("linear_a599", 0.6, linear), ("gelu_4e12", 0.4, {})):
        own = {"allocator": "reuse", **facts}
        records += compared([model_op(name, 4e4, share, 3, engine=e, **own) for e in ("pt", "jax")])
    return replace(model_run(*records), info=replace(INFO, label="monday"))


def faulting_sweep():
    """At the largest size, page faults take half of the time of each of nine engines."""
    records = []
    for size in (2**20, 2**23, 2**26):
        case = {"config": (size,), "parameters": ("N",), "workload": Workload(size, size, size)}
        times = {engine: size / 1e4 * 1.1**i for i, engine in enumerate(ENGINES)}
        if size == 2**26:
            line = [faulting(2 * us, us, engine=engine, **case) for engine, us in times.items()]
        else:
            line = [record(us, engine=engine, **case) for engine, us in times.items()]
        records += compared(line)
    return run(records)


def explained():
    """A run of `--why`, with one remedy that helps and one that does not."""
    given = record(
        90e3,
        bottleneck=Bottleneck.MEMORY,
        causes=("It copies its input, since that is not contiguous.",),
        kernels=("aten::copy_ (AVX2)", "aten::native_layer_norm (AVX2)"),
    )
    code = ("x = x.contiguous(memory_format=torch.channels_last)  # once, before the loop", "f(x)")
    trials = [
        record(30e3, remedy="layout", changes=("channels-last",), code=code),
        record(95e3, remedy="threads", changes=("1 thread",)),
    ]
    return replace(run([given]), trials=tuple(compared([given, *trials], CHANGE)[1:]))
