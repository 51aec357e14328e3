"""The entries of Transcripts, and what each of them shows.

A window is what a model is sent: the entries from one compaction to the next.
"""

import time
from collections.abc import Collection
from dataclasses import asdict

import sqlalchemy as sa
from pydantic import TypeAdapter

from engine.domain.model import Message
from engine.store.database import Reader, Transaction
from engine.store.tables import entries, erasures, outputs, sightings

MADE = "made "
"""Before an output's id, it marks the entry that the output was cut from."""

_MESSAGE = TypeAdapter(Message)
_OF_AGENT = entries.c.agent == sa.bindparam("key")
_BEGINNINGS = sa.select(entries.c.id).where(_OF_AGENT, entries.c.begins).correlate(None)
_IN_WINDOW = entries.c.id >= sa.func.coalesce(_BEGINNINGS.order_by(entries.c.id.desc()).limit(1).scalar_subquery(), 0)
_WINDOW = sa.select(entries.c.message).where(_OF_AGENT, _IN_WINDOW).order_by(entries.c.id)
_ERASED_SINCE = sa.select(erasures.c.id, erasures.c.subject).where(erasures.c.id > sa.bindparam("after"))
_LAST_ERASURE = sa.select(sa.func.coalesce(sa.func.max(erasures.c.id), 0))
_ADD_SIGHTING = sightings.insert()


async def window(reader: Reader, key: str) -> list[Message]:
    return [_MESSAGE.validate_python(stored) for stored in await reader.connection.scalars(_WINDOW, {"key": key})]


async def append(
    tx: Transaction, key: str, message: Message, shows: Collection[str] = (), begins: bool = False
) -> None:
    entry_id = await tx.insert(entries, agent=key, message=asdict(message), begins=begins, created_at=time.time())
    if shows:
        await tx.connection.execute(_ADD_SIGHTING, [{"entry_id": entry_id, "subject": subject} for subject in shows])


async def shown_in_window(reader: Reader, key: str) -> set[str]:
    query = sa.select(sightings.c.subject).join(entries).where(_OF_AGENT, _IN_WINDOW)
    return set(await reader.connection.scalars(query, {"key": key}))


async def newest(reader: Reader, key: str, limit: int, skip: int) -> dict[int, Message]:
    """The oldest of them first."""
    query = sa.select(entries.c.id, entries.c.message).where(_OF_AGENT).order_by(entries.c.id.desc())
    rows = (await reader.connection.execute(query.limit(limit).offset(skip), {"key": key})).all()
    return {row.id: _MESSAGE.validate_python(row.message) for row in reversed(rows)}


async def get(reader: Reader, entry_id: int) -> tuple[str, Message] | None:
    row = (await reader.connection.execute(sa.select(entries).where(entries.c.id == entry_id))).first()
    return (row.agent, _MESSAGE.validate_python(row.message)) if row else None


async def note_erased(tx: Transaction, subjects: Collection[str]) -> None:
    await tx.connection.execute(erasures.insert(), [{"subject": name, "created_at": time.time()} for name in subjects])


async def last_erasure(reader: Reader) -> int:
    return int(await reader.value(_LAST_ERASURE))


async def erased_since(reader: Reader, after: int) -> dict[int, str]:
    return {row.id: row.subject for row in await reader.connection.execute(_ERASED_SINCE, {"after": after})}


async def first_showing(reader: Reader, subjects: Collection[str]) -> tuple[str, int] | None:
    """An agent, and its entry."""
    query = sa.select(entries.c.agent, entries.c.id).join(sightings).where(sightings.c.subject.in_(subjects))
    row = (await reader.connection.execute(query.order_by(entries.c.id).limit(1))).first()
    return (row.agent, row.id) if row else None


async def next_beginning(reader: Reader, key: str, after: int = 0, since: float = 0) -> int | None:
    query = _BEGINNINGS.where(entries.c.id > after, entries.c.created_at >= since).order_by(entries.c.id).limit(1)
    found: int | None = await reader.value(query, key=key)
    return found


async def delete(tx: Transaction, key: str, first: int = 0, before: int | None = None) -> set[str]:
    """Their long outputs go with them. Returns the ids of those."""
    these = [entries.c.agent == key, entries.c.id >= first, *([entries.c.id < before] if before else [])]
    spilled = sa.select(sightings.c.subject).join(entries).where(*these, sightings.c.subject.startswith(MADE))
    if names := {subject.removeprefix(MADE) for subject in await tx.values(spilled)}:
        await tx.execute(outputs.delete().where(outputs.c.id.in_([int(name[1:]) for name in names])))
    await tx.execute(entries.delete().where(*these))
    return names
