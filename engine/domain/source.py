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
    SYSTEM = "system"
    """The Source itself, stating a fact such as a failed check."""


@dataclass(frozen=True, slots=True)
class Sender:
    id: str
    name: str
    kind: SenderKind
    aliases: frozenset[str] = frozenset()
    """Other ids under which a Policy may list this sender: user groups, or a bot's app and user ids."""
    listed: bool = False
    """The Source itself lists this member for this channel, as write permission on a repository does."""


@dataclass(frozen=True, slots=True)
class Thread:
    key: str
    """Starts with the Source's name and a colon. The rest is the Source's own address for the Thread."""
    channel: str
    """The id under which a Policy names the place: a channel's id, or a repository's name."""
    channel_name: str
    audience: Audience


class Event(StrEnum):
    MESSAGE = "message"
    """Anything said in chat."""
    EDIT = "edit"
    """A message as its author has corrected it. The gate makes these, from `Intake.amend`."""
    ISSUE = "issue"
    PULL = "pull"
    """The title and description of a new pull request."""
    COMMENT = "comment"
    """On an issue or a pull request. Also a reply to a comment on a line, and the text of a neutral review."""
    REVIEW = "review"
    """It expects an answer from the pull request's author: a request for changes, or a new comment on a line."""
    APPROVED = "approved"
    ASSIGNED = "assigned"
    """A person has taken an issue, or was given it."""
    PUSH = "push"
    CHECK_FAILED = "check_failed"
    CONFLICT = "conflict"
    MERGED = "merged"
    CLOSED = "closed"
    REOPENED = "reopened"


class Scope(StrEnum):
    """A part of a repository that can have a Policy of its own."""

    ISSUES = "issues"
    PULLS = "pulls"
    COMMENTS = "comments"
    CI = "ci"


_SCOPES = {
    Event.ISSUE: Scope.ISSUES,
    Event.PULL: Scope.PULLS,
    **dict.fromkeys((Event.COMMENT, Event.REVIEW, Event.APPROVED), Scope.COMMENTS),
}


@dataclass(frozen=True, slots=True)
class Site:
    """Where something was said, as a Policy tells places apart."""

    channel: str
    scope: Scope | None = None

    @classmethod
    def of(cls, channel: str, event: Event, pull: int | None) -> "Site":
        return cls(channel, Scope.CI if event is Event.CHECK_FAILED and not pull else _SCOPES.get(event))


@dataclass(frozen=True, slots=True)
class File:
    name: str
    media_type: str
    size: int
    reference: str
    """For `Source.download`. It holds no credential."""


@dataclass(frozen=True, slots=True)
class Details:
    """What only some Triggers have."""

    reply_key: str = ""
    """Where an answer belongs, if not in the Thread itself. `Source.send` takes it like a Thread's key."""
    files: tuple[File, ...] = ()
    links: tuple[str, ...] = ()
    """The keys of the Triggers that it links to, for `Source.fetch`."""
    mentions: tuple[tuple[str, str], ...] = ()
    """The other people and the channels that it names: each as the text shows it, and as a Policy would."""
    pull: int | None = None
    """The pull request's number, on every Trigger of its Thread."""
    commit: str = ""
    """The head that was pushed, checked or found to conflict."""
    check: str = ""
    failed_before: bool = False
    """The check also fails on the pull request's base, or on the commit before this one of a base branch."""


NO_DETAILS = Details()


@dataclass(frozen=True, slots=True)
class Trigger:
    key: str
    """The same for every delivery of one event. Starts with the Source's name and a colon, and has no `|`."""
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
    event: Event = Event.MESSAGE
    details: Details = NO_DETAILS

    @property
    def site(self) -> Site:
        return Site.of(self.thread.channel, self.event, self.details.pull)


class Mark(StrEnum):
    """What a reaction on a request says."""

    SEEN = "seen"
    WORKING = "working"
    DONE = "done"
    ASKED = "asked"
    HELD = "held"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class LineNote:
    path: str
    line: int
    """In the file as the pull request leaves it."""
    text: str


@dataclass(frozen=True, slots=True)
class Post:
    text: str
    """Markdown. The Source shows it without notifying anyone or loading anything."""
    approval_id: int | None = None
    """Adds buttons that lead to `Intake.decide`, or else says how to answer: `approve 12`, `reject 12`."""
    notes: tuple[LineNote, ...] = ()
    """Makes it a review of `commit`. Only for a pull request's Thread."""
    commit: str = ""


@dataclass(frozen=True, slots=True)
class Attachment:
    filename: str
    content: bytes


class Source(Protocol):
    """Calls raise `Unavailable` or `Refused`, and never repeat a write by themselves."""

    @property
    def name(self) -> str: ...

    async def sender(self, sender_id: str, channel: str) -> Sender:
        """A sender as they stand now in that channel."""

    async def audience(self, thread_key: str) -> Audience:
        """Who can read the Thread at this moment, whatever was true when it began."""

    async def history(self, thread_key: str) -> list[Trigger]:
        """A Thread's first message and its latest replies, oldest first."""

    async def fetch(self, trigger_key: str) -> Trigger | None:
        """One linked message, under its own Audience. None if it is gone, or out of the bot's sight."""

    async def download(self, file: File) -> bytes: ...

    async def send(self, thread_key: str, content: Post | Attachment, marker: str) -> str:
        """Deliver once, tagged with `marker`, and return a reference for `revise`."""

    async def find(self, thread_key: str, marker: str, since: float) -> str | None:
        """The reference of what was sent with `marker` after `since`, if it arrived."""

    async def revise(self, thread_key: str, reference: str, text: str) -> None:
        """Replace a Post's text and remove its buttons."""

    async def mark(self, trigger_key: str, mark: Mark, replacing: Sequence[Mark]) -> None:
        """Show `mark` on a Trigger. Safe to repeat."""


class Chat(Source, Protocol):
    """The Source in which the team talks. Messages there are short, and the Router speaks for the Workers."""

    def top_level(self, place_id: str) -> str:
        """The key under which to start a conversation in a channel, or with one person."""

    def name_of(self, found: str) -> str | None:
        """Of a person or a public channel, by its id, if that is known without asking."""

    def thread_under(self, top_level_key: str, reference: str) -> str:
        """The key of the Thread of replies to a Post that was sent to a channel's top level."""


MAX_FILE_BYTES = 20 * 2**20


class Intake(Protocol):
    """What a Source calls. It acknowledges an event only after the call has returned. All are safe to repeat."""

    async def receive(self, *triggers: Trigger) -> None:
        """Store Triggers. Those of one call, such as a review and its comments, reach an agent together."""

    async def amend(self, trigger: Trigger) -> None:
        """A message as it is now, under its first key. It may be unchanged, or have gained only a preview."""

    async def erase(self, trigger_key: str) -> None:
        """A message was deleted."""

    async def channel_changed(self, channel: str, audience: Audience) -> None:
        """A channel's members or privacy may have changed. This is its Audience now."""

    async def decide(self, approval_id: int, person: Sender, approve: bool) -> None:
        """Store a person's answer to an Approval, or raise `Refused` with what to tell them."""


class Ledger(Protocol):
    """What a Source that polls needs besides."""

    async def knows(self, trigger_key: str) -> bool:
        """Whether `receive` has had it, so that costly lookups for it can be skipped."""

    async def open_pulls(self, repo: str) -> list[int]:
        """Hushfix's own pull requests that it takes to be open. Their checks, pushes and conflicts are watched."""

    async def bookmark(self, name: str) -> str | None: ...

    async def set_bookmark(self, name: str, value: str) -> None:
        """Kept across restarts."""

    async def warn(self, once: str, text: str) -> None:
        """Tell the admins what they must mend, at most once a day for each `once`."""
