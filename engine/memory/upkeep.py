"""The chores of a store that lives for years: indexing what is new, and deleting what is old."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from engine.domain.work import ENDED
from engine.memory import erasure
from engine.services import Services
from engine.store import bookmarks, entries, pruning, tickets
from engine.store.search import index

log = structlog.get_logger()

_DAY = 86400
# Less than a model takes to answer, so that a search seldom has to wait for the index.
_INDEX_SECONDS = 1
_PRUNE_SECONDS = 6 * 3600
# Small, because each holds the write lock that incoming messages wait for.
_AT_ONCE = 200
# Set by the upgrade that brought retention.
_SINCE = "retention since"


async def keep_indexing(services: Services) -> None:
    await _repeat(lambda: index.catch_up(services.database), _INDEX_SECONDS, "The search index was not updated")


async def keep_pruning(services: Services) -> None:
    await _repeat(lambda: _prune(services), _PRUNE_SECONDS, "What is old was not deleted")


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float, failure: str) -> None:
    while True:
        try:
            await chore()
        except Exception as error:
            log.error(failure, error=str(error))
        await asyncio.sleep(seconds)


async def _prune(services: Services) -> None:
    limits, now, deleted = services.limits, time.time(), 0
    async with services.database.read() as reader:
        since = float(await bookmarks.get(reader, _SINCE) or 0)
    chatter, transcripts = (now - days * _DAY for days in (limits.chatter_days, limits.transcript_days))
    if chatter > since:
        deleted = await _prune_chatter(services, chatter)
        await _prune_routers(services, chatter)
        # A file may wait for an Approval, and then for its Source.
        await _prune_leftovers(services, chatter, min(transcripts, now - limits.approval_hours * 3600 - 30 * _DAY))
    if transcripts > since:
        await _prune_workers(services, transcripts)
    while await services.runtime.forget_runs(now - _DAY, _AT_ONCE) == _AT_ONCE:
        pass
    log.info("What is old has been deleted", messages=deleted)


async def _prune_chatter(services: Services, before: float) -> int:
    after = deleted = 0
    while True:
        async with services.database.read() as reader:
            found = await pruning.old_chatter(reader, before, after, _AT_ONCE)
        if not found:
            return deleted
        async with services.database.write() as tx:
            deleted += await pruning.delete_chatter(tx, before, found)
        after = found[-1]


async def _prune_routers(services: Services, before: float) -> None:
    async with services.database.read() as reader:
        keys = await pruning.routers_begun(reader, before)
    for key in keys:
        async with services.database.write() as tx:
            # Whole windows only: part of one is no history that a server would take.
            end = await entries.next_beginning(tx, key, since=before)
            await entries.delete(tx, key, before=end)
            if not end:
                await erasure.restart(services, tx, key)


async def _prune_leftovers(services: Services, sent_before: float, kept_before: float) -> None:
    async with services.database.read() as reader:
        found = await pruning.leftovers(reader, sent_before, kept_before)
    for table, ids in found.items():
        for start in range(0, len(ids), _AT_ONCE):
            async with services.database.write() as tx:
                await pruning.delete_rows(tx, table, ids[start : start + _AT_ONCE])


async def _prune_workers(services: Services, before: float) -> None:
    async with services.database.read() as reader:
        ended = await pruning.ended_with_transcript(reader, before)
    for ticket_id in ended:
        async with services.database.write() as tx:
            if (await tickets.get(tx, ticket_id)).stage in ENDED:
                for key in await pruning.transcripts_of(tx, ticket_id):
                    await entries.delete(tx, key)
