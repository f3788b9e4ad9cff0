"""What the columns mean, said once however many grids have them."""

from collections.abc import Sequence

from benchfw._reports.text.grid import Grid

#: By the header, on one line.
_MEANINGS = {
    "ratio": "ratio: the time over the baseline's, so below 1 is faster. A range beside a ratio, "
    "or ± beside a time, is its confidence interval.",
    "verdict": "verdict: faster or slower beyond noise, the same, or unclear if noise hides which.",
    "SOL GB/s": "SOL (speed of light): the bandwidth if each input and output moves just once.",
    "algorithmic GB/s": "algorithmic: the bandwidth by the bytes that the usual algorithm moves.",
    "alg. GB/s": "alg. (algorithmic): the bandwidth by the bytes that the usual algorithm moves.",
    "GB/s": "GB/s: the SOL (speed of light) bandwidth, if each input and output moves just once. "
    "The algorithmic bandwidth is the same.",
    "of limit": "of limit: the share of the machine's bandwidth or, with F, of its FLOP rate.",
    "in pass": "in pass: a call's time inside the model.",
    "alone": "alone: a call's time in a loop of its own.",
    "to win": "to win: the time of all calls above the limit of memory or compute.",
    "error": "error: the largest, in units of the rounding noise of its element in that dtype.",
    "pays off after": "pays off after: when the time saved has made up for the slow first call.",
}


def glossary(grids: Sequence[Grid]) -> list[str]:
    shown = (column for grid in grids for column in grid.figures if any(column.cells))
    headers = {column.header.replace("\n", " ") for column in shown}
    return [meaning for header, meaning in _MEANINGS.items() if header in headers]
