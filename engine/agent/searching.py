"""The `search` tool: a start for the chain of recall, found by words."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Literal

from pydantic import BaseModel, Field

from engine.agent.cards import Cards, day_of, sender_of
from engine.domain.errors import Refused
from engine.domain.search import Hit, Kind, Query
from engine.domain.terms import excerpt
from engine.domain.wording import one_line
from engine.domain.work import StoredTrigger
from engine.store import memories, tickets, triggers
from engine.store.search import finding, index

_HITS = 8
_MESSAGES_PER_HIT = 2
_EXCERPT, _LONGEST_HIT = 200, 800
_INDEXING_SECONDS = 1


class Search(BaseModel):
    """Find old tickets, pull requests, threads and memories by their words: a description, an identifier or an error.
    Any word may match, so add synonyms. Then `read` a hit."""

    words: str = Field(min_length=1, max_length=2000)
    kind: Literal["any", "ticket", "thread", "memory"] = "any"
    since: date | None = Field(default=None, description="YYYY-MM-DD")
    before: date | None = None
    offset: int = Field(default=0, ge=0, le=200)


def _moment(day: date | None) -> float | None:
    return datetime.combine(day, time(), UTC).timestamp() if day else None


async def search(cards: Cards, arguments: Search, without: Collection[int] = ()) -> str:
    if arguments.since and arguments.before and arguments.since >= arguments.before:
        raise Refused("`since` must be earlier than `before`.")
    database = cards.services.database
    with suppress(TimeoutError):
        async with asyncio.timeout(_INDEXING_SECONDS) as indexing:
            await index.catch_up(database)
    kinds = frozenset(Kind if arguments.kind == "any" else [Kind(arguments.kind)])
    query = Query(arguments.words, kinds, _moment(arguments.since), _moment(arguments.before), frozenset(without))
    async with database.read() as reader:
        viewer = cards.viewer
        found = await finding.find(reader, viewer, query, _HITS + 1, arguments.offset)
        hits = found[:_HITS]
        said = await triggers.by_ids(reader, [number for hit in hits for number in hit.messages[:_MESSAGES_PER_HIT]])
        named = await tickets.among(reader, viewer, [hit.id for hit in hits if hit.kind is Kind.TICKET])
        heads = {(Kind.TICKET, one.id): f"{cards.ticket(one)} ({day_of(one.updated_at)})" for one in named}
        for hit in hits:
            if hit.kind is Kind.MEMORY and (memory := await memories.visible(reader, viewer, hit.id)):
                heads[hit.kind, hit.id] = cards.fact(memory)
    lines: list[str] = []
    shown = 0
    # Whole hits, the best first: a cut in the middle would keep the worst.
    for hit in hits:
        if shown and sum(map(len, lines)) > cards.page_size - _LONGEST_HIT:
            break
        shown += 1
        messages = [
            said[number]
            for number in hit.messages[:_MESSAGES_PER_HIT]
            if number in said and viewer.reads(said[number].audience)
        ]
        if head := _thread(hit, messages) if hit.kind is Kind.THREAD else heads.get((hit.kind, hit.id)):
            lines += [head, *(_line(cards, message, arguments.words) for message in messages)]
    lines = lines or ["Nothing found. Try other words, or fewer limits."]
    lines += [f"[more: search again with offset={arguments.offset + shown}]"] * (len(found) > shown)
    return "\n".join(lines + ["[The index is still being built, so some things are missing.]"] * indexing.expired())


def _thread(hit: Hit, messages: list[StoredTrigger]) -> str | None:
    return f"[th{hit.id}] A thread in {one_line(messages[0].channel_name, 80)}" if messages else None


def _line(cards: Cards, message: StoredTrigger, words: str) -> str:
    if withheld := cards.withheld(message):
        return f"  {withheld}"
    cards.note(f"m{message.id}", message.audience)
    shown = excerpt(f"{message.text}\n{message.evidence}", words, _EXCERPT)
    return f"  [m{message.id}] {sender_of(message)}, {day_of(message.sent_at)}\n  > {shown}"
