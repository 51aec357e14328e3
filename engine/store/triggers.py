"""Threads, Triggers, their Decisions, and the debts that explicit ones create."""

import time
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from engine.domain.audience import Audience
from engine.domain.policy import Strength
from engine.domain.source import SenderKind, Trigger
from engine.domain.work import Outcome, StoredTrigger
from engine.store.audiences import readable_by
from engine.store.database import Reader, Transaction
from engine.store.tables import debts, decisions, threads, triggers

_STORED = sa.select(
    triggers,
    threads.c.key.label("thread_key"),
    threads.c.channel_name,
    *decisions.c["strength", "outcome", "reason", "rule", "ticket_id"],
).select_from(triggers.join(threads).join(decisions))
_NEWEST_FIRST = _STORED.order_by(triggers.c.sent_at.desc(), triggers.c.id.desc())
_BY_KEY = _STORED.where(triggers.c.key == sa.bindparam("key"))
_THREAD_ID = sa.select(threads.c.id).where(threads.c.key == sa.bindparam("key"))


async def known(reader: Reader, key: str) -> StoredTrigger | None:
    return await reader.record(StoredTrigger, _BY_KEY, key=key)


async def add(
    tx: Transaction, trigger: Trigger, strength: Strength, outcome: Outcome, reason: str, policy_version: int
) -> int:
    thread = trigger.thread
    thread_id = await tx.value(_THREAD_ID, key=thread.key)
    if thread_id is None:
        thread_id = await tx.insert(
            threads,
            key=thread.key,
            channel=thread.channel,
            channel_name=thread.channel_name,
            has_history=not trigger.is_reply,
        )
    trigger_id: int = await tx.insert(
        triggers,
        key=trigger.key,
        thread_id=thread_id,
        channel=thread.channel,
        audience=thread.audience,
        sender_id=trigger.sender.id,
        sender_name=trigger.sender.name,
        sender_kind=trigger.sender.kind,
        text=trigger.text,
        evidence=trigger.evidence,
        is_reply=trigger.is_reply,
        sent_at=trigger.sent_at,
        url=trigger.url,
    )
    await tx.insert(
        decisions,
        trigger_id=trigger_id,
        strength=strength,
        outcome=outcome,
        reason=reason,
        policy_version=policy_version,
        decided_at=time.time(),
    )
    return trigger_id


async def decide(
    tx: Transaction, trigger_id: int, outcome: Outcome, reason: str, policy_version: int, **details: Any
) -> None:
    await tx.execute(
        decisions.update()
        .where(decisions.c.trigger_id == trigger_id)
        .values(outcome=outcome, reason=reason, policy_version=policy_version, decided_at=time.time(), **details)
    )


async def by_ids(reader: Reader, ids: Collection[int]) -> dict[int, StoredTrigger]:
    """For code that holds ids from the store itself. An id from a model goes through `visible`."""
    if not ids:
        return {}
    return {found.id: found for found in await reader.records(StoredTrigger, _STORED.where(triggers.c.id.in_(ids)))}


async def visible(reader: Reader, viewer: Audience, trigger_id: int) -> StoredTrigger | None:
    query = _STORED.where(triggers.c.id == trigger_id, readable_by(viewer, triggers.c.audience))
    return await reader.record(StoredTrigger, query)


async def in_thread(
    reader: Reader, viewer: Audience, thread_id: int, limit: int, skip_newest: int = 0
) -> list[StoredTrigger]:
    query = _NEWEST_FIRST.where(triggers.c.thread_id == thread_id, readable_by(viewer, triggers.c.audience))
    return (await reader.records(StoredTrigger, query.limit(limit).offset(skip_newest)))[::-1]


async def before(reader: Reader, viewer: Audience, trigger: StoredTrigger, limit: int) -> list[StoredTrigger]:
    """What a person would have read first: a reply's Thread with its start, or the channel's last hour."""
    earlier = (readable_by(viewer, triggers.c.audience), triggers.c.sent_at < trigger.sent_at)
    if not trigger.is_reply:
        nearby = (
            triggers.c.channel == trigger.channel,
            triggers.c.sent_at > trigger.sent_at - 3600,
            ~triggers.c.is_reply,
        )
        return (await reader.records(StoredTrigger, _NEWEST_FIRST.where(*earlier, *nearby).limit(limit)))[::-1]
    thread = (*earlier, triggers.c.thread_id == trigger.thread_id)
    latest = (await reader.records(StoredTrigger, _NEWEST_FIRST.where(*thread).limit(limit)))[::-1]
    first = await reader.records(StoredTrigger, _STORED.where(*thread).order_by(triggers.c.sent_at).limit(1))
    return latest if first == latest[:1] else first + latest


async def after(reader: Reader, viewer: Audience, trigger: StoredTrigger, limit: int) -> list[StoredTrigger]:
    later = triggers.c.thread_id == trigger.thread_id, triggers.c.sent_at > trigger.sent_at
    query = _NEWEST_FIRST.where(*later, readable_by(viewer, triggers.c.audience)).limit(limit)
    return (await reader.records(StoredTrigger, query))[::-1]


async def with_outcome(reader: Reader, outcome: Outcome, limit: int) -> list[StoredTrigger]:
    query = _STORED.where(decisions.c.outcome == outcome).order_by(triggers.c.id.desc()).limit(limit)
    return await reader.records(StoredTrigger, query)


async def count_outcomes(reader: Reader) -> dict[Outcome, int]:
    query = sa.select(decisions.c.outcome, sa.func.count()).group_by(decisions.c.outcome)
    return {row[0]: row[1] for row in await reader.connection.execute(query)}


async def has_spoken_in(reader: Reader, thread_key: str) -> bool:
    own = triggers.c.sender_kind == SenderKind.SELF
    return bool(await reader.value(sa.select(triggers.c.id).join(threads).where(threads.c.key == thread_key, own)))


async def lacking_history(reader: Reader, thread_keys: Collection[str]) -> list[str]:
    return await reader.values(sa.select(threads.c.key).where(threads.c.key.in_(thread_keys), ~threads.c.has_history))


async def note_history_fetched(tx: Transaction, thread_key: str) -> None:
    await tx.execute(threads.update().where(threads.c.key == thread_key).values(has_history=True))


async def add_debt(tx: Transaction, trigger_id: int) -> None:
    await tx.insert(debts, trigger_id=trigger_id)


async def update_debts(tx: Transaction, trigger_ids: Collection[int], **values: Any) -> None:
    if trigger_ids:
        await tx.execute(debts.update().where(debts.c.trigger_id.in_(trigger_ids)).values(**values))


async def pay_debt(tx: Transaction, trigger_id: int) -> bool:
    """True if a question had paid it before."""
    paid_at = await tx.value(sa.select(debts.c.paid_at).where(debts.c.trigger_id == trigger_id))
    await update_debts(tx, [trigger_id], paid_at=time.time())
    return paid_at is not None


async def open_debts(reader: Reader, ticket_id: int) -> list[int]:
    return await reader.values(sa.select(debts.c.trigger_id).where(debts.c.ticket_id == ticket_id, ~debts.c.closing))


async def count_unpaid_debts(reader: Reader) -> int:
    return int(await reader.value(sa.select(sa.func.count()).where(debts.c.paid_at.is_(None))))
