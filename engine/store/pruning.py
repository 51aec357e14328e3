"""What has outlived its use, and its deletion."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from engine.domain.agents import ROUTER, WORKER, ticket_of, worker_of
from engine.domain.source import Event
from engine.domain.work import ENDED
from engine.store.database import Reader, Transaction
from engine.store.entries import MADE
from engine.store.search import index
from engine.store.tables import (
    agents,
    debts,
    decisions,
    effects,
    entries,
    erasures,
    files,
    inbox,
    mandates,
    memories,
    notices,
    outputs,
    sightings,
    subscriptions,
    threads,
    tickets,
    triggers,
)
from engine.store.triggers import ERASED

_WEEK = 7 * 86400
_OTHER = triggers.alias("other")
_IN_SAME_THREAD = _OTHER.c.thread_id == triggers.c.thread_id
_IS_NEEDED = sa.or_(
    decisions.c.ticket_id.is_not(None),
    sa.exists().where(subscriptions.c.thread_id == triggers.c.thread_id),
    # Its Source may still have it, and would hand it back with its Thread's history.
    triggers.c.text == ERASED,
    # A conversation with Hushfix is no chatter.
    sa.exists().where(_IN_SAME_THREAD, debts.c.trigger_id == _OTHER.c.id),
    *(sa.exists().where(table.c.trigger_id == triggers.c.id) for table in (memories, mandates, inbox)),
    sa.exists().where(
        sightings.c.subject == "m" + sa.cast(triggers.c.id, sa.Text),
        entries.c.id == sightings.c.entry_id,
        entries.c.agent.startswith(f"{WORKER}:"),
    ),
    # It may still be the state of the base branch, and polling would then bring it again as news.
    (triggers.c.event == Event.CHECK_FAILED)
    & ~sa.exists().where(_IN_SAME_THREAD, _OTHER.c.sent_at > triggers.c.sent_at + _WEEK),
)


def _chatter(before: float) -> sa.Select[Any]:
    is_old = triggers.c.sent_at < before, decisions.c.decided_at < before
    return sa.select(triggers.c.id).join(decisions).where(*is_old, ~_IS_NEEDED)


async def old_chatter(reader: Reader, before: float, after_id: int, limit: int) -> list[int]:
    return await reader.values(_chatter(before).where(triggers.c.id > after_id).order_by(triggers.c.id).limit(limit))


async def delete_chatter(tx: Transaction, before: float, among: Collection[int]) -> int:
    ids = await tx.values(_chatter(before).where(triggers.c.id.in_(among)))
    await index.remove(tx, trigger_ids=ids)
    await tx.execute(decisions.delete().where(decisions.c.trigger_id.in_(ids)))
    thinned = threads.c.id.in_(
        set(await tx.values(triggers.delete().where(triggers.c.id.in_(ids)).returning(triggers.c.thread_id)))
    )
    # A mention there fetches them again.
    await tx.execute(threads.update().where(thinned).values(has_history=False))
    is_empty = ~sa.exists().where(triggers.c.thread_id == threads.c.id)
    await tx.execute(threads.delete().where(thinned, is_empty, ~threads.c.muted, threads.c.mirror.is_(None)))
    return len(ids)


async def routers_begun(reader: Reader, before: float) -> list[str]:
    oldest = sa.select(entries.c.created_at).where(entries.c.agent == agents.c.key).order_by(entries.c.id).limit(1)
    query = sa.select(agents.c.key).where(agents.c.key.startswith(f"{ROUTER}:"), oldest.scalar_subquery() < before)
    return await reader.values(query)


async def ended_with_transcript(reader: Reader, before: float) -> list[int]:
    has_entries = sa.exists().where(entries.c.agent == f"{WORKER}:" + sa.cast(tickets.c.id, sa.Text))
    has_ended = tickets.c.stage.in_(ENDED), tickets.c.updated_at < before
    return await reader.values(sa.select(tickets.c.id).where(*has_ended, has_entries))


async def transcripts_of(reader: Reader, ticket_id: int) -> set[str]:
    """Its Worker's, and those of the helpers, each of which begins by showing that Worker's words."""
    showing = await reader.values(
        sa.select(entries.c.agent).join(sightings).where(sightings.c.subject == f"w{ticket_id}")
    )
    return {worker_of(ticket_id), *(key for key in showing if ticket_of(key) == ticket_id)}


async def leftovers(reader: Reader, sent_before: float, kept_before: float) -> dict[sa.Table, list[int]]:
    """Outputs made for a request that then failed, and old records that nothing refers to."""
    is_owned = sa.exists().where(sightings.c.subject == f"{MADE}o" + sa.cast(outputs.c.id, sa.Text))
    # An effect with a `once` stays, so that what it said is not said again.
    is_sent = ~effects.c.pending & effects.c.once.is_(None) & (effects.c.not_before < sent_before)
    conditions = {table: table.c.created_at < kept_before for table in (erasures, notices, files)}
    conditions |= {outputs: ~is_owned & (outputs.c.created_at < sent_before), effects: is_sent}
    return {table: await reader.values(sa.select(table.c.id).where(holds)) for table, holds in conditions.items()}


async def delete_rows(tx: Transaction, table: sa.Table, ids: Collection[int]) -> None:
    await tx.execute(table.delete().where(table.c.id.in_(ids)))
