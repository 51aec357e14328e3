"""Alembic's entry point. It runs inside the transaction that `Database.migrate` has opened."""

from alembic import context

from engine.store.search.tables import is_declared
from engine.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    include_name=is_declared,
    render_as_batch=True,
)
context.run_migrations()
