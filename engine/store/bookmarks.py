"""How far each Source has read."""

import sqlalchemy as sa

from engine.store.database import Reader, Transaction
from engine.store.tables import bookmarks


async def get(reader: Reader, name: str) -> str | None:
    value: str | None = await reader.value(sa.select(bookmarks.c.value).where(bookmarks.c.name == name))
    return value


async def put(tx: Transaction, name: str, value: str) -> None:
    row = tx.upsert(bookmarks).values(name=name, value=value)
    await tx.execute(row.on_conflict_do_update(index_elements=["name"], set_={"value": value}))
