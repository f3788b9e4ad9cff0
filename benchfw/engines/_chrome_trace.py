"""Reads the Chrome trace format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

Event = dict[str, Any]


def own_times(events: Iterable[Event]) -> Iterator[tuple[str, float]]:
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
