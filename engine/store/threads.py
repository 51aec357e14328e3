"""Threads."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from engine.domain.source import Thread
from engine.store.database import Reader, Transaction
from engine.store.tables import threads

_BY_KEY = sa.select(threads).where(threads.c.key == sa.bindparam("key"))


@dataclass(frozen=True, slots=True)
class StoredThread:
    id: int
    channel: str
    muted: bool
    mirror: str | None


async def known(reader: Reader, key: str) -> StoredThread | None:
    return await reader.record(StoredThread, _BY_KEY, key=key)


async def ensure(tx: Transaction, thread: Thread, has_history: bool) -> int:
    if found := await known(tx, thread.key):
        return found.id
    place = {"key": thread.key, "channel": thread.channel, "channel_name": thread.channel_name}
    return int(await tx.insert(threads, has_history=has_history, **place))


async def update(tx: Transaction, key: str, **values: Any) -> None:
    await tx.execute(threads.update().where(threads.c.key == key).values(**values))


async def lacking_history(reader: Reader, keys: Collection[str]) -> list[str]:
    return await reader.values(sa.select(threads.c.key).where(threads.c.key.in_(keys), ~threads.c.has_history))
