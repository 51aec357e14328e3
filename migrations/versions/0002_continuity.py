"""GitHub as a Source, the whole life of a Ticket, and Approvals of more than a pull request."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _add(table: str, name: str, kind: Any, default: Any = None) -> None:
    op.add_column(table, sa.Column(name, kind, nullable=default is None, server_default=default))


def upgrade() -> None:
    _add_columns()
    _add_tables()
    _loosen_constraints()
    _fill_in()


def _add_columns() -> None:
    _add("threads", "muted", sa.Boolean(), sa.false())
    _add("threads", "mirror", sa.Text())
    op.create_index("ix_threads_mirror", "threads", ["mirror"])
    _add("triggers", "event", sa.String(32), "message")
    _add("triggers", "details", sa.Text())
    _add("debts", "mark", sa.String(32), "seen")
    _add("tickets", "priority", sa.Integer(), "1")
    _add("tickets", "last_heard", sa.Integer())
    _add("tickets", "halted_by", sa.Integer(), "0")
    _add("tickets", "has_asked", sa.Boolean(), sa.false())
    _add("tickets", "subject_pull", sa.Integer())
    _add("tickets", "tip", sa.Text())
    _add("tickets", "must_merge_base", sa.Boolean(), sa.false())
    _add("tickets", "closed_reads", sa.Integer(), "1")
    _add("tickets", "cleared_reads", sa.Integer(), "0")
    _add("submissions", "replies", sa.JSON(), "{}")
    _add("submissions", "closed_reads", sa.Integer(), "1")
    _add("approvals", "kind", sa.String(32), "publish")
    _add("approvals", "action", sa.JSON(), "{}")
    _add("inbox", "wakes", sa.Boolean(), sa.true())
    _add("effects", "ticket_id", sa.Integer())
    op.create_index("ix_effects_ticket_id", "effects", ["ticket_id"])


def _add_tables() -> None:
    op.create_table(
        "files",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "repairs",
        sa.Column("ticket_id", sa.Integer(), sa.ForeignKey("tickets.id"), primary_key=True),
        sa.Column("event", sa.String(32), primary_key=True),
        sa.Column("head", sa.Text(), primary_key=True),
    )
    op.create_table(
        "identities",
        sa.Column("person", sa.Text(), primary_key=True),
        sa.Column("forge_id", sa.Text(), nullable=False, index=True),
        sa.Column("code", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "bookmarks", sa.Column("name", sa.Text(), primary_key=True), sa.Column("value", sa.Text(), nullable=False)
    )


def _loosen_constraints() -> None:
    # SQLite copies these tables, which is safe with foreign keys on because nothing refers to them.
    keep_ids = {"sqlite_autoincrement": True}
    with op.batch_alter_table("approvals", table_kwargs=keep_ids) as approvals:
        approvals.alter_column("submission_id", existing_type=sa.Integer(), nullable=True)
    with op.batch_alter_table("mandates", table_kwargs=keep_ids) as mandates:
        mandates.drop_constraint("uq_mandates_trigger_id", type_="unique")


def _fill_in() -> None:
    op.execute("UPDATE tickets SET has_asked = TRUE WHERE stage = 'needs_answer'")
    op.execute(
        "UPDATE tickets SET priority = 2 WHERE id NOT IN (SELECT ticket_id FROM mandates WHERE strength = 'explicit')"
    )
    op.execute("UPDATE debts SET mark = 'working' WHERE ticket_id IS NOT NULL")
    op.execute("UPDATE debts SET mark = 'asked' WHERE paid_at IS NOT NULL")
    # Pull requests that are open already get looked after too.
    key = "'github:' || tickets.repo || :colon || CAST(tickets.pull_number AS TEXT)"
    for statement in (
        "INSERT INTO threads (key, channel, channel_name, has_history) "
        f"SELECT DISTINCT {key}, repo, repo || '#' || CAST(pull_number AS TEXT), FALSE "
        "FROM tickets WHERE pull_number IS NOT NULL",
        "INSERT INTO subscriptions (ticket_id, thread_id, owning) "
        f"SELECT tickets.id, threads.id, TRUE FROM tickets JOIN threads ON threads.key = {key}",
    ):
        op.execute(sa.text(statement).bindparams(colon=":"))
