"""Takes what identifies the user or the machine out of text that is meant for others."""

import getpass
import os
import platform
import re
from contextlib import suppress

_ANY_HOME = re.compile(r"(?:/home|/Users|[A-Za-z]:(?:\\+|/)Users)(?:\\+|/)[^\\/\s'\"]+")


def anonymous(text: str) -> str:
    """Home folders become `~`, and names `HOST` and `USER`, which keeps code valid."""
    home = os.path.expanduser("~")
    for folder in sorted({home, os.path.realpath(home)} - {os.sep, "~"}, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.]){re.escape(folder)}(?![\w-])", "~", text)
    text = _ANY_HOME.sub("~", text)
    names = {platform.node(): "HOST", platform.node().partition(".")[0]: "HOST"}
    with suppress(OSError, KeyError, ImportError):  # A container's user may have no name.
        names[getpass.getuser()] = "USER"
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"(?i)(?<![^\W_]){re.escape(name)}(?![^\W_])", names[name], text)
    return text
