"""Answers a query: candidates from the index, the best of them read closely, and those added up to hits."""

import json
import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from engine.domain import terms
from engine.domain.audience import Audience
from engine.domain.search import Hit, Kind, Query
from engine.domain.source import Event
from engine.store.audiences import readable_by
from engine.store.database import Reader
from engine.store.search import fulltext, probing, ranking, tokens
from engine.store.search.probing import Candidates
from engine.store.search.ranking import Match, Scorer
from engine.store.search.tables import documents
from engine.store.tables import decisions, memories, subscriptions, threads, tickets, triggers

_SHORTLIST = {Kind.THREAD: 80, Kind.TICKET: 40, Kind.MEMORY: 30}
"""How many of each kind are read closely. It does not depend on the page, so that pages never overlap."""
_OWNED_THREADS = 30
"""So many more Threads are read if a Ticket owns them, however much chatter looks as good."""
_READ_WHOLE = 20
"""The best so many Threads, and Tickets, are read with all their messages."""
_SHORT_THREAD = 40
_MESSAGES_OF_A_THREAD = 8
_SMALL_DOCUMENT = 4_000
_LARGE_CHARACTERS = 1_000_000

_IDS = sa.bindparam("ids", type_=sa.Integer, expanding=True)
_THREADS = sa.bindparam("threads", type_=sa.Integer, expanding=True)
_TICKETS = sa.bindparam("tickets", type_=sa.Integer, expanding=True)


@dataclass(slots=True)
class _Thread:
    is_stream: bool
    """One long Thread about many matters, such as the top level of a direct message."""
    is_short: bool
    owners: dict[int, float] = field(default_factory=dict)
    """The Tickets that the viewer may read, and when they began."""

    def owner_at(self, at: float) -> int | None:
        if self.is_stream or not self.owners:
            return None
        earlier = [ticket_id for ticket_id, began in self.owners.items() if began <= at]
        return max(earlier) if earlier else min(self.owners)


async def find(reader: Reader, viewer: Audience, query: Query, limit: int, offset: int = 0) -> list[Hit]:
    """The best first. Pages end after about a hundred hits."""
    wanted = terms.wanted(query.words)
    if not wanted.weights or not query.kinds:
        return []
    async with fulltext.of(reader).searching(reader):
        found = await probing.candidates(reader, viewer, query, wanted)
        if not found.terms:
            return []
        shortlist = await _shortlist(reader, found, query.kinds)
        places = await _threads(reader, viewer, shortlist)
        rows = await _documents(reader, viewer, query, shortlist, places)
        lines = await _lines(reader, rows, found)

    scorer = Scorer(wanted, found.worth)
    groups: dict[tuple[Kind, int], list[Match]] = defaultdict(list)
    for row in rows:
        known = found.terms.get(row.id, frozenset())
        if match := scorer.match(row.id, row.at, row.size, lines.get(row.id), known):
            groups[_hit_of(row, places, query)].append(match)
    streams = {(Kind.THREAD, thread_id) for thread_id, place in places.items() if place.is_stream}
    hits = ranking.ranked(scorer, {key: group for key, group in groups.items() if key[0] in query.kinds}, streams)
    return hits[max(offset, 0) :][: max(limit, 0)]


def _hit_of(row: sa.Row[Any], places: dict[int, _Thread], query: Query) -> tuple[Kind, int]:
    if not row.thread_id:
        return tokens.row_of(row.id)
    owner = Kind.TICKET in query.kinds and (row.ticket_id or places[row.thread_id].owner_at(row.at))
    return (Kind.TICKET, owner) if owner else (Kind.THREAD, row.thread_id)


Shortlist = dict[Kind, dict[int, list[int]]]
"""For each kind, the best first: a row's id, with its most promising documents."""


async def _shortlist(reader: Reader, found: Candidates, kinds: Collection[Kind]) -> Shortlist:
    worth = cache(lambda known: math.fsum(map(found.worth.__getitem__, known)))
    groups: dict[Kind, dict[int, list[int]]] = {kind: defaultdict(list) for kind in Kind}
    for document in found.terms:
        thread_id = found.threads[document]
        kind, row_id = (Kind.THREAD, thread_id) if thread_id else tokens.row_of(document)
        groups[kind][row_id].append(document)

    def promise(group: list[int]) -> tuple[float, int]:
        if len(group) == 1:
            return worth(found.terms[group[0]]), group[0]
        group.sort(key=lambda document: (worth(found.terms[document]), document), reverse=True)
        together = worth(frozenset().union(*map(found.terms.__getitem__, group)))
        return (worth(found.terms[group[0]]) + together) / 2, group[0]

    ordered = {
        kind: sorted(rows, key=lambda row_id: promise(rows[row_id]), reverse=True) for kind, rows in groups.items()
    }
    chosen = {kind: ids[: _SHORTLIST[kind]] for kind, ids in ordered.items()}
    if Kind.TICKET in kinds and (others := ordered[Kind.THREAD][_SHORTLIST[Kind.THREAD] :]):
        chosen[Kind.THREAD] += (await _owned(reader, others))[:_OWNED_THREADS]
    return {kind: {row_id: groups[kind][row_id] for row_id in ids} for kind, ids in chosen.items()}


async def _owned(reader: Reader, thread_ids: list[int]) -> list[int]:
    among = f"SELECT CAST(key AS integer) FROM {fulltext.of(reader).pairs}"
    query = sa.text(f"SELECT thread_id FROM subscriptions WHERE owning AND thread_id IN ({among})")
    owned = set(await reader.values(query.bindparams(pairs=json.dumps(dict.fromkeys(thread_ids, 0)))))
    return [thread_id for thread_id in thread_ids if thread_id in owned]


def _best(shortlist: Shortlist, kind: Kind) -> list[int]:
    return list(shortlist[kind])[:_READ_WHOLE]


async def _threads(reader: Reader, viewer: Audience, shortlist: Shortlist) -> dict[int, _Thread]:
    """Those on the shortlist, and those that its best Tickets own."""
    values = {"threads": list(shortlist[Kind.THREAD]), "tickets": _best(shortlist, Kind.TICKET)}
    places: dict[int, _Thread] = {}
    for thread_id, is_reply, beyond, owner, began in await reader.connection.execute(_threads_query(viewer), values):
        place = places.setdefault(thread_id, _Thread(is_stream=is_reply is False, is_short=beyond is None))
        if owner:
            place.owners[owner] = began
    return places


@lru_cache(maxsize=256)
def _threads_query(viewer: Audience) -> sa.Executable:
    def message(column: sa.ColumnElement[Any], after: int, *conditions: sa.ColumnElement[bool]) -> sa.ScalarSelect[Any]:
        query = sa.select(column).where(triggers.c.thread_id == threads.c.id, *conditions)
        return query.order_by(triggers.c.sent_at).offset(after).limit(1).scalar_subquery()

    owned = sa.select(subscriptions.c.thread_id).where(subscriptions.c.ticket_id.in_(_TICKETS), subscriptions.c.owning)
    chosen = sa.union(sa.select(threads.c.id).where(threads.c.id.in_(_THREADS)).correlate(None), owned.correlate(None))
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
) -> list[sa.Row[Any]]:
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
        if thread_id in places
        for document in group[: _SHORT_THREAD if places[thread_id].is_stream else _MESSAGES_OF_A_THREAD]
    ]
    since, until = -math.inf if query.since is None else query.since, math.inf if query.until is None else query.until
    values = {"ids": ids, "threads": whole, "tickets": list(best_tickets)}
    messages = [
        row
        for row in await reader.connection.execute(_messages_query(viewer), values)
        if since <= row.at <= until and row.id not in query.without
    ]
    owners = [_hit_of(row, places, query) for row in messages]
    ticket_ids = {*shortlist[Kind.TICKET], *(row_id for kind, row_id in owners if kind is Kind.TICKET)}
    values = {"tickets": list(ticket_ids), "ids": list(shortlist[Kind.MEMORY])}
    return [*messages, *await reader.connection.execute(_others_query(viewer), values)]


_READ = (
    *documents.c["id", "thread_id", "at", "size"],
    sa.case((documents.c.size <= _SMALL_DOCUMENT, documents.c.terms)).label("terms"),
)


@lru_cache(maxsize=256)
def _messages_query(viewer: Audience) -> sa.Executable:
    chosen = sa.union(
        sa.select(triggers.c.id).where(triggers.c.id.in_(_IDS)).correlate(None),
        sa.select(triggers.c.id).where(triggers.c.thread_id.in_(_THREADS)).correlate(None),
        sa.select(decisions.c.trigger_id).where(decisions.c.ticket_id.in_(_TICKETS)).correlate(None),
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
def _others_query(viewer: Audience) -> sa.Executable:
    return sa.union_all(
        *(
            sa.select(*_READ)
            .select_from(table)
            .join(documents, documents.c.id == table.c.id + sa.literal(tokens.document_id(kind, 0), sa.BigInteger))
            .where(table.c.id.in_(ids), readable_by(viewer, table.c.audience))
            for kind, table, ids in ((Kind.TICKET, tickets, _TICKETS), (Kind.MEMORY, memories, _IDS))
        )
    )


async def _lines(reader: Reader, rows: Collection[sa.Row[Any]], found: Candidates) -> dict[int, str]:
    """The terms of every small document, and of as many large ones as there is time for."""
    lines = {row.id: row.terms for row in rows if row.terms is not None}
    large = [row for row in rows if row.terms is None]
    large.sort(key=lambda row: (sum(map(found.worth.__getitem__, found.terms.get(row.id, ()))), row.id), reverse=True)
    totals = accumulate(row.size for row in large)
    if ids := [row.id for row, total in zip(large, totals, strict=True) if total <= _LARGE_CHARACTERS]:
        query = sa.select(documents.c.id, documents.c.terms).where(documents.c.id.in_(ids))
        lines.update((await reader.connection.execute(query)).all())
    return lines
