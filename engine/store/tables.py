"""The schema. A change here needs a migration; a test compares the two."""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from engine.domain.audience import Audience
from engine.domain.policy import Strength
from engine.domain.redaction import storable
from engine.domain.source import NO_DETAILS, Details, Event, Mark, SenderKind
from engine.domain.work import ApprovalKind, ApprovalState, Outcome, Stage

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)


class _Text(sa.TypeDecorator[str]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value)


class _Audience(sa.TypeDecorator[Audience]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Audience | None, dialect: sa.Dialect) -> str:
        return str(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Audience | None:
        return Audience.parse(value) if value else None


class _Details(sa.TypeDecorator[Details]):
    impl = sa.Text
    cache_ok = True
    _json = TypeAdapter(Details)

    def process_bind_param(self, value: Details | None, dialect: sa.Dialect) -> str | None:
        return None if value in (None, NO_DETAILS) else self._json.dump_json(value or NO_DETAILS).decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Details:
        return self._json.validate_json(value) if value else NO_DETAILS


def _choice(kind: type[StrEnum]) -> sa.Enum:
    """Stored as plain text, so that a new member needs no migration."""
    return sa.Enum(kind, native_enum=False, length=32, values_callable=lambda members: [*map(str, members)])


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _link(name: str, target: str, *, nullable: bool = False, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, sa.ForeignKey(target), nullable=nullable, **options)


def _partial_index(name: str, column: str, where: str) -> sa.Index:
    return sa.Index(name, column, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def _numbered(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    """Models and buttons refer to rows by id, so an id is never used twice."""
    return sa.Table(name, metadata, sa.Column("id", sa.Integer, primary_key=True), *columns, sqlite_autoincrement=True)


policies = _numbered(
    "policies",
    # The whole Policy, which is the file's with the overrides on top.
    _required("content", sa.JSON),
    _required("base", sa.JSON, server_default="{}"),
    _required("overrides", sa.JSON, server_default="{}"),
    _required("repos", sa.JSON, server_default="[]"),
    _required("author", _Text, server_default="the file"),
    _required("created_at", sa.Double),
)

threads = _numbered(
    "threads",
    _required("key", _Text, unique=True),
    _required("channel", _Text),
    _required("channel_name", _Text),
    _required("has_history", sa.Boolean),
    # Someone asked for quiet here. The next mention ends it.
    _required("muted", sa.Boolean, server_default=sa.false()),
    # With `reply_in`: the key of the team's Thread in which Hushfix speaks about this one.
    sa.Column("mirror", _Text, index=True),
)

triggers = _numbered(
    "triggers",
    _required("key", _Text, unique=True),
    _link("thread_id", "threads.id"),
    _required("channel", _Text),
    # On each Trigger, not its Thread: what was said in private stays so if the channel is opened later.
    _required("audience", _Audience),
    _required("sender_id", _Text),
    _required("sender_name", _Text),
    _required("sender_kind", _choice(SenderKind)),
    _required("text", _Text),
    _required("evidence", _Text),
    _required("is_reply", sa.Boolean),
    _required("sent_at", sa.Double),
    _required("url", _Text),
    _required("event", _choice(Event), server_default="message"),
    sa.Column("details", _Details),
    sa.Index(None, "thread_id", "sent_at"),
    sa.Index(None, "channel", "sent_at"),
)

decisions = sa.Table(
    "decisions",
    metadata,
    _link("trigger_id", "triggers.id", primary_key=True),
    _required("strength", _choice(Strength)),
    # A Policy can admit strangers, so the strength does not tell.
    _required("is_listed", sa.Boolean, server_default=sa.true()),
    _required("outcome", _choice(Outcome)),
    _required("reason", _Text),
    sa.Column("rule", _Text),
    _link("policy_version", "policies.id"),
    _link("ticket_id", "tickets.id", nullable=True),
    _required("decided_at", sa.Double),
    _partial_index("ix_decisions_ticket_id", "ticket_id", where="ticket_id IS NOT NULL"),
)

debts = sa.Table(
    "debts",
    metadata,
    _link("trigger_id", "triggers.id", primary_key=True),
    _link("ticket_id", "tickets.id", nullable=True, index=True),
    # True once a closing message is on its way. A question pays the debt, but the result is still owed.
    _required("closing", sa.Boolean, default=False),
    sa.Column("paid_at", sa.Double),
    _required("mark", _choice(Mark), server_default="seen"),
    # What the Router has asked back, while that waits for an answer.
    sa.Column("question", _Text),
    _partial_index("ix_debts_open", "trigger_id", where="NOT closing"),
)

tickets = _numbered(
    "tickets",
    _required("title", _Text),
    _required("audience", _Audience),
    _required("repo", _Text),
    _required("stage", _choice(Stage), index=True),
    _required("status", _Text, default=""),
    _required("environment_failed", sa.Boolean, default=False),
    sa.Column("base_branch", _Text),
    sa.Column("base", _Text),
    sa.Column("workspace", _Text),
    sa.Column("submission_id", sa.Integer),
    sa.Column("pull_number", sa.Integer),
    sa.Column("pull_url", _Text),
    _required("created_at", sa.Double),
    _required("updated_at", sa.Double, index=True),
    _required("priority", sa.Integer, server_default="1"),
    sa.Column("last_heard", sa.Integer),
    _required("halted_by", sa.Integer, server_default="0"),
    _required("has_asked", sa.Boolean, server_default=sa.false()),
    sa.Column("subject_pull", sa.Integer),
    sa.Column("tip", _Text),
    _required("must_merge_base", sa.Boolean, server_default=sa.false()),
    _required("closed_reads", sa.Integer, server_default="1"),
    _required("cleared_reads", sa.Integer, server_default="0"),
    _required("is_indexed", sa.Boolean, server_default=sa.false()),
    _required("machine", _Text, server_default="local"),
    sa.Column("folder", _Text),
    sa.Column("owner", _Text),
    _required("awaits_machine", sa.Boolean, server_default=sa.false()),
    sa.Column("awaits_ci", sa.Integer),
    _partial_index("ix_tickets_unindexed", "id", where="NOT is_indexed"),
)

mandates = _numbered(
    "mandates",
    _link("ticket_id", "tickets.id", index=True),
    _link("trigger_id", "triggers.id", index=True),
    _required("source", _Text),
    _required("channel", _Text),
    _required("requester", _Text),
    _required("words", _Text),
    _required("strength", _choice(Strength)),
    _link("policy_version", "policies.id"),
    sa.Column("rule", _Text),
    _required("repo", _Text),
    _required("branch", _Text),
    _required("hosts", sa.JSON),
    _required("max_steps", sa.Integer),
    _required("max_tokens", sa.BigInteger),
    _required("created_at", sa.Double),
)

subscriptions = sa.Table(
    "subscriptions",
    metadata,
    _link("ticket_id", "tickets.id", primary_key=True),
    _link("thread_id", "threads.id", primary_key=True, index=True),
    _required("owning", sa.Boolean),
)

saves = _numbered(
    "saves",
    _link("ticket_id", "tickets.id", index=True),
    _required("head", _Text),
    _required("pack", sa.LargeBinary),
    _required("diff", _Text),
    # Taken in mid-work, and replaced by the next. No workspace has been made from it.
    _required("is_interim", sa.Boolean, server_default=sa.false()),
)

machines = _numbered(
    "machines",
    _required("name", _Text, unique=True),
    sa.Column("owner", _Text),
    # Hashes. The code is set until it is used, and the token from then on.
    sa.Column("code", _Text, unique=True),
    sa.Column("token", _Text, unique=True),
    _required("created_at", sa.Double),
    # A little ahead while it is connected, so that a killed service leaves none looking so.
    sa.Column("online_until", sa.Double),
)

# To named services. Each is stored before it is sent.
writes = _numbered(
    "writes",
    _link("ticket_id", "tickets.id", index=True),
    _required("service", _Text),
    _required("action", _Text),
    # False until its outcome is known, or a person has allowed it to be repeated.
    _required("is_settled", sa.Boolean),
    _required("created_at", sa.Double),
)

submissions = _numbered(
    "submissions",
    _link("ticket_id", "tickets.id", index=True),
    _required("head", _Text),
    _required("title", _Text),
    _required("body", _Text),
    _required("summary", _Text),
    _required("proven_tests", sa.JSON),
    _required("changes_ci", sa.Boolean),
    _required("answers", sa.JSON),
    _required("replies", sa.JSON, server_default="{}"),
    _required("closed_reads", sa.Integer, server_default="1"),
    _required("needs_ci", sa.Boolean, server_default=sa.false()),
    _required("created_at", sa.Double),
)

approvals = _numbered(
    "approvals",
    _link("ticket_id", "tickets.id", nullable=True, index=True),
    _required("kind", _choice(ApprovalKind), server_default="publish"),
    _link("submission_id", "submissions.id", nullable=True, unique=True),
    _required("action", sa.JSON, server_default="{}"),
    _required("question", _Text),
    _required("content", _Text),
    _required("approvers", sa.JSON),
    _required("expires_at", sa.Double),
    _required("state", _choice(ApprovalState)),
    sa.Column("decided_by", _Text),
)

agents = sa.Table(
    "agents",
    metadata,
    sa.Column("key", _Text, primary_key=True),
    # True while a run is enqueued that has not started, so that wake-ups merge without being lost.
    _required("queued", sa.Boolean),
    # Each run takes the next epoch, and may write only while that is the newest.
    _required("epoch", sa.Integer, default=0),
    _required("steps", sa.Integer, default=0),
    _required("tokens", sa.BigInteger, default=0),
    # Interruptions since the last step, and the wait before the next try that they have set.
    _required("failures", sa.Integer, default=0),
    _required("not_before", sa.Double, default=0.0),
)

entries = _numbered(
    "entries",
    _required("agent", _Text),
    _required("message", sa.JSON),
    # A compaction: the model is sent nothing from before this entry.
    _required("begins", sa.Boolean, server_default=sa.false()),
    _required("created_at", sa.Double),
    sa.Index(None, "agent", "id"),
)

# What each entry shows, by the ids that models use, so that it can be taken back when that is erased.
sightings = sa.Table(
    "sightings",
    metadata,
    sa.Column("entry_id", sa.ForeignKey("entries.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("subject", _Text, primary_key=True, index=True),
)

# For a run that has put something into a request, and has not yet recorded that.
erasures = _numbered("erasures", _required("subject", _Text), _required("created_at", sa.Double))

memories = _numbered(
    "memories",
    _required("audience", _Audience),
    sa.Column("repo", _Text),
    # A listed person's own words, from this Trigger.
    _required("text", _Text),
    _link("trigger_id", "triggers.id", index=True),
    # Written by code: what the words were about.
    _required("about", _Text),
    # The Ticket whose closed pull request they explain.
    _link("ticket_id", "tickets.id", nullable=True),
    _required("created_at", sa.Double),
)

spending = sa.Table(
    "spending",
    metadata,
    sa.Column("day", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("role", _Text, primary_key=True),
    sa.Column("model", _Text, primary_key=True),
    *(_required(name, sa.BigInteger) for name in ("requests", "input", "cached", "output")),
)

inbox = _numbered(
    "inbox",
    _required("agent", _Text, index=True),
    _link("trigger_id", "triggers.id", nullable=True),
    sa.Column("report", sa.JSON(none_as_null=True)),
    _required("notice", _Text, default=""),
    # False for context, which is read at the next step but is no reason to take one.
    _required("wakes", sa.Boolean, server_default=sa.true()),
    _required("failures", sa.Integer, default=0),
    _required("not_before", sa.Double, default=0.0),
    _required("created_at", sa.Double),
)

outputs = _numbered(
    "outputs",
    _required("audience", _Audience),
    _required("text", _Text),
    _required("created_at", sa.Double, server_default="0"),
)

files = _numbered(
    "files",
    _required("name", _Text),
    _required("content", sa.LargeBinary),
    _required("created_at", sa.Double, server_default="0"),
)

# Each is the one attempt that a commit gets, at its failed checks or at its conflict.
repairs = sa.Table(
    "repairs",
    metadata,
    _link("ticket_id", "tickets.id", primary_key=True),
    sa.Column("event", _choice(Event), primary_key=True),
    sa.Column("head", _Text, primary_key=True),
)

identities = sa.Table(
    "identities",
    metadata,
    sa.Column("person", _Text, primary_key=True),
    _required("forge_id", _Text, index=True),
    # Set until it has been posted on the Forge by that account, which proves the link.
    sa.Column("code", _Text),
    _required("created_at", sa.Double),
)

bookmarks = sa.Table("bookmarks", metadata, sa.Column("name", _Text, primary_key=True), _required("value", _Text))

base_results = sa.Table(
    "base_results", metadata, sa.Column("key", _Text, primary_key=True), _required("results", sa.JSON)
)

notices = _numbered(
    "notices", _required("once", _Text, unique=True), _required("text", _Text), _required("created_at", sa.Double)
)

effects = _numbered(
    "effects",
    _required("lane", _Text),
    _required("kind", _Text),
    _required("payload", sa.JSON),
    # Goes out with the effect, so that it can be found after an unknown outcome.
    _required("marker", _Text),
    sa.Column("once", _Text, unique=True),
    _required("pending", sa.Boolean, default=True),
    _required("attempts", sa.Integer, default=0),
    _required("not_before", sa.Double),
    sa.Column("reference", _Text),
    # A stop of this Ticket cancels it.
    sa.Column("ticket_id", sa.Integer, index=True),
    sa.Column("error", _Text),
    _required("created_at", sa.Double),
    sa.Index(None, "lane", "id", sqlite_where=sa.text("pending = 1"), postgresql_where=sa.text("pending")),
)
