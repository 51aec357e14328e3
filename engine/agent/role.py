"""What a role gives the loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from engine.agent.tools import Tool
from engine.domain.model import Message
from engine.store.agents import Usage


@dataclass(frozen=True)
class News:
    parts: Sequence[str] = ()
    read: Sequence[int] = ()
    """Inbox items that count as read once the model has answered."""
    images: tuple[str, ...] = ()


class Role(Protocol):
    @property
    def system_prompt(self) -> str: ...

    @property
    def tools(self) -> Sequence[Tool[Any]]: ...

    @property
    def ceiling(self) -> Usage:
        """The totals at which the Transcript may take no further step."""

    @property
    def steps_kept(self) -> int:
        """How many of the latest steps a compaction keeps, if they fit."""

    @property
    def takes_notes(self) -> bool:
        """Whether its model sums up the steps that a compaction drops."""

    async def essentials(self, room: int) -> list[str]:
        """What a compaction must never lose, told afresh from the store in about `room` characters."""

    async def news(self) -> News | None:
        """What has happened since the last step, or None if there is nothing more to do."""

    async def settle(self, message: Message) -> None:
        """Called once all of a message's tool calls have their results."""
