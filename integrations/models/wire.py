"""What passes between the client and the two APIs."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal, Protocol

from engine.domain.model import Message, ToolCall, ToolSpec
from engine.domain.redaction import storable

# The one form that every server takes for a call's id is Mistral's: nine letters or digits.
CALL_ID_LENGTH = 9
NOTHING = "(nothing)"
"""Some servers refuse a message with nothing in it."""


class Concession(Enum):
    """A change to a request that some servers need, and that others refuse or are the worse for."""

    NO_REASONING = auto()
    NO_CACHE_KEY = auto()
    NO_INCLUDE = auto()
    NO_IMAGES = auto()
    EMPTY_REASONING = auto()
    PLACEHOLDER_SIGNATURE = auto()
    ALTERNATE_ROLES = auto()
    # These two are about one conversation, and so are not remembered for the next request.
    WITHOUT_THESE_IMAGES = auto()
    FRESH_START = auto()


@dataclass(frozen=True)
class Question:
    model: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    effort: str | None
    cache_key: str
    concessions: frozenset[Concession]


@dataclass(frozen=True)
class Reply:
    message: Message
    ending: Literal["whole", "cut", "declined", "broken"]


class Api(Protocol):
    path: str
    noun: str
    """What its answer is called."""
    has_cache_key: bool
    """Whether other servers than OpenAI's can be expected to know `prompt_cache_key`."""
    owns_untagged: bool
    """Whether it made the stored messages that do not name their maker."""

    def write(self, question: Question) -> dict[str, Any]: ...

    def read(self, answer: Any, calls: "Calls") -> Reply:
        """Raises what Python does if `answer` has another shape."""


class Calls:
    """Collects the calls of one answer, each with an id that is new to the conversation."""

    def __init__(self, earlier: Sequence[Message]) -> None:
        self._taken = {call.id for message in earlier for call in message.calls}
        self.made: tuple[ToolCall, ...] = ()

    def add(self, call_id: object, name: str, arguments: object) -> str:
        if not (call_id and isinstance(call_id, str)) or call_id in self._taken:
            call_id = secrets.token_hex(CALL_ID_LENGTH)[:CALL_ID_LENGTH]
        self._taken.add(call_id)
        text = storable(arguments) if arguments and isinstance(arguments, str) else json.dumps(arguments or {})
        self.made += (ToolCall(call_id, storable(name), text),)
        return call_id


def is_whole(call: ToolCall) -> bool:
    try:
        return isinstance(json.loads(call.arguments), dict)
    except (ValueError, RecursionError):
        return False


def function_of(call: ToolCall) -> dict[str, str]:
    # Servers that parse the history refuse broken JSON in it, even though their own model wrote it.
    return {"name": call.name, "arguments": call.arguments if is_whole(call) else "{}"}


def declaration_of(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def spoken(text: str) -> str:
    """Without a reasoning parser, a server leaves the model's thoughts in the text, finished or not."""
    rest = storable(text).rpartition("</think>")[2].strip()
    return "" if rest.startswith("<think>") else rest
