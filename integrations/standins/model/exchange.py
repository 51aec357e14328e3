"""What a stand-in's brain is asked, and what it can answer."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

_ROLE_BY_TOOL = {"verdict": "triage", "route": "router", "bash": "worker", "review": "review", "notes": "notes"}


@dataclass(frozen=True)
class Request:
    """Looks the same on both APIs, but for `body`."""

    body: dict[str, Any]
    api: str
    messages: list[dict[str, Any]] = field(repr=False)
    """In the shape of Chat Completions."""
    tokens: int
    cached: int
    """The part of `tokens` with which an earlier request to this model started too."""
    received_at: float

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @property
    def functions(self) -> list[dict[str, Any]]:
        return [tool.get("function", tool) for tool in self.body.get("tools", ())]

    @property
    def tools(self) -> list[str]:
        return [function["name"] for function in self.functions]

    @property
    def role(self) -> str:
        return next((_ROLE_BY_TOOL[name] for name in self.tools if name in _ROLE_BY_TOOL), "other")

    @property
    def step(self) -> int:
        """How often the model has answered in this conversation."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def text(self) -> str:
        return "\n".join(map(text_of, self.messages))

    @property
    def images(self) -> list[str]:
        return images_in(self.messages)

    @property
    def news(self) -> str:
        """What has been added since the model last answered."""
        added: list[str] = []
        for message in reversed(self.messages):
            if message["role"] in ("assistant", "system"):
                break
            added.insert(0, text_of(message))
        return "\n".join(added)


def images_in(messages: list[dict[str, Any]]) -> list[str]:
    parts = (part for message in messages if isinstance(message["content"], list) for part in message["content"])
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def text_of(message: dict[str, Any]) -> str:
    content = message["content"] or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: tuple[tuple[str, str], ...] = ()
    """Each tool's name, and its arguments as JSON."""

    def __add__(self, other: "Answer") -> "Answer":
        return Answer(self.text + other.text, self.calls + other.calls)


@dataclass(frozen=True)
class Failure:
    status: int
    message: str
    type: str = "invalid_request_error"
    code: str | None = None
    param: str | None = None
    extras: Mapping[str, object] = field(default_factory=dict)
    """Further fields of the error."""


class Fault(Exception):
    """A request that no real server would have taken."""


def require_known(part: Mapping[str, Any], known: set[str]) -> None:
    if unknown := part.keys() - known:
        raise Fault(f"Unknown parameter: '{min(unknown)}'.")


OUT_OF_QUOTA = Failure(429, "The balance is used up.", "insufficient_quota", "credit_balance_exhausted")
OVERLOADED = Failure(503, "The server is overloaded.", "server_error")

Brain = Callable[[Request], Awaitable[Answer | Failure]]


def say(text: str) -> Answer:
    return Answer(text)


def call(tool: str, /, **arguments: object) -> Answer:
    return Answer(calls=((tool, json.dumps(arguments)),))
