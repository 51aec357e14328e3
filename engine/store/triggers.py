"""Triggers and their Decisions."""

import time
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from engine.domain.agents import ROUTER
from engine.domain.audience import Audience
from engine.domain.policy import Strength
from engine.domain.source import NO_DETAILS, Event, SenderKind, Trigger
from engine.domain.work import Outcome, StoredTrigger
from engine.store import threads as threads_store
from engine.store.audiences import readable_by
from engine.store.database import Reader, Transaction
from engine.store.tables import decisions, inbox, mandates, threads, triggers

ERASED = "(deleted)"

_STORED = sa.select(
    triggers,
    threads.c.key.label("thread_key"),
    threads.c.channel_name,
    *decisions.c["strength", "outcome", "reason", "rule", "ticket_id", "is_listed", "policy_version"],
).select_from(triggers.join(threads).join(decisions))
_NEWEST_FIRST = _STORED.order_by(triggers.c.sent_at.desc(), triggers.c.id.desc())
# GitHub gives whole seconds, so many Triggers share a time.
_ORDER = sa.tuple_(triggers.c.sent_at, triggers.c.id)
_BY_KEY = _STORED.where(triggers.c.key == sa.bindparam("key"))
_BY_IDS = _STORED.where(triggers.c.id.in_(sa.bindparam("ids", expanding=True))).order_by(triggers.c.id)


async def known(reader: Reader, key: str) -> StoredTrigger | None:
    return await reader.record(StoredTrigger, _BY_KEY, key=key)


async def add(
    tx: Transaction,
    trigger: Trigger,
    strength: Strength,
    outcome: Outcome,
    reason: str,
    policy_version: int,
    is_listed: bool = True,
) -> int:
    thread = trigger.thread
    thread_id = await threads_store.ensure(tx, thread, has_history=not trigger.is_reply)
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
        event=trigger.event,
        details=trigger.details,
    )
    await tx.insert(
        decisions,
        trigger_id=trigger_id,
        strength=strength,
        is_listed=is_listed,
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
    return {found.id: found for found in await reader.records(StoredTrigger, _BY_IDS, ids=list(ids))}


async def get(reader: Reader, trigger_id: int) -> StoredTrigger:
    return (await by_ids(reader, [trigger_id]))[trigger_id]


async def rewrite(tx: Transaction, trigger_id: int, now: Trigger) -> None:
    values = {"text": now.text, "evidence": now.evidence, "details": now.details}
    await tx.execute(triggers.update().where(triggers.c.id == trigger_id).values(values))


async def erase(tx: Transaction, key: str) -> list[StoredTrigger]:
    """Blanks a message, its edits and its copies, and returns them as they were."""
    if not (original := await known(tx, key)):
        return []
    copies = triggers.c.sent_at >= original.sent_at, triggers.c.key.startswith(f"{key}|", autoescape=True)
    found = [original, *await tx.records(StoredTrigger, _STORED.where(triggers.c.channel == original.channel, *copies))]
    ids = [trigger.id for trigger in found]
    await tx.execute(triggers.update().where(triggers.c.id.in_(ids)).values(text=ERASED, evidence=""))
    for trigger in found:
        kept = replace(NO_DETAILS, reply_key=trigger.details.reply_key, pull=trigger.details.pull)
        await tx.execute(triggers.update().where(triggers.c.id == trigger.id).values(details=kept))
    await tx.execute(mandates.update().where(mandates.c.trigger_id.in_(ids)).values(words=ERASED))
    return found


async def visible(reader: Reader, viewer: Audience, trigger_id: int) -> StoredTrigger | None:
    query = _STORED.where(triggers.c.id == trigger_id, readable_by(viewer, triggers.c.audience))
    return await reader.record(StoredTrigger, query)


async def in_thread(
    reader: Reader, viewer: Audience, thread_id: int, limit: int, skip_newest: int = 0
) -> list[StoredTrigger]:
    query = _NEWEST_FIRST.where(triggers.c.thread_id == thread_id, readable_by(viewer, triggers.c.audience))
    return (await reader.records(StoredTrigger, query.limit(limit).offset(skip_newest)))[::-1]


def _place(trigger: StoredTrigger) -> sa.ColumnElement[Any]:
    return sa.tuple_(sa.literal(trigger.sent_at, sa.Double), sa.literal(trigger.id))


async def before(reader: Reader, viewer: Audience, trigger: StoredTrigger, limit: int) -> list[StoredTrigger]:
    """What a person would have read first: a reply's Thread with its start, or the channel's last hour."""
    readable = readable_by(viewer, triggers.c.audience)
    earlier = readable, triggers.c.sent_at <= trigger.sent_at, _place(trigger) > _ORDER
    if not trigger.is_reply:
        nearby = (
            triggers.c.channel == trigger.channel,
            triggers.c.sent_at > trigger.sent_at - 3600,
            ~triggers.c.is_reply,
        )
        return (await reader.records(StoredTrigger, _NEWEST_FIRST.where(*earlier, *nearby).limit(limit)))[::-1]
    thread = triggers.c.thread_id == trigger.thread_id
    latest = (await reader.records(StoredTrigger, _NEWEST_FIRST.where(*earlier, thread).limit(limit)))[::-1]
    first = await reader.records(StoredTrigger, _STORED.where(readable, thread, ~triggers.c.is_reply).limit(1))
    return [start for start in first if start not in latest] + latest


async def after(reader: Reader, viewer: Audience, trigger: StoredTrigger, limit: int) -> list[StoredTrigger]:
    later = triggers.c.thread_id == trigger.thread_id, triggers.c.is_reply, _place(trigger) < _ORDER
    query = _NEWEST_FIRST.where(*later, readable_by(viewer, triggers.c.audience)).limit(limit)
    return (await reader.records(StoredTrigger, query))[::-1]


async def next_in_channel(reader: Reader, viewer: Audience, trigger: StoredTrigger, limit: int) -> list[StoredTrigger]:
    """Not everyone answers in the thread."""
    soon = triggers.c.sent_at > trigger.sent_at, triggers.c.sent_at < trigger.sent_at + 3600
    there = triggers.c.channel == trigger.channel, ~triggers.c.is_reply, readable_by(viewer, triggers.c.audience)
    return await reader.records(StoredTrigger, _STORED.where(*soon, *there).order_by(triggers.c.sent_at).limit(limit))


async def given_to(reader: Reader, viewer: Audience, ticket_id: int, limit: int) -> list[StoredTrigger]:
    """The latest that people have sent a Ticket, the oldest of them first."""
    theirs = decisions.c.ticket_id == ticket_id, triggers.c.sender_kind == SenderKind.MEMBER, triggers.c.text != ERASED
    query = _NEWEST_FIRST.where(*theirs, readable_by(viewer, triggers.c.audience)).limit(limit)
    return (await reader.records(StoredTrigger, query))[::-1]


async def senders_to(reader: Reader, ticket_id: int) -> set[str]:
    """Every person and bot of whom something has gone to a Ticket."""
    theirs = decisions.c.ticket_id == ticket_id, triggers.c.sender_kind.not_in((SenderKind.SELF, SenderKind.SYSTEM))
    return set(await reader.values(sa.select(triggers.c.sender_id).join(decisions).where(*theirs)))


async def members_in(reader: Reader, thread_ids: Collection[int], after: int) -> set[str]:
    theirs = triggers.c.thread_id.in_(thread_ids), triggers.c.id > after, triggers.c.sender_kind == SenderKind.MEMBER
    return set(await reader.values(sa.select(triggers.c.sender_id).where(*theirs)))


async def keys_of(reader: Reader, url: str | None, person: str | None) -> list[str]:
    """Of the messages with that address, or else of all that this person has sent."""
    at_url = (triggers.c.url == url) | triggers.c.url.startswith(f"{url}?", autoescape=True)
    query = sa.select(triggers.c.key).where(at_url if url else triggers.c.sender_id == person)
    return await reader.values(query.where(triggers.c.text != ERASED).order_by(triggers.c.id))


async def opening_of_pull(reader: Reader, repo: str, number: int) -> int | None:
    opening = threads.c.channel_name == f"{repo}#{number}", triggers.c.channel == repo, triggers.c.event == Event.PULL
    found: int | None = await reader.value(sa.select(triggers.c.id).join(threads).where(*opening))
    return found


async def newest_in_channel(reader: Reader, channel: str) -> StoredTrigger | None:
    own = ~triggers.c.key.contains("|")
    return await reader.record(StoredTrigger, _NEWEST_FIRST.where(triggers.c.channel == channel, own).limit(1))


async def newest_request(reader: Reader, thread_id: int) -> StoredTrigger | None:
    """What Hushfix has taken up there."""
    taken_up = decisions.c.outcome.not_in([Outcome.CONTEXT, Outcome.FETCHED, Outcome.IGNORED])
    return await reader.record(StoredTrigger, _NEWEST_FIRST.where(triggers.c.thread_id == thread_id, taken_up).limit(1))


async def with_a_router(reader: Reader, viewer: Audience) -> list[StoredTrigger]:
    waiting = sa.select(inbox.c.trigger_id).where(inbox.c.agent.startswith(f"{ROUTER}:"))
    query = _STORED.where(triggers.c.id.in_(waiting), readable_by(viewer, triggers.c.audience))
    return await reader.records(StoredTrigger, query)


async def with_outcome(reader: Reader, outcome: Outcome, limit: int) -> list[StoredTrigger]:
    query = _STORED.where(decisions.c.outcome == outcome).order_by(triggers.c.id.desc()).limit(limit)
    return await reader.records(StoredTrigger, query)


async def count_outcomes(reader: Reader) -> dict[Outcome, int]:
    query = sa.select(decisions.c.outcome, sa.func.count()).group_by(decisions.c.outcome)
    return {row[0]: row[1] for row in await reader.connection.execute(query)}


async def has_spoken_in(reader: Reader, thread_key: str) -> bool:
    own = triggers.c.sender_kind == SenderKind.SELF
    return bool(await reader.value(sa.select(triggers.c.id).join(threads).where(threads.c.key == thread_key, own)))
