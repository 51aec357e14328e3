"""Writes to named services, each stored before it is sent."""

import time

import sqlalchemy as sa

from engine.store.database import Reader, Transaction
from engine.store.tables import writes


async def begin(tx: Transaction, ticket_id: int, service: str, action: str) -> int:
    values = {"ticket_id": ticket_id, "service": service, "action": action}
    return int(await tx.insert(writes, is_settled=False, created_at=time.time(), **values))


async def settle(tx: Transaction, write_id: int) -> None:
    await tx.execute(writes.update().where(writes.c.id == write_id).values(is_settled=True))


async def unsettled(reader: Reader, ticket_id: int, service: str, action: str) -> list[int]:
    same = writes.c.ticket_id == ticket_id, writes.c.service == service, writes.c.action == action
    return await reader.values(sa.select(writes.c.id).where(*same, ~writes.c.is_settled).order_by(writes.c.id))


async def latest(reader: Reader, ticket_id: int, limit: int) -> list[str]:
    query = sa.select(writes.c.action + " to " + writes.c.service).where(writes.c.ticket_id == ticket_id)
    return (await reader.values(query.order_by(writes.c.id.desc()).limit(limit)))[::-1]
