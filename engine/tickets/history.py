"""Fetches what Hushfix has not heard: a Thread's earlier messages, and those that a message links to."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import structlog

from engine.domain.audience import TEAM
from engine.domain.errors import Refused, Unavailable
from engine.domain.source import Trigger
from engine.domain.work import Outcome, StoredTrigger
from engine.services import Services
from engine.store import threads, triggers
from engine.store.database import Transaction

log = structlog.get_logger()


def as_kept(services: Services, trigger: Trigger) -> Trigger:
    """Without secrets, and under the Audience in which it is dealt with."""
    thread = trigger.thread
    if services.policy.channel(thread.channel).reply_in:
        thread = replace(thread, audience=TEAM)
    return replace(
        trigger, thread=thread, text=services.redact(trigger.text), evidence=services.redact(trigger.evidence)
    )


async def complete(services: Services, found: Collection[StoredTrigger]) -> None:
    thread_keys = {trigger.thread_key for trigger in found if trigger.is_reply}
    links = {key for trigger in found for key in trigger.details.links}
    if not thread_keys and not links:
        return
    async with services.database.read() as reader:
        lacking = await threads.lacking_history(reader, thread_keys)
        unknown = [key for key in links if not await triggers.known(reader, key)]
    for key in lacking:
        await fetch(services, key)
    for key in unknown:
        with _going_on_without("a linked message"):
            if linked := await services.source_of(key).fetch(key):
                async with services.database.write() as tx:
                    await _keep(services, tx, [linked])


async def fetch(services: Services, thread_key: str) -> None:
    with _going_on_without("a thread's history"):
        earlier = await services.source_of(thread_key).history(thread_key)
        async with services.database.write() as tx:
            await _keep(services, tx, earlier)
            await threads.update(tx, thread_key, has_history=True)


async def _keep(services: Services, tx: Transaction, fetched: Collection[Trigger]) -> None:
    for trigger in fetched:
        if not await triggers.known(tx, trigger.key):
            policy, kept = services.policy, as_kept(services, trigger)
            strength = policy.strength(trigger.sender, trigger.site, addressed=False, is_reply=True)
            is_listed = policy.lists(trigger.sender)
            await triggers.add(tx, kept, strength, Outcome.FETCHED, "history", services.policy_version, is_listed)


@contextmanager
def _going_on_without(what: str) -> Iterator[None]:
    try:
        yield
    except (Refused, Unavailable) as error:
        log.warning(f"Going on without {what}", error=str(error))
