"""Fetches what was said in a Thread before Hushfix began to listen."""

from collections.abc import Iterable
from dataclasses import replace

import structlog

from engine.domain.errors import Refused, Unavailable
from engine.domain.source import Trigger
from engine.domain.work import Outcome, StoredTrigger
from engine.services import Services
from engine.store import triggers

log = structlog.get_logger()


def redacted(services: Services, trigger: Trigger) -> Trigger:
    return replace(trigger, text=services.redact(trigger.text), evidence=services.redact(trigger.evidence))


async def complete(services: Services, found: Iterable[StoredTrigger]) -> None:
    if not (thread_keys := {trigger.thread_key for trigger in found if trigger.is_reply}):
        return
    async with services.database.read() as reader:
        lacking = await triggers.lacking_history(reader, thread_keys)
    for key in lacking:
        try:
            earlier = await services.source_of(key).history(key)
        except (Refused, Unavailable) as error:
            log.warning("Going on without a thread's history", error=str(error))
            continue
        async with services.database.write() as tx:
            for trigger in earlier:
                if not await triggers.known(tx, trigger.key):
                    strength = services.policy.strength(trigger.sender, addressed=False)
                    stored = redacted(services, trigger)
                    await triggers.add(tx, stored, strength, Outcome.FETCHED, "history", services.policy_version)
            await triggers.note_history_fetched(tx, key)
