"""TensorFlow's profile as a Chrome trace."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks
from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

from benchfw._core.scratch import scratch_folder
from benchfw.engines._framework import Call
from benchfw.engines._profiles import Event, OpTime, own_times, shapes_text


def node_shapes(graph: Any) -> dict[str, str]:
    return {op.name: _shapes(op.inputs) for op in graph.get_operations()}


def _shapes(inputs: Iterable[Any]) -> str:
    return shapes_text(list(x.shape) for x in inputs if tf.is_tensor(x) and x.shape.rank)


def _eager_shapes(run: Call) -> dict[str, list[str]]:
    """For each kind of op, its inputs' shapes call by call. The profiler records none."""
    seen: dict[str, list[str]] = {}

    def note(kind: str, inputs: Iterable[Any], *_: object, **__: object) -> None:
        seen.setdefault(kind, []).append(_shapes(inputs))

    op_callbacks.add_op_callback(note)
    try:
        run()
    finally:
        op_callbacks.remove_op_callback(note)
    return seen


def profile(run: Call, trace: Path, shapes: Mapping[str, str]) -> Iterator[OpTime]:
    """`shapes` are those of a compiled function's nodes or instructions, by their names."""
    with scratch_folder() as folder:
        with tf.profiler.experimental.Profile(folder):
            run()
        space = XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
    events = list(_chrome_events(space))
    _name_eager_kernels(events)
    ops = sorted((event for event in events if event.get("cat") == "op"), key=lambda e: e["ts"])
    for event in ops:
        event["args"]["shapes"] = shapes.get(event["args"]["name"].partition(":")[0], "")
    for kind, each in ({} if shapes else _eager_shapes(run)).items():
        alike = [event for event in ops if event["name"] == kind]
        for event, text in zip(alike, each, strict=True) if len(alike) == len(each) else ():
            event["args"]["shapes"] = text
    trace.write_text(json.dumps({"traceEvents": events}))
    return own_times(ops, lambda event: event["args"]["shapes"])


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
