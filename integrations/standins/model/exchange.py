"""What a stand-in's brain is asked, and what it can answer."""

import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

_ROLE_BY_TOOL = {"verdict": "triage", "route": "router", "bash": "worker", "review": "review"}


@dataclass(frozen=True)
class Request:
    body: dict[str, Any]
    received_at: float = field(default_factory=time.perf_counter)

    @property
    def messages(self) -> list[dict[str, Any]]:
        return list(self.body["messages"])

    @property
    def role(self) -> str:
        names = (tool["function"]["name"] for tool in self.body.get("tools", ()))
        return next((_ROLE_BY_TOOL[name] for name in names if name in _ROLE_BY_TOOL), "other")

    @property
    def step(self) -> int:
        """How often the model has answered in this conversation."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def text(self) -> str:
        return "\n".join(map(text_of, self.messages))

    @property
    def images(self) -> list[str]:
        parts = (part for m in self.messages if isinstance(m["content"], list) for part in m["content"])
        return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]

    @property
    def news(self) -> str:
        """What has been added since the model last answered."""
        added: list[str] = []
        for message in reversed(self.messages):
            if message["role"] in ("assistant", "system"):
                break
            added.insert(0, text_of(message))
        return "\n".join(added)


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


OUT_OF_QUOTA = Failure(429, "The balance is used up.", "insufficient_quota", "credit_balance_exhausted")
OVERLOADED = Failure(503, "The server is overloaded.", "server_error")

Brain = Callable[[Request], Awaitable[Answer | Failure]]


def say(text: str) -> Answer:
    return Answer(text)


def call(tool: str, /, **arguments: object) -> Answer:
    return Answer(calls=((tool, json.dumps(arguments)),))
