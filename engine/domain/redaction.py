"""Keeps credentials out of the store, and so out of prompts, logs and messages."""

import re
from collections.abc import Iterable

_RECOGNISABLE = (
    r"\bxox[a-z]-[\w-]{10,}",
    r"\bxapp-[\w-]{10,}",
    r"\bgh[pousr]_[\w-]{20,}(?:\.[\w-]+)*",
    r"\bgithub_pat_\w{20,}",
    r"(?<![\w-])sk-[\w-]{20,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]{16,}(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
    r"(?<=hooks\.slack\.com/services/)[\w/]{20,}",
)
# Anything else is a placeholder, such as "not-needed" or "postgres", and would blank ordinary words in code.
_REAL_SECRET = re.compile(r"(?=.*\d).{8}|.{20}", re.DOTALL)
# PostgreSQL refuses NUL, and a lone surrogate cannot be encoded.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        own = sorted(filter(_REAL_SECRET.match, secrets), key=len, reverse=True)
        self._pattern = re.compile("|".join([*map(re.escape, own), *_RECOGNISABLE]))

    def __call__(self, text: str) -> str:
        return self._pattern.sub("[redacted]", storable(text))
