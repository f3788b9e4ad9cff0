"""Variables that hold a credential. A worker gets the value, and everything else its digest."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from itertools import groupby

Variables = Iterable[tuple[str, str]]

_NAME = re.compile(
    r"SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|CONNECTION_?STRING|WEBHOOK"
    r"|(TOKEN|(API|ACCESS|PRIVATE)_?KEY)(_|[0-9]|$)"
    r"|(^|_)(O?AUTH|AUTHORIZATION|BEARER|COOKIE|CREDS|JWT)(_|$)"
    r"|(^|_)(KEY|PASS|PAT|DSN)_?[0-9]*$|_PWD$",
    re.IGNORECASE,
)
#: `TOKEN_COUNT=512,1024` and `FUSION_PASS=on,off` are settings, which a table has to show.
_SETTING_NAME = re.compile(r"_(COUNT|DIM|LEN|LENGTH|LIMIT|SIZE)$", re.IGNORECASE)
_SETTING_VALUE = re.compile(r"[0-9]{0,2}|on|off|true|false|yes|no", re.IGNORECASE)
_URL_WITH_LOGIN = re.compile(r"://[^/\s@]+@")
_DIGEST = re.compile(r"digest:[0-9a-f]{12}")
#: Messages shorten what they quote, so a part of a value is looked for too. A value below the
#: shortest would be found in ordinary words.
_SHORTEST, _PART = 4, 16


class Masked(str):
    """A credential's digest, which carries the value to wherever a worker is started."""

    value: str


def is_credential(name: str, value: str) -> bool:
    if _URL_WITH_LOGIN.search(value):
        return True
    is_setting = _SETTING_NAME.search(name) or _SETTING_VALUE.fullmatch(value)
    return bool(_NAME.search(name)) and not is_setting


@cache
def _digest(name: str, value: str) -> str:
    # Saved runs are matched by this, so it can have no random salt and must never change. It is
    # slow to compute, because a password can be guessed.
    secret, salt = (text.encode(errors="surrogatepass") for text in (value, f"benchfw {name}"))
    return "digest:" + hashlib.pbkdf2_hmac("sha256", secret, salt, 100_000).hex()[:12]


def masked(name: str, value: str) -> str:
    """A variable's value as it may be stored and shown."""
    if _DIGEST.fullmatch(value) or not is_credential(name, value):
        return value
    digest = Masked(_digest(name, value))
    digest.value = value
    return digest


def revealed(variables: Variables) -> dict[str, str]:
    """For a worker's environment, and nothing else."""
    return {name: v.value if isinstance(v, Masked) else v for name, v in variables}


def held(variables: Variables) -> dict[str, Masked]:
    """The credentials among these variables."""
    return {name: value for name, value in variables if isinstance(value, Masked)}


def scrubbed(text: str, variables: Variables) -> str:
    """What a worker said, with digests where it quotes these variables' credentials."""
    digests = {value for _, value in variables if isinstance(value, Masked)}
    for digest in digests:  # Whole values first, since two may have a part in common.
        text = text.replace(digest.value, digest) if len(digest.value) > _PART else text
    for digest in digests:
        if len(digest.value) >= _SHORTEST:
            text = _replaced(text, digest)
    return text


def _replaced(text: str, digest: Masked) -> str:
    size = min(len(digest.value), _PART)
    starts = (at for at in range(len(text) - size + 1) if text[at : at + size] in digest.value)
    quoted = {at for start in starts for at in range(start, start + size)}
    runs = groupby(range(len(text)), quoted.__contains__)
    return "".join(digest if hide else "".join(text[at] for at in run) for hide, run in runs)
