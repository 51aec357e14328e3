"""The hidden line by which Hushfix knows what it wrote."""

import re
from urllib.parse import quote

LONGEST_BODY = 65_536

# At the very end only: "Quote reply" copies a marker into the middle of a person's own comment.
_MARKER = re.compile(r"(?:\A|\r?\n\r?\n|\r?\n)<!-- hushfix:(\S+) -->\s*\Z")


def line(marker: str) -> str:
    """What to append to a body."""
    return f"\n\n<!-- hushfix:{quote(marker, safe=':').replace('--', '-%2D')} -->"


def line_of(body: str) -> str:
    """The line that `body` ends in, or nothing."""
    found = _MARKER.search(body)
    return f"\n\n<!-- hushfix:{found[1]} -->" if found else ""


def without(body: str) -> str:
    return _MARKER.sub("", body)
