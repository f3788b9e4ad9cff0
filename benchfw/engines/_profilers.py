"""Each framework's own profiler, as a Chrome trace and the µs that each op took in all."""

import gzip
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchfw.engines._framework import Call

Totals = list[tuple[str, float]]
#: One event of the Chrome trace format.
Event = dict[str, Any]


def _ranked(times: Iterable[tuple[str, float]]) -> Totals:
    totals: defaultdict[str, float] = defaultdict(float)
    for name, us in times:
        totals[name] += us
    return sorted((item for item in totals.items() if item[1] > 0), key=lambda item: -item[1])


def _own_times(events: Iterable[Event]) -> Iterator[tuple[str, float]]:
    """Each event's time, less that of the events inside it, so that none is counted twice."""
    stacks: defaultdict[object, list[Event]] = defaultdict(list)
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        stack = stacks[event["pid"], event["tid"]]
        while stack and stack[-1]["ts"] + stack[-1]["dur"] <= event["ts"] + event["dur"] / 2:
            stack.pop()
        if stack:
            yield stack[-1]["name"], -event["dur"]
        stack.append(event)
        yield event["name"], event["dur"]


def profile_torch(run: Call, trace: Path, on_gpu: bool) -> Totals:
    from torch.profiler import ProfilerActivity, profile

    activities = [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if on_gpu else [])]
    with profile(activities=activities) as profiler:
        run()
    profiler.export_chrome_trace(str(trace))
    ops = profiler.key_averages()
    if on_gpu:  # The op that launches a kernel is credited with its time, too.
        kernels = [op for op in ops if op.device_type.name == "CUDA"]
        return _ranked((kernel.key, kernel.self_device_time_total) for kernel in kernels)
    return _ranked((op.key, op.self_cpu_time_total) for op in ops)


def profile_jax(run: Call, trace: Path) -> Totals:
    import jax

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            run()
        text = gzip.decompress(next(Path(folder).rglob("*.trace.json.gz")).read_bytes())
    trace.write_bytes(text)
    events = json.loads(text)["traceEvents"]
    return _ranked(_own_times(e for e in events if "dur" in e and "hlo_op" in e.get("args", {})))


def profile_tensorflow(run: Call, trace: Path) -> Totals:
    import tensorflow as tf
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            run()
        space = XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
    events = list(_chrome_events(space))
    _name_eager_kernels(events)
    trace.write_text(json.dumps({"traceEvents": events}))
    return _ranked(_own_times(event for event in events if event.get("cat") == "op"))


def _name_eager_kernels(events: Iterable[Event]) -> None:
    """An eager kernel's event has no name, but kernels run in the order that ops were issued."""
    timed = sorted((event for event in events if "ts" in event), key=lambda event: event["ts"])
    issued = [e["name"].partition(": ")[2] for e in timed if "EagerLocalExecute: " in e["name"]]
    kernels = [event for event in timed if event["name"] == "EagerKernelExecute"]
    if len(issued) == len(kernels):
        for op, kernel in zip(issued, kernels, strict=True):
            if not op.startswith("__"):  # A tf.function, whose ops have events of their own.
                kernel.update(name=op, cat="op")


def _chrome_events(space: Any) -> Iterator[Event]:
    """TensorFlow writes an XSpace, which Perfetto does not open: planes of lines of events."""
    lines = [line for plane in space.planes for line in plane.lines if line.events]
    origin = min((line.timestamp_ns for line in lines), default=0)
    for pid, plane in enumerate(space.planes):
        yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": plane.name}}
        for tid, line in enumerate(plane.lines):
            place = {"pid": pid, "tid": tid}
            yield {"ph": "M", "name": "thread_name", "args": {"name": line.name}, **place}
            for event in line.events:
                about = plane.event_metadata[event.metadata_id]
                stats = {plane.stat_metadata[stat.metadata_id].name for stat in event.stats}
                # The profiler gives a TensorFlow op, and nothing else, its type as a display name.
                is_op = about.display_name or stats & {"hlo_op", "kernel_details"}
                yield {
                    "ph": "X",
                    "name": about.display_name or about.name,
                    "cat": "op" if is_op else "runtime",
                    "ts": (line.timestamp_ns - origin) / 1e3 + event.offset_ps / 1e6,
                    "dur": event.duration_ps / 1e6,
                    "args": {"name": about.name},
                    **place,
                }
