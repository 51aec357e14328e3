"""Memories, compaction and erasure in Transcripts, tokens by model, and a Policy that changes while running."""

import json
import re
import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_SHOWN = re.compile(r'\[([mt]\d+)\]|(?:Requested in |unasked from |wrote \(|asking you \()(m\d+)|read\(id="(o\d+)"')


def _add(table: str, name: str, kind: Any, default: Any = None) -> None:
    op.add_column(table, sa.Column(name, kind, nullable=default is None, server_default=default))


def _partial_index(name: str, table: str, column: str, where: str) -> None:
    op.create_index(name, table, [column], sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def upgrade() -> None:
    _change_tables()
    _add_tables()
    _fill_in()
    with op.batch_alter_table("agents") as agents:
        agents.drop_column("forgotten_up_to")


def _change_tables() -> None:
    _add("policies", "base", sa.JSON(), "{}")
    _add("policies", "overrides", sa.JSON(), "{}")
    _add("policies", "repos", sa.JSON(), "[]")
    _add("policies", "author", sa.Text(), "the file")
    _add("decisions", "is_listed", sa.Boolean(), sa.true())
    _add("debts", "question", sa.Text())
    _add("tickets", "is_indexed", sa.Boolean(), sa.false())
    _add("entries", "begins", sa.Boolean(), sa.false())
    _add("files", "created_at", sa.Double(), "0")
    _add("outputs", "created_at", sa.Double(), "0")
    _partial_index("ix_decisions_ticket_id", "decisions", "ticket_id", "ticket_id IS NOT NULL")
    _partial_index("ix_debts_open", "debts", "trigger_id", "NOT closing")
    _partial_index("ix_tickets_unindexed", "tickets", "id", "NOT is_indexed")
    op.create_index("ix_mandates_trigger_id", "mandates", ["trigger_id"])
    with op.batch_alter_table("approvals", table_kwargs={"sqlite_autoincrement": True}) as approvals:
        approvals.alter_column("ticket_id", existing_type=sa.Integer(), nullable=True)


def _add_tables() -> None:
    op.create_table(
        "sightings",
        sa.Column("entry_id", sa.Integer(), sa.ForeignKey("entries.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("subject", sa.Text(), primary_key=True, index=True),
    )
    op.create_table(
        "erasures",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "memories",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("audience", sa.Text(), nullable=False),
        sa.Column("repo", sa.Text()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("trigger_id", sa.Integer(), sa.ForeignKey("triggers.id"), nullable=False, index=True),
        sa.Column("about", sa.Text(), nullable=False),
        sa.Column("ticket_id", sa.Integer(), sa.ForeignKey("tickets.id")),
        sa.Column("created_at", sa.Double(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "spending",
        sa.Column("day", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("role", sa.Text(), primary_key=True),
        sa.Column("model", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("requests", "input", "cached", "output")),
    )


def _subjects(text: str) -> set[str]:
    made = re.findall(r'characters cut: read\(id="(o\d+)"', text)
    return {"".join(groups) for groups in _SHOWN.findall(text)} | {f"made {name}" for name in made}


def _fill_in() -> None:
    connection, now = op.get_bind(), time.time()
    op.execute("UPDATE decisions SET is_listed = FALSE WHERE strength = 'not_admitted'")
    op.execute(sa.text("UPDATE files SET created_at = :now").bindparams(now=now))
    op.execute(
        "UPDATE entries SET begins = TRUE WHERE id IN (SELECT min(id) FROM entries JOIN agents ON agents.key = agent "
        "WHERE id > forgotten_up_to AND forgotten_up_to > 0 GROUP BY agent)"
    )
    # Ages count from the upgrade, so that it deletes nothing before the operator can choose what to keep.
    if connection.scalar(sa.text("SELECT max(id) FROM triggers")):
        since = sa.text("INSERT INTO bookmarks (name, value) VALUES ('retention since', :now)")
        op.execute(since.bindparams(now=str(now)))
    after = 0
    page = sa.text("SELECT id, CAST(message AS TEXT) FROM entries WHERE id > :after ORDER BY id LIMIT 500")
    while entries := connection.execute(page, {"after": after}).all():
        after = entries[-1][0]
        if sightings := [
            {"entry_id": entry_id, "subject": subject}
            for entry_id, message in entries
            for subject in _subjects(json.loads(message)["text"])
        ]:
            connection.execute(sa.text("INSERT INTO sightings VALUES (:entry_id, :subject)"), sightings)
