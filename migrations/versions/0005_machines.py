"""Machines that join, saves in mid-work, writes to named services, and suites that are left to CI."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("tickets", sa.Column("machine", sa.Text(), nullable=False, server_default="local"))
    op.add_column("tickets", sa.Column("folder", sa.Text()))
    op.add_column("tickets", sa.Column("owner", sa.Text()))
    op.add_column("tickets", sa.Column("awaits_ci", sa.Integer()))
    for table, flag in (("tickets", "awaits_machine"), ("saves", "is_interim"), ("submissions", "needs_ci")):
        op.add_column(table, sa.Column(flag, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "machines",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("owner", sa.Text()),
        sa.Column("code", sa.Text(), unique=True),
        sa.Column("token", sa.Text(), unique=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("online_until", sa.Double()),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "writes",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("ticket_id", sa.Integer(), sa.ForeignKey("tickets.id"), nullable=False, index=True),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("is_settled", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sqlite_autoincrement=True,
    )
