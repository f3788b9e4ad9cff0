"""Keeps credentials out of all that is shown or stored. Only workers and builds get their values.

`hidden` is the one filter. Records, errors, notices and what processes print all pass through it.
"""

import hashlib
import os
import re
from collections.abc import Collection
from functools import cache, lru_cache
from itertools import groupby
from urllib.parse import unquote

Variables = Collection[tuple[str, str]]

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
#: A URL's password or, where it has none, its user, which may be a token. `$NAME` is neither.
_LOGIN = re.compile(r"(://(?:[^/\s:@]*:)?+)([^/\s$][^/\s]*)@")
#: As in `TOKEN=abc make`, `--password abc` and `Authorization: Bearer abc`.
_ASSIGNMENT = re.compile(r"""([\w-]+)(?==("[^"]*"|'[^']*'|[^\s;&|'"]+))""")
_OPTION = re.compile(r"""(?<![\w-])(--[\w-]+|Bearer)(?=\s+("[^"]*"|'[^']*'|[^\s;&|'"]+))""")
_DIGEST = re.compile(r"digest:[0-9a-f]{12}")
#: Messages shorten what they quote, so a part of a value is looked for too. A value below the
#: shortest would be found in ordinary words.
_SHORTEST, _PART = 4, 16
#: An inherited variable's shorter value is more likely a word, such as `test`, than a secret.
_SHORTEST_INHERITED = 8
_STARS = "***"
#: The secrets that this process has been given, each with what stands for it.
_given: dict[str, str] = {}


class Masked(str):
    """A credential's digest, which carries the value to wherever a worker is started."""

    value: str


def is_credential(name: str, value: str) -> bool:
    return bool(_URL_WITH_LOGIN.search(value)) or _has_secret_name(name, value)


def _has_secret_name(name: str, value: str) -> bool:
    is_setting = _SETTING_NAME.search(name) or _SETTING_VALUE.fullmatch(value)
    return bool(_NAME.search(name)) and not is_setting


@cache
def digest(name: str, value: str) -> str:
    # Saved runs are matched by this, so it can have no random salt and must never change. It is
    # slow to compute, because a password can be guessed.
    secret, salt = (text.encode(errors="surrogatepass") for text in (value, f"benchfw {name}"))
    return "digest:" + hashlib.pbkdf2_hmac("sha256", secret, salt, 100_000).hex()[:12]


def masked(name: str, value: str) -> str:
    """A variable's value as it may be stored and shown."""
    if _DIGEST.fullmatch(value) or not is_credential(name, value):
        return value
    stand_in = Masked(digest(name, value))
    stand_in.value = value
    _note(stand_in)
    return stand_in


def _note(credential: Masked) -> None:
    _given.update(dict.fromkeys(_passwords(credential.value), _STARS))
    _given[credential.value] = str(credential)


def _passwords(text: str) -> list[str]:
    """The passwords in the text's URLs, both as they are written and percent-decoded."""
    logins = _LOGIN.findall(text)
    found = (secret for start, secret in logins if start.endswith(":") or len(secret) > _PART)
    return [spelt for secret in found for spelt in (secret, unquote(secret))]


def note_command(command: str) -> None:
    """From now on, hide the credentials that stand in a shell command."""
    secrets = _passwords(command)
    for name, quoted in [*_ASSIGNMENT.findall(command), *_OPTION.findall(command)]:
        value, name = quoted.strip("'\""), name.replace("-", "_")
        if _has_secret_name(name, value) and not value.startswith("$"):
            secrets.append(value)
    for secret in secrets:
        _given.setdefault(secret, _STARS)


def revealed(variables: Variables) -> dict[str, str]:
    """For the environment of a worker or a build, and nothing else."""
    for credential in held(variables).values():  # It may have come from a cluster's client.
        _note(credential)
    return {name: v.value if isinstance(v, Masked) else v for name, v in variables}


def held(variables: Variables) -> dict[str, Masked]:
    """The credentials among these variables."""
    return {name: value for name, value in variables if isinstance(value, Masked)}


@lru_cache(1)
def _inherited(environment: tuple[tuple[str, str], ...]) -> list[str]:
    """The secrets in the environment. A path, as in `SSH_AUTH_SOCK`, is not one itself."""
    secrets = []
    for name, value in environment:
        secrets += _passwords(value)
        if _has_secret_name(name, value) and not (os.path.isabs(value) and os.path.exists(value)):
            secrets.append(value)
    return [secret for secret in secrets if len(secret) >= _SHORTEST_INHERITED]


def hidden(text: str) -> str:
    """`text` without the credentials that were given or inherited, and without any URL's login."""
    secrets = dict.fromkeys(_inherited(tuple(os.environ.items())), _STARS) | _given
    longest_first = sorted((s for s in secrets if len(s) >= _SHORTEST), key=len, reverse=True)
    for secret in longest_first:  # Whole values first, since two may have a part in common.
        # A word or a number is looked for on its own, and not as a part of others.
        is_plain = secret.isalpha() or secret.isdigit()
        pattern = rf"\b{secret}\b" if is_plain else re.escape(secret)
        text = re.sub(pattern, secrets[secret], text)
    for secret in longest_first:
        text = _without_parts(text, secret, secrets[secret])
    return _LOGIN.sub(rf"\1{_STARS}@", text)


def _without_parts(text: str, secret: str, stand_in: str) -> str:
    """Hide long parts of a secret anywhere, and its start where a message was cut short."""
    for length in range(min(len(secret), _PART) - 1, _SHORTEST - 1, -1):
        text = text.replace(f"{secret[:length]}...", f"{stand_in}...")
    parts = {secret[at : at + _PART] for at in range(len(secret) - _PART + 1)}
    found = (at for part in parts if part in text for at in _places(part, text))
    if not (quoted := {at for start in found for at in range(start, start + _PART)}):
        return text
    runs = groupby(range(len(text)), quoted.__contains__)
    return "".join(stand_in if hide else "".join(text[at] for at in run) for hide, run in runs)


def _places(part: str, text: str) -> list[int]:
    return [match.start() for match in re.finditer(re.escape(part), text)]
