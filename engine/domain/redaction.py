"""Keeps credentials out of the store, and so out of prompts, logs and messages."""

import re
from collections.abc import Iterable

_REDACTED = "[redacted]"
# Each starts with a literal, which `re` finds many times faster than it tries alternatives or a word boundary.
_RECOGNISABLE = [
    re.compile(pattern)
    for pattern in (
        r"xox[a-z]-[\w-]{10,}",
        r"xapp-\d-[\w-]{10,}",
        r"gh(?<![A-Za-z]gh)[pousr]_[\w-]{20,}(?:\.[\w-]+)*",
        r"github_pat_\w{20,}",
        r"hf(?:code|machine)_[0-9a-f]{24,}",
        r"sk-(?<![\w-]sk-)[\w-]{20,}",
        r"A(?<!\wA)[KS]IA[A-Z0-9]{16}\b",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]{16,}(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
        r"hooks\.slack\.com/services/[\w/]{20,}",
    )
]
# Anything else is a placeholder, such as "not-needed" or "postgres", and would blank ordinary words in code.
_REAL_SECRET = re.compile(r"(?=.*\d).{8}|.{20}", re.DOTALL)
# PostgreSQL refuses NUL, and a lone surrogate cannot be encoded.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._own = sorted(filter(_REAL_SECRET.match, secrets), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._own:
            text = text.replace(secret, _REDACTED)
        for pattern in _RECOGNISABLE:
            text = pattern.sub(_REDACTED, text)
        return storable(text)
