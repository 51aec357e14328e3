"""Debts: each request, until its closing message is delivered."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from engine.domain.agents import router_of
from engine.domain.audience import Audience
from engine.domain.source import Mark
from engine.domain.work import StoredTrigger
from engine.store import tables, triggers
from engine.store.database import Reader, Transaction
from engine.store.tables import debts, inbox, threads

_OF_TRIGGER = sa.select(debts).where(debts.c.trigger_id == sa.bindparam("id"))
# Spelled as the partial index is, or SQLite would not use it.
_IS_OPEN = sa.text("NOT closing")
_OPEN = sa.select(debts.c.trigger_id).select_from(debts.join(tables.triggers)).where(_IS_OPEN)
_QUESTIONED = _OPEN.join(threads).where(
    debts.c.question.is_not(None),
    (threads.c.key == sa.bindparam("key", type_=sa.Text)) | (threads.c.mirror == sa.bindparam("key", type_=sa.Text)),
    tables.triggers.c.sender_id == sa.bindparam("person"),
)
_OWED = (
    _OPEN.add_columns(debts.c.ticket_id, debts.c.question)
    .where(
        tables.triggers.c.audience == sa.bindparam("audience"),
        debts.c.trigger_id.not_in(
            sa.select(inbox.c.trigger_id).where(
                inbox.c.agent == sa.bindparam("router"), inbox.c.trigger_id.is_not(None)
            )
        ),
    )
    .order_by(debts.c.trigger_id)
)


@dataclass(frozen=True, slots=True)
class Debt:
    ticket_id: int | None
    closing: bool
    paid_at: float | None
    mark: Mark
    """The reaction that it shows."""


@dataclass(frozen=True, slots=True)
class Owed:
    trigger_id: int
    ticket_id: int | None
    question: str | None


async def add(tx: Transaction, trigger_id: int, mark: Mark) -> None:
    await tx.insert(debts, trigger_id=trigger_id, mark=mark)


async def get(reader: Reader, trigger_id: int) -> Debt | None:
    return await reader.record(Debt, _OF_TRIGGER, id=trigger_id)


async def update(tx: Transaction, trigger_ids: Collection[int], **values: Any) -> None:
    if trigger_ids:
        await tx.execute(debts.update().where(debts.c.trigger_id.in_(trigger_ids)).values(**values))


async def forgive(tx: Transaction, trigger_ids: Collection[int]) -> None:
    """Nothing more is owed, though no message says so."""
    await update(tx, trigger_ids, closing=True, paid_at=time.time(), question=None)


async def open_for(reader: Reader, ticket_id: int, only_unpaid: bool = False) -> list[int]:
    """Those still owed a result. The unpaid among them have not had so much as a question."""
    query = sa.select(debts.c.trigger_id).where(debts.c.ticket_id == ticket_id, ~debts.c.closing)
    query = query.where(debts.c.paid_at.is_(None)) if only_unpaid else query
    return await reader.values(query.order_by(debts.c.trigger_id))


async def owed_in(reader: Reader, audience: Audience) -> list[Owed]:
    """Those that are not with its Router just now."""
    return await reader.records(Owed, _OWED, audience=audience, router=router_of(audience))


async def questioned(reader: Reader, thread_key: str, person: str) -> list[int]:
    return list(await reader.connection.scalars(_QUESTIONED, {"key": thread_key, "person": person}))


async def questioned_before(reader: Reader, moment: float) -> list[int]:
    return await reader.values(_OPEN.where(debts.c.question.is_not(None), debts.c.paid_at < moment))


async def count_unpaid(reader: Reader) -> int:
    return int(await reader.value(sa.select(sa.func.count()).where(debts.c.paid_at.is_(None))))


async def requests_of(reader: Reader, ticket_id: int) -> list[StoredTrigger]:
    return list((await triggers.by_ids(reader, await open_for(reader, ticket_id))).values())
