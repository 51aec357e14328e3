"""The chores of a store that lives for years: indexing what is new, and deleting what is old."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from engine.domain.agents import worker_of
from engine.domain.work import ENDED
from engine.memory import erasure
from engine.services import Services
from engine.store import bookmarks, entries, pruning, tickets
from engine.store.search import index

log = structlog.get_logger()

_DAY = 86400
_INDEX_SECONDS, _PRUNE_SECONDS = 5, 6 * 3600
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
    if (before := now - limits.chatter_days * _DAY) > since:
        deleted = await _prune_chatter(services, before)
        await _prune_routers(services, before)
        await _prune_sent(services, before)
        async with services.database.write() as tx:
            await pruning.delete_stray_outputs(tx, before)
    if (before := now - limits.transcript_days * _DAY) > since:
        await _prune_workers(services, before)
        async with services.database.write() as tx:
            # A file may wait for an Approval, and then for its Source.
            await pruning.delete_records(tx, min(before, now - limits.approval_hours * 3600 - 30 * _DAY))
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


async def _prune_sent(services: Services, before: float) -> None:
    while True:
        async with services.database.write() as tx:
            if await pruning.delete_sent(tx, before, _AT_ONCE) < _AT_ONCE:
                return


async def _prune_workers(services: Services, before: float) -> None:
    async with services.database.read() as reader:
        ended = await pruning.ended_with_transcript(reader, before)
    for ticket_id in ended:
        async with services.database.write() as tx:
            if (await tickets.get(tx, ticket_id)).stage in ENDED:
                await entries.delete(tx, worker_of(ticket_id))
