"""Tickets, with their Mandates."""

import time
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from engine.domain.agents import WORKER
from engine.domain.audience import PUBLIC, Audience
from engine.domain.policy import Strength
from engine.domain.source import Event
from engine.domain.work import ENDED, PULL_ENDED, Mandate, Stage, Ticket
from engine.store.audiences import readable_by
from engine.store.database import Reader, Transaction
from engine.store.tables import agents, decisions, mandates, repairs, tickets, triggers

_NEWEST_FIRST = sa.select(tickets).order_by(tickets.c.updated_at.desc())
_BY_ID = sa.select(tickets).where(tickets.c.id == sa.bindparam("id"))
_MANDATES = sa.select(mandates).where(mandates.c.ticket_id == sa.bindparam("id")).order_by(mandates.c.id.desc())
_NEWEST_MANDATE = _MANDATES.limit(1)
_WORKING = sa.select(sa.func.count()).where(tickets.c.stage == Stage.WORKING)
_IS_RESTING = sa.exists().where(
    agents.c.key == f"{WORKER}:" + sa.cast(tickets.c.id, sa.Text), agents.c.not_before > sa.bindparam("now")
)
_QUEUE = (
    sa.select(tickets)
    .where(tickets.c.stage == Stage.QUEUED, tickets.c.updated_at > sa.bindparam("since"), ~_IS_RESTING)
    .order_by(tickets.c.priority, tickets.c.updated_at)
    .limit(sa.bindparam("limit"))
)


async def add(tx: Transaction, title: str, audience: Audience, repo: str, **values: Any) -> Ticket:
    now = time.time()
    values |= {"stage": Stage.QUEUED, "closed_reads": int(audience != PUBLIC), "created_at": now, "updated_at": now}
    return await get(tx, await tx.insert(tickets, title=title, audience=audience, repo=repo, **values))


async def get(reader: Reader, ticket_id: int) -> Ticket:
    """For code that holds an id from the store itself. An id from a model goes through `visible`."""
    (ticket,) = await reader.records(Ticket, _BY_ID, id=ticket_id)
    return ticket


async def update(tx: Transaction, ticket_id: int, **values: Any) -> None:
    values = {"updated_at": time.time(), "is_indexed": False} | values
    await tx.execute(tickets.update().where(tickets.c.id == ticket_id).values(values))


async def visible(reader: Reader, viewer: Audience, ticket_id: int) -> Ticket | None:
    query = sa.select(tickets).where(tickets.c.id == ticket_id, readable_by(viewer, tickets.c.audience))
    return await reader.record(Ticket, query)


async def board(reader: Reader, viewer: Audience, live: int, ended: int) -> list[Ticket]:
    readable = _NEWEST_FIRST.where(readable_by(viewer, tickets.c.audience))
    has_ended = tickets.c.stage.in_(ENDED)
    recent = tickets.c.updated_at > time.time() - 7 * 86400
    found = await reader.records(Ticket, readable.where(tickets.c.stage.in_(set(Stage) - ENDED)).limit(live))
    found += await reader.records(Ticket, readable.where(has_ended, recent).limit(ended))
    return sorted(found, key=lambda ticket: ticket.id)


async def among(reader: Reader, viewer: Audience, ids: Collection[int]) -> list[Ticket]:
    query = sa.select(tickets).where(tickets.c.id.in_(ids), readable_by(viewer, tickets.c.audience))
    return await reader.records(Ticket, query) if ids else []


async def listing(reader: Reader, viewer: Audience, limit: int, skip: int) -> list[Ticket]:
    query = _NEWEST_FIRST.where(readable_by(viewer, tickets.c.audience))
    return await reader.records(Ticket, query.limit(limit).offset(skip))


async def asking(reader: Reader, audience: Audience) -> list[Ticket]:
    """Those with an open question or plan."""
    is_asking = tickets.c.stage.in_(set(Stage) - ENDED), tickets.c.has_asked, tickets.c.audience == audience
    return await reader.records(Ticket, sa.select(tickets).where(*is_asking).order_by(tickets.c.id))


async def granted_by(reader: Reader, trigger_id: int) -> list[Ticket]:
    granted = sa.select(mandates.c.ticket_id).where(mandates.c.trigger_id == trigger_id)
    return await reader.records(Ticket, sa.select(tickets).where(tickets.c.id.in_(granted)))


async def in_stages(reader: Reader, viewer: Audience, stages: Collection[Stage]) -> list[Ticket]:
    query = sa.select(tickets).where(tickets.c.stage.in_(stages), readable_by(viewer, tickets.c.audience))
    return await reader.records(Ticket, query.order_by(tickets.c.id))


async def ids_in(reader: Reader, stages: Collection[Stage]) -> list[int]:
    return await reader.values(sa.select(tickets.c.id).where(tickets.c.stage.in_(stages)))


async def count_working(reader: Reader) -> int:
    return int(await reader.value(_WORKING))


async def queue(reader: Reader, since: float, limit: int) -> list[Ticket]:
    """Those that could start now, in the order in which they should."""
    return await reader.records(Ticket, _QUEUE, now=time.time(), since=since, limit=limit)


async def idle(reader: Reader, since: float) -> list[Ticket]:
    query = sa.select(tickets).where(tickets.c.stage.not_in(ENDED), tickets.c.updated_at <= since)
    return await reader.records(Ticket, query)


async def open_pulls(reader: Reader, repo: str) -> list[int]:
    is_open = tickets.c.pull_number.is_not(None), tickets.c.stage.not_in(PULL_ENDED)
    return await reader.values(sa.select(tickets.c.pull_number).where(tickets.c.repo == repo, *is_open))


async def pull_numbers(reader: Reader, repo: str, among: Collection[int]) -> set[int]:
    query = sa.select(tickets.c.pull_number).where(tickets.c.repo == repo, tickets.c.pull_number.in_(among))
    return set(await reader.values(query))


async def count_closed_read(tx: Transaction, ticket_id: int) -> None:
    await update(tx, ticket_id, closed_reads=tickets.c.closed_reads + 1)


async def repaired_heads(reader: Reader, ticket_id: int, event: Event) -> list[str]:
    return await reader.values(
        sa.select(repairs.c.head).where(repairs.c.ticket_id == ticket_id, repairs.c.event == event)
    )


async def add_repair(tx: Transaction, ticket_id: int, event: Event, head: str) -> None:
    await tx.insert(repairs, ticket_id=ticket_id, event=event, head=head)


async def taken_up(reader: Reader, ticket_id: int, thread_id: int) -> int | None:
    """The newest Trigger of a Thread that went to the Ticket."""
    query = sa.select(sa.func.max(triggers.c.id)).join(decisions)
    found: int | None = await reader.value(
        query.where(triggers.c.thread_id == thread_id, decisions.c.ticket_id == ticket_id)
    )
    return found


async def newest(reader: Reader, limit: int) -> list[Ticket]:
    return await reader.records(Ticket, _NEWEST_FIRST.limit(limit))


async def pull_urls(reader: Reader, viewer: Audience, among: set[str]) -> set[str]:
    found = tickets.c.pull_url.in_(among), readable_by(viewer, tickets.c.audience)
    return set(await reader.values(sa.select(tickets.c.pull_url).where(*found)))


async def with_workspace_on(reader: Reader, machine: str) -> list[Ticket]:
    """The longest idle first."""
    query = sa.select(tickets).where(tickets.c.workspace.is_not(None), tickets.c.machine == machine)
    return await reader.records(Ticket, query.order_by(tickets.c.updated_at))


async def awaiting_machine(reader: Reader) -> list[Ticket]:
    query = sa.select(tickets).where(tickets.c.stage == Stage.WAITING, tickets.c.awaits_machine)
    return await reader.records(Ticket, query.order_by(tickets.c.updated_at))


async def count_environment_failures(reader: Reader, repo: str, since: float) -> int:
    failed = tickets.c.repo == repo, tickets.c.environment_failed, tickets.c.updated_at > since
    return int(await reader.value(sa.select(sa.func.count()).where(*failed)))


async def silent_in_review(reader: Reader, repo: str) -> list[Ticket]:
    asked_for = sa.exists().where(mandates.c.ticket_id == tickets.c.id, mandates.c.strength == Strength.EXPLICIT)
    awaits_ci = (tickets.c.stage == Stage.WAITING) & tickets.c.awaits_ci.is_not(None)
    is_open = (tickets.c.stage == Stage.NEEDS_REVIEW) | awaits_ci
    query = sa.select(tickets).where(tickets.c.repo == repo, is_open, ~asked_for)
    return await reader.records(Ticket, query)


async def add_mandate(tx: Transaction, **values: Any) -> None:
    await tx.insert(mandates, created_at=time.time(), **values)


async def mandate(reader: Reader, ticket_id: int) -> Mandate:
    """The newest, which governs."""
    (found,) = await reader.records(Mandate, _NEWEST_MANDATE, id=ticket_id)
    return found


async def all_mandates(reader: Reader, ticket_id: int) -> list[Mandate]:
    """The newest first."""
    return await reader.records(Mandate, _MANDATES, id=ticket_id)
