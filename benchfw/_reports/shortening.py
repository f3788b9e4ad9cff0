"""Names cut to a width, so that those that differ still do. `labels.js` does the same in pixels."""

from collections.abc import Collection, Iterable
from itertools import count

from benchfw._reports.escape import width

#: The places of difference that one name has room to show.
_MOST_DIFFERENCES = 4


def shortened(names: Iterable[str], most: int) -> dict[str, str]:
    """Each name in at most `most` columns: its start, its end, and where it differs."""
    kept = {name: [0, len(name) - 1] for name in names}
    for _ in range(_MOST_DIFFERENCES + 1):
        alike: dict[str, list[str]] = {}
        for name, places in kept.items():
            alike.setdefault(_around(name, places, most), []).append(name)
        if len(alike) == len(kept):
            break
        for group in (group for group in alike.values() if len(group) > 1):
            first = next(i for i in count() if len({name[i : i + 1] for name in group}) > 1)
            for name in group:
                kept[name].append(first)
    short = {}
    for text, group in alike.items():
        for number, name in enumerate(group, 1):
            numbered = f"{_around(name, kept[name][:2], most - 4)} #{number}"
            short[name] = numbered if len(group) > 1 else text
    return short


def _around(name: str, places: Collection[int], most: int) -> str:
    """As much of `name` around each of `places` as fits."""
    if width(name) <= most:
        return name
    distances = [min(abs(i - place) for place in places) for i in range(len(name))]
    for reach in range(most // 2, -1, -1):
        text = "".join(
            letter if far <= reach else ("…" if before <= reach else "")
            for letter, far, before in zip(name, distances, [0, *distances], strict=False)
        )
        if width(text) <= most:
            break
    return text
