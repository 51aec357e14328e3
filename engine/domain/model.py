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
class Tokens:
    input: int
    cached: int
    """The part of `input` that came from the server's cache."""
    output: int

    @property
    def total(self) -> int:
        return self.input + self.output


@dataclass(frozen=True, slots=True)
class Completion:
    message: Message
    tokens: Tokens


class Overflow(Refused):
    """The request does not fit the model's context."""

    def __init__(self, message: str, share: float | None = None) -> None:
        super().__init__(message)
        self.share = share
        """How much of the request would have fitted, between 0 and 1, if the server says so."""


class CutOff(Overflow):
    """The answer ended before it said anything: at the end of the context, or at a cap on its own length."""

    def __init__(self, completion: Completion) -> None:
        super().__init__("My model's answer was cut off.")
        self.completion = completion


class NoAnswer(Unavailable):
    """The server took the request, and may have billed it, but nothing usable came back."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    async def complete(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], conversation: str = ""
    ) -> Completion:
        """Raises `Refused` if this request is at fault, and `Unavailable` if any request would fail.

        Earlier messages may be another model's. Requests of one `conversation` start alike, which a cache can use.
        """


@dataclass(frozen=True, slots=True)
class Mind:
    """The model that a role runs on."""

    role: str
    model: Model
    context_tokens: int
    """What one request may grow to before it is compacted."""


@dataclass(frozen=True, slots=True)
class Minds:
    router: Mind
    triage: Mind
    worker: Mind
    review: Mind
