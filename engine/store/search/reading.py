"""Reads the most promising candidates with what belongs to them, and says which hit each counts towards."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import sqlalchemy as sa

from engine.domain.audience import Audience
from engine.domain.search import Kind, Query
from engine.domain.source import Event
from engine.store.audiences import readable_by
from engine.store.database import Reader
from engine.store.search import fulltext, tokens
from engine.store.search.fulltext import FullText
from engine.store.search.probing import Candidates
from engine.store.search.tables import documents
from engine.store.tables import decisions, memories, subscriptions, threads, tickets, triggers

_SHORTLIST = {Kind.THREAD: 50, Kind.TICKET: 40, Kind.MEMORY: 30}
"""How many of each kind are read closely. It does not depend on the page, so that pages never overlap."""
_OWNED_THREADS = 20
"""So many more Threads are read if a Ticket owns them, however much chatter looks as good."""
_READ_WHOLE = 12
"""The best so many Threads, and Tickets, are read with all their messages."""
_SHORT_THREAD = 40
_MESSAGES_OF_A_THREAD = 8
_SMALL_DOCUMENT = 4_000
_LARGE_CHARACTERS = 1_000_000

_Row = sa.Row[*tuple[Any, ...]]


@dataclass(slots=True)
class _Thread:
    is_stream: bool = False
    """One long Thread about many matters, such as the top level of a direct message."""
    is_short: bool = False
    owners: dict[int, float] = field(default_factory=dict)
    """The Tickets that the viewer may read, and when they began."""

    def owner_at(self, at: float) -> int | None:
        if self.is_stream or not self.owners:
            return None
        earlier = [ticket_id for ticket_id, began in self.owners.items() if began <= at]
        return max(earlier) if earlier else min(self.owners)


class Reading(NamedTuple):
    """A document that the viewer may read."""

    hit: tuple[Kind, int]
    """What it counts towards."""
    is_in_stream: bool
    document: int
    at: float
    size: int
    lines: str | None
    """Its terms, unless there was no time for them."""


async def read(reader: Reader, viewer: Audience, query: Query, found: Candidates) -> list[Reading]:
    shortlist = await _shortlist(reader, viewer, found, query.kinds)
    places = await _threads(reader, viewer, shortlist)
    rows = await _documents(reader, viewer, query, shortlist, places)
    lines = await _lines(reader, rows, found)
    readings = []
    for row in rows:
        kind, row_id = hit = _hit_of(row, places, query)
        if kind in query.kinds:
            is_in_stream = kind is Kind.THREAD and places[row_id].is_stream
            readings.append(Reading(hit, is_in_stream, row.id, row.at, row.size, lines.get(row.id)))
    return readings


def _hit_of(row: _Row, places: dict[int, _Thread], query: Query) -> tuple[Kind, int]:
    if not row.thread_id:
        return tokens.row_of(row.id)
    owner = Kind.TICKET in query.kinds and (row.ticket_id or places[row.thread_id].owner_at(row.at))
    return (Kind.TICKET, owner) if owner else (Kind.THREAD, row.thread_id)


Shortlist = dict[Kind, dict[int, list[int]]]
"""For each kind, the best first: a row's id, with its most promising documents."""


async def _shortlist(reader: Reader, viewer: Audience, found: Candidates, kinds: Collection[Kind]) -> Shortlist:
    worth = cache(lambda known: math.fsum(map(found.worth.__getitem__, known)))
    # Two stable sorts: by worth, and among equals the newest first.
    ordered = sorted(sorted(found.terms, reverse=True), key=lambda document: -worth(found.terms[document]))
    shortlist: Shortlist = {kind: {} for kind in Kind}
    best: dict[int, float] = {}
    together: dict[int, frozenset[str]] = {}
    for document in ordered:
        known, thread_id = found.terms[document], found.threads[document]
        if not thread_id:
            kind, row_id = tokens.row_of(document)
            if len(shortlist[kind]) < _SHORTLIST[kind]:
                shortlist[kind][row_id] = [document]
        elif thread_id not in best:
            best[thread_id], together[thread_id] = worth(known), known
        elif not known <= together[thread_id]:
            together[thread_id] |= known
    thread_ids = sorted(best, key=lambda thread_id: -best[thread_id] - worth(together[thread_id]))
    chosen, others = thread_ids[: _SHORTLIST[Kind.THREAD]], thread_ids[_SHORTLIST[Kind.THREAD] :]
    if others and Kind.TICKET in kinds:
        owned = {row.thread_id for row in await _rows(reader, _owned_query, viewer, threads=others)}
        chosen += [thread_id for thread_id in others if thread_id in owned][:_OWNED_THREADS]
    messages = shortlist[Kind.THREAD] = {thread_id: [] for thread_id in chosen}
    for document in ordered:
        if found.threads[document] in messages:
            messages[found.threads[document]].append(document)
    return shortlist


def _ids(dialect: FullText, parameter: str) -> sa.Select[Any]:
    return sa.select(sa.cast(sa.column("key"), sa.Integer)).select_from(sa.text(dialect.pairs(parameter)))


async def _rows(
    reader: Reader, query: Callable[..., sa.Executable], viewer: Audience, **ids: Iterable[int]
) -> Sequence[_Row]:
    values = {name: fulltext.as_keys(each) for name, each in ids.items()}
    return (await reader.connection.execute(query(fulltext.of(reader), viewer), values)).all()


@lru_cache(maxsize=256)
def _owned_query(dialect: FullText, viewer: Audience) -> sa.Executable:
    owned = subscriptions.c.owning, subscriptions.c.thread_id.in_(_ids(dialect, "threads"))
    return sa.select(subscriptions.c.thread_id).join(tickets).where(*owned, readable_by(viewer, tickets.c.audience))


def _best(shortlist: Shortlist, kind: Kind) -> list[int]:
    return list(shortlist[kind])[:_READ_WHOLE]


async def _threads(reader: Reader, viewer: Audience, shortlist: Shortlist) -> dict[int, _Thread]:
    """Those on the shortlist, and those that its best Tickets own."""
    rows = await _rows(
        reader, _threads_query, viewer, threads=shortlist[Kind.THREAD], tickets=_best(shortlist, Kind.TICKET)
    )
    places: dict[int, _Thread] = defaultdict(_Thread)
    for thread_id, is_reply, beyond, owner, began in rows:
        place = places.setdefault(thread_id, _Thread(is_stream=is_reply is False, is_short=beyond is None))
        if owner:
            place.owners[owner] = began
    return places


@lru_cache(maxsize=256)
def _threads_query(dialect: FullText, viewer: Audience) -> sa.Executable:
    def message(column: sa.ColumnElement[Any], after: int, *conditions: sa.ColumnElement[bool]) -> sa.ScalarSelect[Any]:
        query = sa.select(column).where(triggers.c.thread_id == threads.c.id, *conditions)
        return query.order_by(triggers.c.sent_at).offset(after).limit(1).scalar_subquery()

    owned = sa.select(subscriptions.c.thread_id).where(
        subscriptions.c.ticket_id.in_(_ids(dialect, "tickets")), subscriptions.c.owning
    )
    chosen = sa.union(_ids(dialect, "threads"), owned.correlate(None))
    second_is_reply = message(triggers.c.is_reply, 1, triggers.c.event != Event.EDIT)
    return (
        sa.select(
            threads.c.id, second_is_reply, message(triggers.c.sent_at, _SHORT_THREAD), *tickets.c["id", "created_at"]
        )
        .outerjoin(subscriptions, (subscriptions.c.thread_id == threads.c.id) & subscriptions.c.owning)
        .outerjoin(tickets, (tickets.c.id == subscriptions.c.ticket_id) & readable_by(viewer, tickets.c.audience))
        .where(threads.c.id.in_(chosen))
    )


async def _documents(
    reader: Reader, viewer: Audience, query: Query, shortlist: Shortlist, places: dict[int, _Thread]
) -> list[_Row]:
    """The shortlist with what belongs to it. The rows themselves, not the index, say who may read each."""
    best_threads, best_tickets = set(_best(shortlist, Kind.THREAD)), set(_best(shortlist, Kind.TICKET))
    whole = [
        thread_id
        for thread_id, place in places.items()
        if place.is_short and (thread_id in best_threads or not best_tickets.isdisjoint(place.owners))
    ]
    ids = [
        document
        for thread_id, group in shortlist[Kind.THREAD].items()
        for document in group[: _SHORT_THREAD if places[thread_id].is_stream else _MESSAGES_OF_A_THREAD]
    ]
    since, until = -math.inf if query.since is None else query.since, math.inf if query.until is None else query.until
    messages = [
        row
        for row in await _rows(reader, _messages_query, viewer, messages=ids, threads=whole, tickets=best_tickets)
        if since <= row.at <= until and row.id not in query.without
    ]
    owners = [_hit_of(row, places, query) for row in messages]
    ticket_ids = {*shortlist[Kind.TICKET], *(row_id for kind, row_id in owners if kind is Kind.TICKET)}
    return [*messages, *await _rows(reader, _others_query, viewer, tickets=ticket_ids, memories=shortlist[Kind.MEMORY])]


_READ = (
    *documents.c["id", "thread_id", "at", "size"],
    sa.case((documents.c.size <= _SMALL_DOCUMENT, documents.c.terms)).label("terms"),
)


@lru_cache(maxsize=256)
def _messages_query(dialect: FullText, viewer: Audience) -> sa.Executable:
    chosen = sa.union(
        _ids(dialect, "messages"),
        sa.select(triggers.c.id).where(triggers.c.thread_id.in_(_ids(dialect, "threads"))).correlate(None),
        sa.select(decisions.c.trigger_id).where(decisions.c.ticket_id.in_(_ids(dialect, "tickets"))).correlate(None),
    )
    return (
        sa.select(*_READ, tickets.c.id.label("ticket_id"))
        .select_from(triggers)
        .join(documents, documents.c.id == triggers.c.id)
        .outerjoin(decisions, decisions.c.trigger_id == triggers.c.id)
        .outerjoin(tickets, (tickets.c.id == decisions.c.ticket_id) & readable_by(viewer, tickets.c.audience))
        .where(triggers.c.id.in_(chosen), readable_by(viewer, triggers.c.audience))
    )


@lru_cache(maxsize=256)
def _others_query(dialect: FullText, viewer: Audience) -> sa.Executable:
    return sa.union_all(
        *(
            sa.select(*_READ)
            .select_from(table)
            .join(documents, documents.c.id == table.c.id + sa.literal(tokens.document_id(kind, 0), sa.BigInteger))
            .where(table.c.id.in_(_ids(dialect, table.name)), readable_by(viewer, table.c.audience))
            .where(documents.c.audience == table.c.audience)
            for kind, table in ((Kind.TICKET, tickets), (Kind.MEMORY, memories))
        )
    )


async def _lines(reader: Reader, rows: Collection[_Row], found: Candidates) -> dict[int, str]:
    """The terms of every small document, and of as many large ones as there is time for."""
    lines = {row.id: row.terms for row in rows if row.terms is not None}
    large = [row for row in rows if row.terms is None]
    large.sort(key=lambda row: (sum(map(found.worth.__getitem__, found.terms.get(row.id, ()))), row.id), reverse=True)
    totals = accumulate(row.size for row in large)
    if ids := [row.id for row, total in zip(large, totals, strict=True) if total <= _LARGE_CHARACTERS]:
        query = sa.select(documents.c.id, documents.c.terms).where(documents.c.id.in_(ids))
        lines.update((await reader.connection.execute(query)).all())
    return lines
