"""A Ticket whose Machine is away holds no slot, and goes on when it is back."""

from contextlib import suppress

from engine.domain.agents import worker_of
from engine.domain.errors import StoreDown
from engine.domain.work import Priority, Stage, Ticket
from engine.services import Services
from engine.store import agents, debts, machines, tickets
from engine.store.database import Reader, Transaction
from engine.tickets import inboxes, speech, stages

_LOOK_SECONDS = 2


async def wait_for_machine(services: Services, tx: Transaction, ticket: Ticket) -> None:
    if ticket.folder:
        status = "Waits for its requester's computer."
        text = f"Your computer ({ticket.machine}) is offline. I go on when `hushfix machine join` runs there again."
    else:
        status = "Waits for a Machine."
        text = "No machine that I could work on is connected. I go on as soon as one is."
        listed = f" ({', '.join(names)})" if (names := services.repos[ticket.repo].machines) else ""
        notice = f"Work on {ticket.repo} waits: no Machine that may hold it{listed} is connected."
        await speech.tell_admins(services, tx, f"machines:{ticket.repo}:{speech.today()}", notice)
    await stages.move(services, tx, ticket.id, Stage.WAITING, awaits_machine=True, status=status)
    await agents.update(tx, worker_of(ticket.id), failures=0)
    # Once in each thread, for as long as its first request is open.
    for request in {found.reply_key: found for found in reversed(await debts.requests_of(tx, ticket.id))}.values():
        said = text if services.is_chat(request.key) else "I wait for a machine, and go on when it is back."
        await speech.say(services, tx, request, said, once=f"machine:{request.id}", ticket_id=ticket.id)


async def keep_looking(services: Services) -> None:
    fleet = services.workspaces.fleet
    while True:
        with suppress(StoreDown):
            await _wake(services)
            if not fleet.settings.url:  # Only a restart can bring a Machine.
                return
        await fleet.until_joined(_LOOK_SECONDS)


async def _wake(services: Services) -> None:
    async with services.database.read() as reader:
        if not await _able_to_go_on(services, reader):
            return
    async with services.database.write() as tx:
        for ticket in await _able_to_go_on(services, tx):
            await tickets.update(tx, ticket.id, status="")
            await inboxes.wake(services, tx, ticket.id, Priority(ticket.priority))


async def _able_to_go_on(services: Services, reader: Reader) -> list[Ticket]:
    fleet, able = services.workspaces.fleet, []
    for ticket in await tickets.awaiting_machine(reader):
        if ticket.folder:
            is_able = fleet.is_online(ticket.machine) or not await still_has_computer(reader, ticket)
        else:
            is_able = ticket.repo not in services.repos or bool(fleet.open_to(services.repos[ticket.repo]))
        able += [ticket] * is_able
    return able


async def still_has_computer(reader: Reader, ticket: Ticket) -> bool:
    member = await machines.named(reader, ticket.machine)
    return member is not None and member.owner == ticket.owner
