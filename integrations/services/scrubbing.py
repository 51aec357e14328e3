"""Takes a key out of whatever a service sends back."""

import base64
import html
import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator

_MASK = b"[redacted]"
_LONGEST_ESCAPE = 10
_SYNONYMS = {" ": "+"}
_URL_SAFE = {"+": "-", "/": "_"}


def _spellings(character: str, synonyms: dict[str, str]) -> str:
    """The character itself, or escaped for a URL, JSON or HTML, even twice."""
    code, plain = ord(character), re.escape(character)
    ways = [plain, f"%(?:25)?(?i:{code:02x})", rf"\\\\{{0,3}}u00(?i:{code:02x})"]
    if not character.isalnum():
        ways += [rf"\\\\{{0,6}}{plain}", f"&#(?:0{{0,3}}{code}|(?i:x0{{0,2}}{code:x}));", "&apos;" * (character == "'")]
        ways += [re.escape(html.escape(character)), re.escape(synonyms.get(character, ""))]
    return f"(?:{'|'.join(filter(None, dict.fromkeys(ways)))})"


def _inside_base64(key: str) -> Iterator[str]:
    """The characters that the key alone decides, at each of its three possible offsets."""
    for offset, first in enumerate((0, 2, 3)):
        yield base64.b64encode(bytes(offset) + key.encode()).decode()[first : (offset + len(key)) * 4 // 3]


class Scrubber:
    """Masks keep the length, so that Content-Length and offsets stay true."""

    def __init__(self, key: str | None, basic_tokens: Iterable[str] = ()) -> None:
        encoded = [*basic_tokens, *_inside_base64(key)] if key else []
        # Apart, each starts with a literal, which `re` finds many times faster than it tries alternatives.
        patterns = ["".join(c if c.isalnum() else _spellings(c, _URL_SAFE) for c in form) for form in encoded]
        if key:
            patterns += ["".join(_spellings(c, _SYNONYMS) for c in key), re.escape("\0".join(key))]  # and UTF-16
        self._patterns = [re.compile(pattern.encode()) for pattern in patterns]
        self._longest = _LONGEST_ESCAPE * max(map(len, encoded), default=0)

    def __call__(self, data: bytes) -> bytes:
        for pattern in self._patterns:
            data = pattern.sub(lambda match: _MASK.ljust(len(match[0]), b"*")[: len(match[0])], data)
        return data

    def text(self, text: str) -> str:
        return self(text.encode(errors="replace")).decode()

    def stream(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        return across_borders(chunks, self, self._longest)


async def across_borders(
    chunks: AsyncIterable[bytes], replace: Callable[[bytes], bytes], longest: int
) -> AsyncIterator[bytes]:
    """Apply an idempotent `replace`, whose matches lie within a line. Whole lines are never held back."""
    held = b""
    async for chunk in chunks:
        data = replace(held + chunk)
        safe = max(len(data) - longest, data.rfind(b"\n") + 1)
        held = data[safe:]
        if safe:
            yield data[:safe]
    if held:
        yield held
