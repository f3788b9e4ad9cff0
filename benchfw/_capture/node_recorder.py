"""An ONNX file's pass, from the runtime's own profile of its nodes."""

import re
from collections.abc import Iterator
from time import perf_counter
from typing import Any

from benchfw._binding.prepared import PreparedCase
from benchfw._capture.recording import Distinct, Recording
from benchfw._capture.timeline import BETWEEN, Timeline, Watcher
from benchfw.engines._framework import Call
from benchfw.engines._onnx.base import Node
from benchfw.engines._onnx.framework import Exported
from benchfw.engines._profiles import shapes_text

#: A profile has calls for this long, and no more than that many.
_SECONDS, _MOST_CALLS = 0.4, 50
_OBSTACLE = "a node runs only inside its graph"


class NodeWatcher(Watcher):
    """Its pass is the mean of several, since each profile has to load the file anew."""

    called: list[Node]

    def __init__(self, prepared: PreparedCase, timeline: Timeline) -> None:
        super().__init__(timeline)
        self._prepared = prepared

    def run(self, call: Call) -> None:
        framework, start = self._prepared.framework, perf_counter()
        assert isinstance(framework, Exported)
        call()
        calls = max(1, min(round(_SECONDS / (perf_counter() - start)), _MOST_CALLS))
        nodes = framework.nodes(self._prepared.step, calls) or []
        self.called = sorted((node for node in nodes if node.kind), key=lambda node: node.name)
        for index, node in enumerate(self.called):
            self.timeline.add(index, node.us / 1e6)
        self.timeline.add(BETWEEN, sum(node.us for node in nodes if not node.kind) / 1e6)

    def names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.called)


def layers_of(prepared: PreparedCase) -> Iterator[tuple[str, Any]]:
    return iter(())


def record(prepared: PreparedCase, timeline: Timeline, call: Call) -> Recording:
    watcher = NodeWatcher(prepared, timeline)
    watcher.run(call)
    ops, calls = {}, dict[int, tuple[str, str | None]]()
    for index, node in enumerate(watcher.called):
        arguments = "; ".join(filter(None, [shapes_text(node.shapes), node.kernel]))
        key = f"{node.kind} {arguments}"
        ops[key] = Distinct(re.sub(r"\W", "", node.kind), arguments, _OBSTACLE)
        calls[index] = key, node.name.replace("/", ".").strip(".")
    return Recording(watcher, ops, calls)
