"""A Ticket that nothing has happened to for weeks must not spring to life, nor sit on the board for ever."""

import asyncio

import structlog

from engine.domain.source import Mark
from engine.domain.work import RUNNABLE, Stage, Ticket
from engine.services import Services
from engine.store import debts, results, tickets
from engine.store.database import Transaction
from engine.tickets import life, questions, speech, stages

log = structlog.get_logger()

_LONGEST_PAUSE_SECONDS = 600


async def keep_sweeping(services: Services) -> None:
    while True:
        try:
            async with services.database.write() as tx:
                for ticket in await tickets.idle(tx, stages.idle_since(services)):
                    await expire(services, tx, ticket)
                await questions.expire(services, tx)
                stages.fill_slots(services, tx)  # There may be more since the last start.
        except Exception as error:
            log.error("Idle Tickets were not looked at", error=str(error))
        await asyncio.sleep(min(_LONGEST_PAUSE_SECONDS, services.limits.idle_hours * 3600 / 4))


async def expire(services: Services, tx: Transaction, ticket: Ticket) -> None:
    """An open pull request waits as long as it must, and an Approval has its own time."""
    has_own_time = ticket.stage is Stage.WAITING and not ticket.awaits_machine
    is_waiting = ticket.has_open_pull or has_own_time or await results.open_approvals(tx, ticket.id)
    if is_waiting and ticket.stage not in RUNNABLE:
        return
    await life.cut_short(services, tx, ticket.id, Stage.EXPIRED, status=f"Expired. Before that: {ticket.status}")
    unpaid = await debts.open_for(tx, ticket.id, only_unpaid=True)
    for request in await debts.requests_of(tx, ticket.id):
        if request.id in unpaid:
            text = "This has waited too long, so I have not done it. Mention me if you still want it."
            await speech.say(services, tx, request, text, pays=[request.id], mark=Mark.FAILED)
        else:
            await debts.forgive(tx, [request.id])
            await speech.show_mark(services, tx, request, Mark.FAILED)
