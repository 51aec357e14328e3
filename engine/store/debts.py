"""Debts: each request, until its closing message is delivered."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from engine.domain.source import Mark
from engine.domain.work import StoredTrigger
from engine.store import triggers
from engine.store.database import Reader, Transaction
from engine.store.tables import debts

_OF_TRIGGER = sa.select(debts).where(debts.c.trigger_id == sa.bindparam("id"))


@dataclass(frozen=True, slots=True)
class Debt:
    ticket_id: int | None
    closing: bool
    paid_at: float | None
    mark: Mark
    """The reaction that it shows."""


async def add(tx: Transaction, trigger_id: int, mark: Mark) -> None:
    await tx.insert(debts, trigger_id=trigger_id, mark=mark)


async def get(reader: Reader, trigger_id: int) -> Debt | None:
    return await reader.record(Debt, _OF_TRIGGER, id=trigger_id)


async def update(tx: Transaction, trigger_ids: Collection[int], **values: Any) -> None:
    if trigger_ids:
        await tx.execute(debts.update().where(debts.c.trigger_id.in_(trigger_ids)).values(**values))


async def forgive(tx: Transaction, trigger_ids: Collection[int]) -> None:
    """Nothing more is owed, though no message says so."""
    await update(tx, trigger_ids, closing=True, paid_at=time.time())


async def open_for(reader: Reader, ticket_id: int, only_unpaid: bool = False) -> list[int]:
    """Those still owed a result. The unpaid among them have not had so much as a question."""
    query = sa.select(debts.c.trigger_id).where(debts.c.ticket_id == ticket_id, ~debts.c.closing)
    query = query.where(debts.c.paid_at.is_(None)) if only_unpaid else query
    return await reader.values(query.order_by(debts.c.trigger_id))


async def count_unpaid(reader: Reader) -> int:
    return int(await reader.value(sa.select(sa.func.count()).where(debts.c.paid_at.is_(None))))


async def requests_of(reader: Reader, ticket_id: int) -> list[StoredTrigger]:
    return list((await triggers.by_ids(reader, await open_for(reader, ticket_id))).values())
