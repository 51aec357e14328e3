"""Makes a stored history fit for the model that is asked now, whichever models made it.

What a message becomes depends only on those before it, so that a longer history starts with the same bytes.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from engine.domain.model import Message
from integrations.models.wire import CALL_ID_LENGTH, Concession

_MAKER = "maker"
_FRESH_START = "fresh_start"
_UNSEEN = "\n[You cannot see the images here: your model refused them. Say so if they matter.]"
_BRIDGE = Message("assistant", "I have the results.")


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Maker:
    """One model, at one address, on one API. Nobody else is sent its reasoning, or its ids for calls."""

    tag: str
    owns_untagged: bool

    def sign(self, message: Message, concessions: frozenset[Concession]) -> Message:
        # Stored with the answer, so that what the server has refused stays out after a restart too.
        mark = {_FRESH_START: True} if Concession.FRESH_START in concessions else {}
        return replace(message, private={**message.private, _MAKER: self.tag, **mark})

    def own_places(self, messages: Sequence[Message]) -> set[int]:
        places: set[int] = set()
        for place, message in enumerate(messages):
            tag = message.private.get(_MAKER, self.tag if self.owns_untagged else None)
            if message.role == "assistant" and tag == self.tag:
                if _FRESH_START in message.private:
                    places.clear()
                places.add(place)
        return places

    def fit(self, messages: Sequence[Message], concessions: frozenset[Concession]) -> list[Message]:
        fitted = _disowned(messages, set() if Concession.FRESH_START in concessions else self.own_places(messages))
        if concessions & {Concession.NO_IMAGES, Concession.WITHOUT_THESE_IMAGES}:
            fitted = map(_without_images, fitted)
        return _in_turns(fitted, bridges=Concession.ALTERNATE_ROLES in concessions)


def _disowned(messages: Sequence[Message], own_places: set[int]) -> Iterator[Message]:
    new_ids: dict[str, str] = {}
    for place, message in enumerate(messages):
        if place in own_places:
            new_ids = {}
            yield message
        elif message.role == "assistant":
            new_ids = {call.id: digest(place, call.id)[:CALL_ID_LENGTH] for call in message.calls}
            yield Message("assistant", message.text, tuple(replace(c, id=new_ids[c.id]) for c in message.calls))
        else:
            yield replace(message, call_id=new_ids[message.call_id]) if message.call_id in new_ids else message


def _without_images(message: Message) -> Message:
    return replace(message, text=message.text + _UNSEEN, images=()) if message.images else message


def _in_turns(messages: Iterable[Message], bridges: bool) -> list[Message]:
    """Strict chat templates refuse a user's message after another, and Mistral's also after a tool's result."""
    turns: list[Message] = []
    for message in messages:
        follows = turns[-1].role if turns and message.role == "user" else None
        if follows == "user":
            last = turns[-1]
            turns[-1] = Message("user", f"{last.text}\n\n{message.text}", images=(*last.images, *message.images))
        else:
            turns += [_BRIDGE, message] if follows == "tool" and bridges else [message]
    return turns
