"""Memories. A row never changes: a correction is a new one."""

import time
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from engine.domain.audience import Audience
from engine.domain.work import Memory
from engine.store.audiences import readable_by
from engine.store.database import Reader, Transaction
from engine.store.search import index
from engine.store.tables import memories, triggers

_NEWEST_FIRST = (
    sa.select(memories, triggers.c.sender_name.label("author")).join(triggers).order_by(memories.c.id.desc())
)


async def add(tx: Transaction, **values: Any) -> Memory:
    memory_id = await tx.insert(memories, created_at=time.time(), **values)
    (added,) = await tx.records(Memory, _NEWEST_FIRST.where(memories.c.id == memory_id))
    return added


async def delete(tx: Transaction, gone: Collection[Memory]) -> None:
    if ids := [memory.id for memory in gone]:
        await index.remove(tx, memory_ids=ids)
        await tx.execute(memories.delete().where(memories.c.id.in_(ids)))


def _visible(viewer: Audience) -> sa.Select[Any]:
    return _NEWEST_FIRST.where(readable_by(viewer, memories.c.audience))


async def visible(reader: Reader, viewer: Audience, memory_id: int) -> Memory | None:
    return await reader.record(Memory, _visible(viewer).where(memories.c.id == memory_id))


async def newest(reader: Reader, viewer: Audience, limit: int, skip: int = 0) -> list[Memory]:
    return await reader.records(Memory, _visible(viewer).limit(limit).offset(skip))


async def about(reader: Reader, viewer: Audience, repo: str | None, limit: int) -> list[Memory]:
    """The newest about a repository, or with None about the team."""
    return await reader.records(Memory, _visible(viewer).where(memories.c.repo == repo).limit(limit))


async def same(reader: Reader, audience: Audience, repo: str | None, text: str) -> Memory | None:
    alike = memories.c.audience == audience, memories.c.repo == repo, memories.c.text == text
    return await reader.record(Memory, _NEWEST_FIRST.where(*alike))


async def said_in(reader: Reader, trigger_ids: Collection[int]) -> list[Memory]:
    return await reader.records(Memory, _NEWEST_FIRST.where(memories.c.trigger_id.in_(trigger_ids)))


async def of_closing(reader: Reader, ticket_id: int) -> list[Memory]:
    return await reader.records(Memory, _NEWEST_FIRST.where(memories.c.ticket_id == ticket_id))
