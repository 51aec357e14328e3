"""A change of the Policy reaches live Tickets at once. What has lost its standing ends, and says why."""

import asyncio
from contextlib import suppress
from functools import partial

import structlog

from engine.domain.agents import worker_of
from engine.domain.source import Mark
from engine.domain.work import RUNNABLE, Mandate, Stage
from engine.outbox import Conclusion
from engine.services import Services
from engine.store import bookmarks, debts, tickets, triggers
from engine.store.database import Transaction
from engine.store.effects import Effect
from engine.tickets import inboxes, life, mandates, speech

log = structlog.get_logger()

RECHECK = "standing"
_TOLD = "policy told"
_POLL_SECONDS = 1
# The others do nothing until something wakes them, and are checked then.
_UNDER_WAY = (*RUNNABLE, Stage.WAITING, Stage.NEEDS_ANSWER)


async def keep_watching(services: Services) -> None:
    steering, told = services.steering, 0
    while True:
        try:
            await steering.refresh()
            steering.changed.clear()
            if (version := steering.version.id) > told:
                await _tell_tickets(services, version)
                told = version
        except Exception as error:
            log.error("The Policy was not looked at", error=str(error))
            steering.changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_SECONDS):
                await steering.changed.wait()


async def _tell_tickets(services: Services, version: int) -> None:
    async with services.database.write() as tx:
        if await bookmarks.get(tx, _TOLD) != str(version):
            await bookmarks.put(tx, _TOLD, str(version))
            for ticket_id in await tickets.ids_in(tx, _UNDER_WAY):
                await enqueue(services, tx, ticket_id)
    log.info("The Policy is in force", version=version)


async def enqueue(services: Services, tx: Transaction, ticket_id: int) -> None:
    """As an effect, because the check asks a Source, and must be repeated if that is down."""
    await services.outbox.add(tx, f"{RECHECK}:t{ticket_id}", RECHECK, {"ticket_id": ticket_id})


async def why_lapsed(services: Services, ticket_id: int) -> tuple[Mandate, str | None]:
    async with services.database.read() as reader:
        ticket, mandate = await tickets.get(reader, ticket_id), await tickets.mandate(reader, ticket_id)
    try:
        await mandates.check_standing(services, mandate, ticket.audience)
    except mandates.Lapsed as lapse:
        return mandate, str(lapse)
    return mandate, None


async def recheck(services: Services, effect: Effect) -> Conclusion:
    return partial(_conclude, services, *await why_lapsed(services, effect.payload["ticket_id"]))


async def _conclude(services: Services, mandate: Mandate, reason: str | None, tx: Transaction) -> None:
    ticket = await tickets.get(tx, mandate.ticket_id)
    if ticket.stage not in _UNDER_WAY or (await tickets.mandate(tx, ticket.id)).id != mandate.id:
        return
    if not reason:
        await inboxes.add_context(tx, ticket, notice="The team's Policy has changed. Your task stands as it was.")
    elif await mandates.pass_to_newer_request(services, tx, ticket, mandate):
        await enqueue(services, tx, ticket.id)
    else:
        await _end(services, tx, mandate, reason)


async def _end(services: Services, tx: Transaction, mandate: Mandate, reason: str) -> None:
    await services.runtime.interrupt(tx, worker_of(mandate.ticket_id))
    told = f"I have stopped. {reason} The work so far is kept, but not published."
    await life.fail(services, tx, mandate.ticket_id, reason if mandate.is_silent else told)


async def withhold(services: Services, post: Effect, mandate: Mandate, reason: str, tx: Transaction) -> None:
    """A Worker's words have outlived their Mandate. They go out under a newer request's, or not at all."""
    ticket, pays = await tickets.get(tx, mandate.ticket_id), post.payload["pays"]
    await debts.update(tx, pays, closing=False)
    is_overtaken = (await tickets.mandate(tx, ticket.id)).id != mandate.id
    if is_overtaken or await mandates.pass_to_newer_request(services, tx, ticket, mandate):
        await debts.update(tx, pays, closing=post.payload["mark"] != Mark.ASKED)
        await services.outbox.add(tx, post.lane, post.kind, post.payload, ticket_id=ticket.id)
    elif ticket.stage in _UNDER_WAY:
        await _end(services, tx, mandate, reason)
    else:
        await tickets.update(tx, ticket.id, status=f"Its answer was not posted. {reason}")
        if pays:
            place, text = await triggers.get(tx, pays[0]), f"I may not post my answer. {reason}"
            await speech.say(services, tx, place, text, audience=place.audience, pays=pays, mark=Mark.FAILED)
