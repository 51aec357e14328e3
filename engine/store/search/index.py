"""Keeps the index in step with the store, in transactions of its own, so that intake does not pay for it."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import compress
from typing import TypeVar
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from engine.domain import terms
from engine.domain.audience import Audience
from engine.domain.search import Kind
from engine.store.database import Database, Transaction
from engine.store.search import counts, fulltext, sources, tokens
from engine.store.search.fulltext import Document
from engine.store.search.sources import BACKLOGS, Backlog, Source
from engine.store.search.tables import documents

Item = TypeVar("Item")

_TURN_SECONDS = 0.002
_LONG_TEXT = 4_000

_WAITING = sa.select(*(backlog.is_waiting for backlog in BACKLOGS))
# Only to spare a second caller the same work: the check inside the transaction is what keeps it right.
_turns: WeakKeyDictionary[Database, asyncio.Lock] = WeakKeyDictionary()


async def catch_up(database: Database) -> None:
    """Indexes whatever is not yet."""
    while True:
        async with _turns.setdefault(database, asyncio.Lock()):
            async with database.read() as reader:
                waiting = (await reader.connection.execute(_WAITING)).one()
            if not any(waiting):
                return
            await _index_batches(database, list(compress(BACKLOGS, waiting)))


async def refresh(tx: Transaction, trigger_ids: Collection[int]) -> None:
    """Call it after editing or blanking Triggers."""
    if changed := await sources.indexed_messages(tx, list(trigger_ids)):
        await _replace(tx, await _prepared(changed))


async def remove(
    tx: Transaction, trigger_ids: Iterable[int] = (), memory_ids: Iterable[int] = (), ticket_ids: Iterable[int] = ()
) -> None:
    """Call it before deleting rows. A Ticket that stays is indexed again once its `is_indexed` is false."""
    rows = {Kind.THREAD: trigger_ids, Kind.MEMORY: memory_ids, Kind.TICKET: ticket_ids}
    await _remove(tx, [tokens.document_id(kind, row_id) for kind, ids in rows.items() for row_id in ids])


async def _index_batches(database: Database, backlogs: Sequence[Backlog]) -> None:
    async with database.read() as reader:
        seen = [source for backlog in backlogs for source in await backlog.next_batch(reader)]
    ready = dict(zip(seen, await _prepared(seen), strict=True))
    async with database.write() as tx:
        current: list[Source] = []
        for backlog in backlogs:
            # Read again: something may have been edited or erased meanwhile.
            if batch := await backlog.next_batch(tx):
                await backlog.mark_done(tx, [tokens.row_of(source.id)[1] for source in batch])
                current += batch
        changed = [source for source in current if source not in ready]
        ready.update(zip(changed, await _prepared(changed), strict=True))
        await _replace(tx, [ready[source] for source in current])


async def _prepared(batch: Sequence[Source]) -> list[Document]:
    return await _in_turns(_from_source, batch, size=lambda source: sum(map(len, source.fields)))


def _from_source(source: Source) -> Document:
    lines = "\n".join(map(terms.terms_of, source.fields)).rstrip("\n")
    return _document(source.id, source.thread_id, source.at, source.audience, lines)


def _document(document_id: int, thread_id: int, at: float, audience: Audience, lines: str) -> Document:
    own = terms.indexed(lines)
    found = tokens.periods_of(at) if own else []
    for shelf in tokens.shelves_of(tokens.row_of(document_id)[0], audience):
        found += tokens.tokens(shelf, own)
    return Document(document_id, thread_id, at, len(lines), str(audience), lines, " ".join(found))


async def _in_turns(
    make: Callable[[Item], Document], items: Sequence[Item], size: Callable[[Item], int]
) -> list[Document]:
    """Short texts stay on the loop: a busy thread would make it wait longer for the interpreter than a turn does."""
    made, began = [], time.monotonic()
    for item in items:
        made.append(make(item) if size(item) < _LONG_TEXT else await asyncio.to_thread(make, item))
        if time.monotonic() - began > _TURN_SECONDS:
            await asyncio.sleep(0)
            began = time.monotonic()
    return made


async def _replace(tx: Transaction, batch: Sequence[Document]) -> None:
    await _remove(tx, [document.id for document in batch])
    if new := [document for document in batch if document.tokens]:
        await fulltext.of(tx).add(tx, new)
        await _count(tx, new, +1)


async def _remove(tx: Transaction, ids: Sequence[int]) -> None:
    query = sa.select(documents).where(documents.c.id.in_(ids)).order_by(documents.c.id)
    if ids and (rows := (await tx.connection.execute(query)).all()):
        old = await _in_turns(
            lambda row: _document(row.id, row.thread_id, row.at, Audience.parse(row.audience), row.terms),
            rows,
            size=lambda row: int(row.size),
        )
        await fulltext.of(tx).remove(tx, old)
        await _count(tx, old, -1)


async def _count(tx: Transaction, batch: Sequence[Document], change: int) -> None:
    found: Counter[str] = Counter()
    for document in batch:
        if counts.is_sampled(document.id):
            found.update(set(document.tokens.split()).difference(tokens.periods_of(document.at)))
            for shelf in tokens.shelves_of(tokens.row_of(document.id)[0], Audience.parse(document.audience)):
                found.update(tokens.tokens(shelf, [tokens.EVERY_DOCUMENT]))
    if found:
        await counts.change(tx, {token: number * change for token, number in found.items()})
