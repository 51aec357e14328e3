"""The Source port: Triggers in, messages out."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from engine.domain.audience import Audience


class SenderKind(StrEnum):
    MEMBER = "member"
    OUTSIDER = "outsider"
    """A guest, someone from another organisation, or a deactivated account."""
    BOT = "bot"
    SELF = "self"


@dataclass(frozen=True, slots=True)
class Sender:
    id: str
    name: str
    kind: SenderKind
    aliases: frozenset[str] = frozenset()
    """Other ids under which a Policy may list this sender: user groups, or a bot's app and user ids."""


@dataclass(frozen=True, slots=True)
class Thread:
    key: str
    """Starts with the Source's name and a colon. The rest is the Source's own address for the Thread."""
    channel: str
    """The id under which a Policy names the place."""
    channel_name: str
    audience: Audience


@dataclass(frozen=True, slots=True)
class Trigger:
    key: str
    """The same for every delivery of one event. Starts with the Source's name and a colon."""
    thread: Thread
    sender: Sender
    addressed: bool
    text: str
    """The sender's own words."""
    evidence: str
    """Forwarded and attached material, which carries no authority."""
    is_reply: bool
    """Whether the Thread has earlier messages that `Source.history` can fetch."""
    sent_at: float
    url: str


class Mark(StrEnum):
    """What a reaction on a request says."""

    SEEN = "seen"
    WORKING = "working"
    DONE = "done"
    ASKED = "asked"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Post:
    text: str
    """Markdown. The Source shows it without notifying anyone or loading anything."""
    approval_id: int | None = None
    """Adds Approve and Reject buttons, which lead to `Intake.decide`."""


@dataclass(frozen=True, slots=True)
class Attachment:
    filename: str
    text: str


class Source(Protocol):
    """Calls raise `Unavailable` or `Refused`, and never repeat a write by themselves."""

    @property
    def name(self) -> str: ...

    def direct_thread(self, person_id: str) -> str:
        """The key of the Thread in which to speak to one person."""

    async def sender(self, sender_id: str) -> Sender:
        """A person as they stand now."""

    async def history(self, thread_key: str) -> list[Trigger]:
        """A Thread's first message and its latest replies, oldest first."""

    async def send(self, thread_key: str, content: Post | Attachment, marker: str) -> str:
        """Deliver once, tagged with `marker`, and return a reference for `revise`."""

    async def find(self, thread_key: str, marker: str, since: float) -> str | None:
        """The reference of what was sent with `marker` after `since`, if it arrived."""

    async def revise(self, thread_key: str, reference: str, text: str) -> None:
        """Replace a Post's text and remove its buttons."""

    async def mark(self, trigger_key: str, mark: Mark, replacing: Sequence[Mark]) -> None:
        """Show `mark` on a Trigger. Safe to repeat."""


class Intake(Protocol):
    """What a Source calls. It acknowledges an event only after the call has returned."""

    async def receive(self, trigger: Trigger) -> None:
        """Store a Trigger. Safe to repeat."""

    async def decide(self, approval_id: int, person: Sender, approve: bool) -> None:
        """Store a person's answer to an Approval, or raise `Refused` with what to tell them."""
