"""What is not yet indexed, a batch at a time, and the record that it has been."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import sqlalchemy as sa

from engine.domain.audience import Audience
from engine.domain.search import Kind
from engine.store import bookmarks
from engine.store.database import Reader, Transaction
from engine.store.search.tokens import document_id
from engine.store.tables import bookmarks as bookmark_rows
from engine.store.tables import mandates, memories, saves, submissions, tickets, triggers
from engine.store.triggers import ERASED

_BATCH_ROWS = 400
_BATCH_CHARACTERS = 100_000
_BATCH_TICKETS = 25
_MAX_DIFF = 1_000_000
_MAX_PATHS = 200
_PATH = re.compile(r'\ndiff --git "?a/(.+?)"? "?b/')

_TRIGGERS_MARK, _MEMORIES_MARK = "indexed triggers", "indexed memories"


class Source(NamedTuple):
    id: int
    """Of its document."""
    thread_id: int
    at: float
    audience: Audience
    fields: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Backlog:
    is_waiting: sa.ColumnElement[bool]
    next_batch: Callable[[Reader], Awaitable[list[Source]]]
    mark_done: Callable[[Transaction, Sequence[int]], Awaitable[None]]
    """Takes the ids of the rows, in order."""


def _mark(name: str) -> sa.ColumnElement[int]:
    """Write transactions are serial, so no row can appear below an id that has been seen."""
    value = sa.select(sa.cast(bookmark_rows.c.value, sa.Integer)).where(bookmark_rows.c.name == name)
    return sa.func.coalesce(value.scalar_subquery(), 0)


def _is_beyond(table: sa.Table, mark: str) -> sa.ColumnElement[bool]:
    return sa.select(sa.func.max(table.c.id)).scalar_subquery() > _mark(mark)


def _moving(mark: str) -> Callable[[Transaction, Sequence[int]], Awaitable[None]]:
    return lambda tx, ids: bookmarks.put(tx, mark, str(ids[-1]))


async def _messages(reader: Reader, *conditions: sa.ColumnElement[bool]) -> list[Source]:
    query = sa.select(*triggers.c["id", "thread_id", "sent_at", "audience", "text", "evidence"]).where(*conditions)
    return [
        Source(trigger_id, thread_id, at, audience, ("" if text == ERASED else text, evidence))
        for trigger_id, thread_id, at, audience, text, evidence in await reader.connection.execute(
            query.order_by(triggers.c.id)
        )
    ]


async def indexed_messages(reader: Reader, trigger_ids: Sequence[int]) -> list[Source]:
    """As they are now. The backlog will come to the others."""
    return await _messages(reader, triggers.c.id.in_(trigger_ids), triggers.c.id <= _mark(_TRIGGERS_MARK))


_NEXT_SIZES = (
    sa.select(triggers.c.id, sa.func.length(triggers.c.text) + sa.func.length(triggers.c.evidence))
    .where(triggers.c.id > _mark(_TRIGGERS_MARK))
    .order_by(triggers.c.id)
    .limit(_BATCH_ROWS)
)


async def _next_messages(reader: Reader) -> list[Source]:
    if not (rows := (await reader.connection.execute(_NEXT_SIZES)).all()):
        return []
    fitting = sum(total <= _BATCH_CHARACTERS for total in accumulate(size for _, size in rows))
    return await _messages(reader, triggers.c.id.between(rows[0][0], rows[max(fitting - 1, 0)][0]))


async def _next_memories(reader: Reader) -> list[Source]:
    query = sa.select(memories).where(memories.c.id > _mark(_MEMORIES_MARK)).order_by(memories.c.id).limit(_BATCH_ROWS)
    return [
        Source(document_id(Kind.MEMORY, row.id), 0, row.created_at, row.audience, (row.text, row.about, row.repo or ""))
        for row in await reader.connection.execute(query)
    ]


# As the partial index has it, or SQLite would not use that.
_IS_UNINDEXED = sa.text("NOT is_indexed")


async def _next_tickets(reader: Reader) -> list[Source]:
    execute = reader.connection.execute
    query = sa.select(tickets).where(_IS_UNINDEXED).order_by(tickets.c.id).limit(_BATCH_TICKETS)
    found = {ticket.id: ticket for ticket in await execute(query)}
    texts: dict[int, list[str]] = defaultdict(list)

    asked = sa.select(mandates.c.ticket_id, mandates.c.words, triggers.c.audience).join(triggers)
    for ticket_id, words, audience in await execute(
        asked.where(mandates.c.ticket_id.in_(found)).order_by(mandates.c.id)
    ):
        if words != ERASED and found[ticket_id].audience.reads(audience):
            texts[ticket_id].append(words)

    # What has been on a person's computer may hold what they have not approved.
    shared = [ticket.id for ticket in found.values() if not ticket.owner]
    newest = sa.select(sa.func.max(saves.c.id)).where(saves.c.ticket_id.in_(shared)).group_by(saves.c.ticket_id)
    diffs = sa.select(saves.c.ticket_id, sa.func.substr(saves.c.diff, 1, _MAX_DIFF)).where(saves.c.id.in_(newest))
    for ticket_id, diff in await execute(diffs):
        texts[ticket_id].append(" ".join(_PATH.findall(f"\n{diff}")[:_MAX_PATHS]))

    submitted = sa.select(*submissions.c["ticket_id", "title", "summary", "body"]).order_by(submissions.c.id)
    for ticket_id, *written in await execute(submitted.where(submissions.c.ticket_id.in_(shared))):
        texts[ticket_id] += written
    return [_of_ticket(ticket, texts[ticket.id]) for ticket in found.values()]


def _of_ticket(ticket: sa.Row[Any], texts: list[str]) -> Source:
    place = ticket.repo if ticket.pull_number is None else f"{ticket.repo}#{ticket.pull_number} {ticket.pull_url or ''}"
    fields = (
        "" if ticket.title == ERASED else ticket.title,
        f"{ticket.status}\n{place}",
        "\n".join(dict.fromkeys(texts)),
    )
    return Source(document_id(Kind.TICKET, ticket.id), 0, ticket.updated_at, ticket.audience, fields)


async def _mark_tickets(tx: Transaction, ids: Sequence[int]) -> None:
    await tx.execute(tickets.update().where(tickets.c.id.in_(ids)).values(is_indexed=True))


BACKLOGS = (
    Backlog(sa.select(tickets.c.id).where(_IS_UNINDEXED).exists(), _next_tickets, _mark_tickets),
    Backlog(_is_beyond(memories, _MEMORIES_MARK), _next_memories, _moving(_MEMORIES_MARK)),
    Backlog(_is_beyond(triggers, _TRIGGERS_MARK), _next_messages, _moving(_TRIGGERS_MARK)),
)
