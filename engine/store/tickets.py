"""Tickets, with their Mandates and Subscriptions."""

import time
from typing import Any

import sqlalchemy as sa

from engine.domain.audience import Audience
from engine.domain.policy import Strength
from engine.domain.work import ENDED, Mandate, Stage, Ticket
from engine.store.audiences import readable_by
from engine.store.database import Reader, Transaction
from engine.store.tables import mandates, subscriptions, threads, tickets

_NEWEST_FIRST = sa.select(tickets).order_by(tickets.c.updated_at.desc())


async def add(tx: Transaction, title: str, audience: Audience, repo: str) -> Ticket:
    now = time.time()
    ticket_id = await tx.insert(
        tickets, title=title, audience=audience, repo=repo, stage=Stage.QUEUED, created_at=now, updated_at=now
    )
    return await get(tx, ticket_id)


async def get(reader: Reader, ticket_id: int) -> Ticket:
    """For code that holds an id from the store itself. An id from a model goes through `visible`."""
    (ticket,) = await reader.records(Ticket, sa.select(tickets).where(tickets.c.id == ticket_id))
    return ticket


async def update(tx: Transaction, ticket_id: int, **values: Any) -> None:
    await tx.execute(tickets.update().where(tickets.c.id == ticket_id).values(updated_at=time.time(), **values))


async def visible(reader: Reader, viewer: Audience, ticket_id: int) -> Ticket | None:
    query = sa.select(tickets).where(tickets.c.id == ticket_id, readable_by(viewer, tickets.c.audience))
    return await reader.record(Ticket, query)


async def board(reader: Reader, viewer: Audience, live: int, ended: int) -> list[Ticket]:
    readable = _NEWEST_FIRST.where(readable_by(viewer, tickets.c.audience))
    has_ended = tickets.c.stage.in_(ENDED)
    recent = tickets.c.updated_at > time.time() - 7 * 86400
    found = await reader.records(Ticket, readable.where(~has_ended).limit(live))
    found += await reader.records(Ticket, readable.where(has_ended, recent).limit(ended))
    return sorted(found, key=lambda ticket: ticket.id)


async def newest(reader: Reader, limit: int) -> list[Ticket]:
    return await reader.records(Ticket, _NEWEST_FIRST.limit(limit))


async def pull_urls(reader: Reader, viewer: Audience, among: set[str]) -> set[str]:
    found = tickets.c.pull_url.in_(among), readable_by(viewer, tickets.c.audience)
    return set(await reader.values(sa.select(tickets.c.pull_url).where(*found)))


async def workspaces_in_use(reader: Reader) -> set[str]:
    return set(await reader.values(sa.select(tickets.c.workspace).where(tickets.c.workspace.is_not(None))))


async def count_environment_failures(reader: Reader, repo: str, since: float) -> int:
    failed = tickets.c.repo == repo, tickets.c.environment_failed, tickets.c.updated_at > since
    return int(await reader.value(sa.select(sa.func.count()).where(*failed)))


async def silent_in_review(reader: Reader, repo: str) -> list[Ticket]:
    asked_for = sa.exists().where(mandates.c.ticket_id == tickets.c.id, mandates.c.strength == Strength.EXPLICIT)
    query = sa.select(tickets).where(tickets.c.repo == repo, tickets.c.stage == Stage.NEEDS_REVIEW, ~asked_for)
    return await reader.records(Ticket, query)


async def add_mandate(tx: Transaction, **values: Any) -> None:
    await tx.insert(mandates, created_at=time.time(), **values)


async def mandate(reader: Reader, ticket_id: int) -> Mandate:
    """The newest, which governs."""
    query = sa.select(mandates).where(mandates.c.ticket_id == ticket_id).order_by(mandates.c.id.desc()).limit(1)
    (found,) = await reader.records(Mandate, query)
    return found


async def subscribe(tx: Transaction, ticket_id: int, thread_id: int) -> None:
    row = tx.upsert(subscriptions).values(ticket_id=ticket_id, thread_id=thread_id, owning=True)
    await tx.execute(row.on_conflict_do_nothing())


async def subscribers(reader: Reader, thread_key: str) -> list[Ticket]:
    query = sa.select(tickets).select_from(tickets.join(subscriptions).join(threads)).where(threads.c.key == thread_key)
    return await reader.records(Ticket, query)


async def owned_threads(reader: Reader, ticket_id: int) -> list[str]:
    query = (
        sa.select(threads.c.key)
        .join(subscriptions)
        .where(subscriptions.c.ticket_id == ticket_id, subscriptions.c.owning)
        .order_by(threads.c.id)
    )
    return await reader.values(query)
