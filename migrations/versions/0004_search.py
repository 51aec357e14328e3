"""The full-text index, empty. The running service fills it in the background."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "search_documents",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True, autoincrement=False),
        sa.Column("thread_id", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False, index=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("audience", sa.Text(), nullable=False),
        sa.Column("terms", sa.Text(), nullable=False),
    )
    op.create_table(
        "search_counts",
        sa.Column("token", sa.Text(), primary_key=True),
        sa.Column("documents", sa.Integer(), nullable=False),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE search_tokens "
            "USING fts5(tokens, content='', columnsize=0, detail=none, tokenize=ascii)"
        )
        return
    op.execute("ALTER TABLE search_documents ADD COLUMN search_tokens tsvector NOT NULL")
    # Every lookup reads the whole list of pending entries, so that is kept short.
    op.execute(
        "CREATE INDEX search_tokens_index ON search_documents USING gin (search_tokens) "
        "WITH (gin_pending_list_limit = 128)"
    )
