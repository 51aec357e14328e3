"""How much of a context something takes. In bytes of UTF-8, which follow tokens more evenly than characters do."""

from collections.abc import Iterable, Sequence

from engine.domain.model import Message

BYTES_PER_TOKEN = 3.5
_IMAGE = 4000
_FRAME = 30


def size_of(messages: Iterable[Message]) -> int:
    return sum(
        _FRAME
        + len(message.text.encode(errors="replace"))
        + sum(_FRAME + len(call.arguments.encode()) for call in message.calls)
        + _IMAGE * len(message.images)
        # Reasoning is often encrypted, and then longer than its tokens.
        + len(str(message.private)) // 2
        for message in messages
    )


def fair_length(texts: Sequence[str], room: int) -> int:
    """The most characters that each may keep, so that all fit. Short ones leave their share to the long."""
    lengths = sorted(map(len, texts))
    room = room * sum(lengths) // max(1, sum(len(text.encode(errors="replace")) for text in texts))
    for place, length in enumerate(lengths):
        if length > (share := room // (len(lengths) - place)):
            return share
        room -= length
    return max(lengths, default=0)
