"""The outbox's rows."""

import time
import uuid
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from engine.store.database import Reader, Transaction
from engine.store.tables import effects


@dataclass(frozen=True, slots=True)
class Effect:
    id: int
    lane: str
    kind: str
    payload: dict[str, Any]
    marker: str
    attempts: int
    """Earlier attempts. Any of them may have had its effect."""
    not_before: float
    reference: str | None
    error: str | None
    created_at: float
    ticket_id: int | None


_HEADS = sa.select(effects).where(
    effects.c.id.in_(sa.select(sa.func.min(effects.c.id)).where(effects.c.pending).group_by(effects.c.lane))
)


async def add(
    tx: Transaction,
    lane: str,
    kind: str,
    payload: dict[str, Any],
    once: str | None,
    delay: float,
    ticket_id: int | None = None,
) -> bool:
    if once and await by_once(tx, once):
        return False
    now = time.time()
    await tx.insert(
        effects,
        lane=lane,
        kind=kind,
        payload=payload,
        marker=uuid.uuid4().hex,
        once=once,
        ticket_id=ticket_id,
        not_before=now + delay,
        created_at=now,
    )
    return True


async def by_once(reader: Reader, once: str) -> Effect | None:
    return await reader.record(Effect, sa.select(effects).where(effects.c.once == once))


async def with_once_prefix(reader: Reader, prefix: str) -> list[Effect]:
    return await reader.records(Effect, sa.select(effects).where(effects.c.once.startswith(prefix, autoescape=True)))


async def heads(reader: Reader) -> list[Effect]:
    """The oldest pending effect of each lane."""
    return await reader.records(Effect, _HEADS)


async def update(tx: Transaction, effect_id: int, **values: Any) -> None:
    await tx.execute(effects.update().where(effects.c.id == effect_id).values(**values))


async def begin(tx: Transaction, effect_id: int, attempts: int, not_before: float) -> bool:
    """False if it has been cancelled."""
    statement = effects.update().where(effects.c.id == effect_id, effects.c.pending)
    return bool(await tx.value(statement.values(attempts=attempts, not_before=not_before).returning(effects.c.id)))


async def cancel(tx: Transaction, ticket_id: int) -> list[Effect]:
    statement = effects.update().where(effects.c.ticket_id == ticket_id, effects.c.pending)
    return await tx.records(Effect, statement.values(pending=False, error=None).returning(effects))


async def troubled(reader: Reader, limit: int) -> list[Effect]:
    query = sa.select(effects).where(effects.c.error.is_not(None)).order_by(effects.c.id.desc()).limit(limit)
    return await reader.records(Effect, query)
