"""What profilers have in common: an op's time, Chrome traces, and shapes from XLA's HLO."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

Event = dict[str, Any]
_INSTRUCTION = re.compile(r"^ *(?:ROOT )?%(\S+) = (?:\w+\[([\d,]*)\])?.*? [\w-]+\(([^()]*)\)", re.M)


class OpTime(NamedTuple):
    """Part of a profile. Those with the same name and shapes add up."""

    name: str
    #: The shapes of its inputs; empty where they are not known.
    shapes: str
    us: float
    calls: float


def summed(times: Iterable[OpTime]) -> list[OpTime]:
    """One total for each name and shapes, in the order that they first appear."""
    alike: defaultdict[tuple[str, str], list[OpTime]] = defaultdict(list)
    for each in times:
        alike[str(each.name), each.shapes].append(each)
    return [
        OpTime(*key, sum(t.us for t in parts), sum(t.calls for t in parts))
        for key, parts in alike.items()
    ]


def shapes_text(shapes: Iterable[Sequence[Any]]) -> str:
    """Shapes as text, such as `8x16, 16`. Scalars are left out."""
    flat = (s for each in shapes for s in (each if each and isinstance(each[0], list) else [each]))
    return ", ".join("x".join(map(str, shape)) for shape in flat if len(shape))


def hlo_shapes(hlo: str) -> dict[str, str]:
    """The shapes of each instruction's operands."""
    found = _INSTRUCTION.findall(hlo)
    results = {name: extents.split(",") for name, extents, _ in found if extents}
    return {
        name: shapes_text(results.get(each, ()) for each in re.findall(r"%([^\s,]+)", operands))
        for name, _, operands in found
    }


def own_times(events: Iterable[Event], shapes: Callable[[Event], str]) -> Iterator[OpTime]:
    """Each event's time, less that of the events inside it, so that none is counted twice."""
    stacks: defaultdict[object, list[Event]] = defaultdict(list)
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        stack = stacks[event["pid"], event["tid"]]
        while stack and stack[-1]["ts"] + stack[-1]["dur"] <= event["ts"] + event["dur"] / 2:
            stack.pop()
        if stack:
            yield OpTime(stack[-1]["name"], shapes(stack[-1]), -event["dur"], 0)
        stack.append(event)
        yield OpTime(event["name"], shapes(event), event["dur"], 1)
