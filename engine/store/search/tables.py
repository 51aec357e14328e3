"""The index's schema. Whatever is named `search_tokens…` differs by database, and only the migration declares it."""

import sqlalchemy as sa

from engine.store.tables import metadata

# One for each message, Ticket and memory that has any terms.
documents = sa.Table(
    "search_documents",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False),
    # 0 unless it is a message.
    sa.Column("thread_id", sa.Integer, nullable=False),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("audience", sa.Text, nullable=False),
    # A line for each field. A Ticket's first is its title.
    sa.Column("terms", sa.Text, nullable=False),
)

counts = sa.Table(
    "search_counts",
    metadata,
    sa.Column("token", sa.Text, primary_key=True),
    sa.Column("documents", sa.Integer, nullable=False),
    sqlite_with_rowid=False,
)


def is_declared(name: str | None, *_: object) -> bool:
    """Alembic's `include_name`."""
    return not (name or "").startswith("search_tokens")
