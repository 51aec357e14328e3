"""The Model port."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from engine.domain.errors import Refused, Unavailable


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """As the model wrote them: JSON, with luck."""


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    private: Mapping[str, Any] = field(default_factory=dict)
    """Fields that a server wants back, such as its reasoning. Never shown to anyone."""
    images: tuple[str, ...] = ()
    """As data URLs. Only in a user's message."""


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Completion:
    message: Message
    tokens: int


class Overflow(Refused):
    """The request does not fit the model's context."""


class NoAnswer(Unavailable):
    """The server took the request, and may have billed it, but nothing usable came back."""


class Model(Protocol):
    async def complete(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Completion:
        """Raises `Refused` if this request is at fault, and `Unavailable` if any request would fail."""
