"""What the admins have been told, so that they are told once."""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from engine.store.database import Reader, Transaction
from engine.store.tables import notices


@dataclass(frozen=True, slots=True)
class Notice:
    text: str
    created_at: float


async def add(tx: Transaction, once: str, text: str) -> bool:
    """False if there is one with the same `once`."""
    row = tx.upsert(notices).values(once=once, text=text, created_at=time.time())
    return bool(await tx.value(row.on_conflict_do_nothing().returning(notices.c.id)))


async def newest(reader: Reader, limit: int) -> list[Notice]:
    return await reader.records(Notice, sa.select(notices).order_by(notices.c.id.desc()).limit(limit))
