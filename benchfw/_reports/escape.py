"""Users' text stays text: in a terminal, in Markdown and in a spreadsheet."""

import re
import unicodedata

from benchfw._core.case import without_home

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# An underscore inside a word is never emphasis, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+#=]|#(?=\d)")
_NUMBER = re.compile(r"[+-]?[0-9]+\.?[0-9]*(e[+-]?[0-9]+)?")


def plain(text: str) -> str:
    """`text` on one line, with its control codes spelled out and without the home folder."""
    text = without_home(text)
    if text.isprintable():
        return text.strip()
    text = " ".join(_COLOURS.sub("", text).split())
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def markdown(text: str) -> str:
    """`text` for a table cell or a list item."""
    text = _MARKUP.sub(r"\\\g<0>", plain(text))
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", text)
    # GitHub would notify the user `w` of every table that holds `x@w`, backslash or not.
    return re.sub(r"@(?=\w)", "@&#8203;", text)


def csv_cell(text: str) -> str:
    """`text` with an apostrophe wherever a spreadsheet would start a formula."""
    text = plain(text)
    if _NUMBER.fullmatch(text):
        return text
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
    return re.sub(r"(^|;)(?=[\s\"]*[-=+@\uff0b\uff0d\uff1d\uff20])", r"\1'", text)


def width(text: str) -> int:
    """The columns that `text` takes in a terminal."""
    if text.isascii():
        return len(text)
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text)
