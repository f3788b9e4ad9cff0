"""TensorFlow's profile as a Chrome trace."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

from benchfw.engines._chrome_trace import Event, own_times
from benchfw.engines._framework import Call


def profile(run: Call, trace: Path) -> Iterator[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            run()
        space = XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
    events = list(_chrome_events(space))
    _name_eager_kernels(events)
    trace.write_text(json.dumps({"traceEvents": events}))
    return own_times(event for event in events if event.get("cat") == "op")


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
