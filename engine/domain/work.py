"""The records of work, as the store returns them."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Any

from engine.domain.audience import Audience
from engine.domain.policy import Strength
from engine.domain.source import Details, Event, SenderKind, Site


class Outcome(StrEnum):
    """What a Decision says became of a Trigger."""

    CONTEXT = "context"
    FETCHED = "fetched"
    """Read from a Thread's history. It is judged if it also arrives as an event."""
    IN_TRIAGE = "in_triage"
    IN_ROUTING = "in_routing"
    IGNORED = "ignored"
    WOULD_ACCEPT = "would_accept"
    ACCEPTED = "accepted"
    ATTACHED = "attached"
    DELIVERED = "delivered"
    ANSWERED = "answered"
    FAILED = "failed"


WITH_A_WORKER = frozenset({Outcome.ACCEPTED, Outcome.ATTACHED, Outcome.DELIVERED})


@dataclass(frozen=True, slots=True)
class StoredTrigger:
    """A Trigger with its Thread and its Decision."""

    id: int
    key: str
    thread_id: int
    thread_key: str
    channel: str
    channel_name: str
    audience: Audience
    sender_id: str
    sender_name: str
    sender_kind: SenderKind
    text: str
    evidence: str
    is_reply: bool
    sent_at: float
    url: str
    strength: Strength
    outcome: Outcome
    reason: str
    rule: str | None
    ticket_id: int | None
    event: Event
    details: Details
    is_listed: bool
    policy_version: int

    @property
    def site(self) -> Site:
        return Site.of(self.channel, self.event, self.details.pull)

    @property
    def reply_key(self) -> str:
        return self.details.reply_key or self.thread_key

    @property
    def is_request(self) -> bool:
        return self.strength is Strength.EXPLICIT

    @property
    def is_by_listed_person(self) -> bool:
        return self.sender_kind is SenderKind.MEMBER and self.is_listed and self.strength is not Strength.NOT_ADMITTED

    @property
    def is_by_stranger(self) -> bool:
        """Admitted as chatter or not, they have no say."""
        return self.sender_kind is not SenderKind.SELF and not self.is_listed


class Stage(StrEnum):
    QUEUED = "queued"
    WORKING = "working"
    WAITING = "waiting"
    NEEDS_ANSWER = "needs_answer"
    NEEDS_REVIEW = "needs_review"
    BLOCKED = "blocked"
    HELD = "held"
    MERGED = "merged"
    CLOSED = "closed"
    COMPLETED = "completed"
    DROPPED = "dropped"
    STOPPED = "stopped"
    EXPIRED = "expired"


ENDED = frozenset({Stage.MERGED, Stage.CLOSED, Stage.COMPLETED, Stage.DROPPED, Stage.STOPPED, Stage.EXPIRED})
RUNNABLE = frozenset({Stage.QUEUED, Stage.WORKING})
LISTENING = RUNNABLE | {Stage.WAITING, Stage.NEEDS_ANSWER, Stage.NEEDS_REVIEW}
"""A remark in its Thread is enough to wake a Ticket in one of these."""
PULL_ENDED = frozenset({Stage.MERGED, Stage.CLOSED})


class Priority(IntEnum):
    """The lowest gets the next slot."""

    FOLLOW_UP = 0
    REQUEST = 1
    UNASKED = 2


@dataclass(frozen=True, slots=True)
class Ticket:
    id: int
    title: str
    audience: Audience
    repo: str
    stage: Stage
    status: str
    """The latest word on it: a result, a question, or why it ended."""
    environment_failed: bool
    base_branch: str | None
    base: str | None
    workspace: str | None
    """Set only while a complete workspace of that name exists."""
    submission_id: int | None
    """The Submission that waits to be published."""
    pull_number: int | None
    pull_url: str | None
    updated_at: float
    priority: int
    last_heard: int | None
    """The Trigger that last gave it something to do. A result that is owed to nobody goes there."""
    halted_by: int
    """The Trigger that has stopped or held it, or 0. An older request cannot undo that."""
    has_asked: bool
    """Its question or plan still waits for an answer."""
    subject_pull: int | None
    """Someone else's pull request, whose code it works on."""
    tip: str | None
    """The newest commit on its branch that its files include."""
    must_merge_base: bool
    closed_reads: int
    """How often its Worker was shown something that is not public."""
    cleared_reads: int
    """How many of those came before the last Approval of a whole Submission."""
    machine: str
    """The Machine that has, or last had, its workspace."""
    folder: str | None
    """Set while it works in this folder of a person's computer, which `machine` then names."""
    owner: str | None
    """The person whose computer it has been on. From then on it hears nobody else."""
    awaits_machine: bool
    awaits_ci: int | None
    """The Submission that is pushed, but is announced only once CI is green."""

    @property
    def has_open_pull(self) -> bool:
        return self.pull_number is not None and self.stage not in PULL_ENDED

    def owns_pull_of(self, trigger: StoredTrigger) -> bool:
        return self.pull_number is not None and (self.repo, self.pull_number) == (trigger.channel, trigger.details.pull)


@dataclass(frozen=True, slots=True)
class Subscriber:
    ticket: Ticket
    owning: bool


@dataclass(frozen=True, slots=True)
class Mandate:
    id: int
    ticket_id: int
    trigger_id: int
    source: str
    channel: str
    requester: str
    words: str
    strength: Strength
    policy_version: int
    rule: str | None
    repo: str
    branch: str
    hosts: list[str]
    max_steps: int
    """This and `max_tokens` are ceilings on the Transcript's totals, earlier Mandates included."""
    max_tokens: int

    @property
    def is_silent(self) -> bool:
        return self.strength is not Strength.EXPLICIT


@dataclass(frozen=True, slots=True)
class Save:
    """A commit on top of a Ticket's base, kept in the database so that no disk holds the only copy."""

    head: str
    pack: bytes
    diff: str


@dataclass(frozen=True, slots=True)
class Submission:
    id: int
    ticket_id: int
    head: str
    title: str
    body: str
    summary: str
    proven_tests: list[str]
    """Those that failed on the base and pass on `head`. None of them: a draft."""
    changes_ci: bool
    answers: list[int]
    """The explicit Triggers that the Worker had read by then."""
    replies: dict[str, str]
    """By Trigger id, what to say to each comment once the commit is pushed."""
    closed_reads: int
    needs_ci: bool
    """The whole suite was left to the repository's CI."""


class ApprovalKind(StrEnum):
    PUBLISH = "publish"
    PLAN = "plan"
    PASS = "pass"
    """A message goes, word for word, to a Ticket with a wider Audience."""
    POST = "post"
    """A Worker's words go to its repository."""
    POLICY = "policy"
    HOST = "host"
    """A Worker may reach one more host."""
    REPEAT = "repeat"
    """A write to a named service, whose outcome is unknown, may be sent again."""


LEAVES = (ApprovalKind.HOST, ApprovalKind.REPEAT)
"""A Worker waits for these, and goes on whatever the answer."""


class ApprovalState(StrEnum):
    OPEN = "open"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True, slots=True)
class Approval:
    id: int
    ticket_id: int | None
    """None for a change of the Policy."""
    kind: ApprovalKind
    submission_id: int | None
    action: dict[str, Any]
    """What its kind needs in order to be carried out."""
    question: str
    content: str
    approvers: list[str]
    expires_at: float
    state: ApprovalState
    decided_by: str | None


@dataclass(frozen=True, slots=True)
class Memory:
    id: int
    audience: Audience
    repo: str | None
    text: str
    """A listed person's own words."""
    about: str
    trigger_id: int
    author: str
    created_at: float


class ReportKind(StrEnum):
    PROVEN_FIX = "proven_fix"
    """A new pull request with proof: the only news for people who asked for nothing."""
    PULL_REQUEST = "pull_request"
    ANSWER = "answer"
    QUESTION = "question"
    FAILURE = "failure"


@dataclass(frozen=True, slots=True)
class Report:
    """What a Ticket has to tell its people."""

    ticket_id: int
    kind: ReportKind
    text: str
    fact: str
    """Written by code, and added to whatever a model makes of `text`."""
    pays: list[int]
    """The explicit Triggers that this answers."""
    to: list[int] = field(default_factory=list)
    """Other Triggers beside which it is posted."""
    files: list[int] = field(default_factory=list)
    notes: list[dict[str, Any]] = field(default_factory=list)
    """The fields of each `LineNote`."""
