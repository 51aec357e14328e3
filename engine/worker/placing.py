"""Where a Worker's run takes place: in the workspace that it left, in a new one, or in a person's folder."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from engine.domain.errors import Refused
from engine.domain.machine import LOCAL, Computer, Offline, Sandbox
from engine.domain.network import Network
from engine.domain.work import Mandate, Ticket
from engine.runtime import Run
from engine.services import Services
from engine.store import agents, machines, results, tickets
from engine.tickets import computers, waiting
from engine.worker.branch import Position
from engine.workspace.checkouts import Checkout
from engine.workspace.names import new_name

ANY_FOLDER = "*"
"""Until a computer that was offline has said what it offers."""

_FILES_AGAIN = "`read` a message to get its attached files again."
_REOPENED = f"Your sandbox was restarted. /workspace is as you left it; jobs and /tmp are gone. {_FILES_AGAIN}"
_REBUILT = (
    "You have a new sandbox. Your changes so far are in HEAD: `git diff {base}` shows them. "
    f"Jobs, /tmp and ignored files are gone. {_FILES_AGAIN}"
)
_VISITING = f"You have a new sandbox, with no jobs and an empty /tmp. {_FILES_AGAIN}"
_LOST = (
    "The Machine with your workspace was lost. You go on from your last save, which may lack your latest changes: "
    "look at the files before you rely on them."
)


@dataclass(frozen=True)
class Place:
    ticket: Ticket
    computer: Computer | None = None
    is_kept: bool = False
    """Its workspace is still there."""

    def notice(self, base: str) -> str:
        return _VISITING if self.computer else _REOPENED if self.is_kept else _REBUILT.format(base=base[:12])

    def whereabouts(self) -> list[str]:
        if not (self.computer and (folder := self.ticket.folder)):
            return []
        care = "change only what they asked for, as nothing can restore it"
        return [
            f"You are on {self.ticket.machine}, your requester's own computer. /workspace is their folder {folder}, "
            f"with their uncommitted work: {care if self.computer.folders[folder] else 'you can only read it'}. "
            "`setup` has not run here, and .git is read-only. To submit, first `move` to one of the team's machines. "
            "`carry` takes the folder's changes along, if it is a clone of your repository where `git status` works."
        ]


async def find(services: Services, run: Run, ticket: Ticket) -> Place:
    """Raises `Offline` if it has to wait."""
    fleet, repo = services.workspaces.fleet, services.repos[ticket.repo]
    if ticket.folder:
        try:
            return await _on_computer(services, run, ticket)
        except Refused as refusal:
            ticket = await _give_up_place(run, ticket, _turned_away(ticket, refusal))
    if ticket.workspace and await _may_come_back(run, ticket):
        await fleet.until(lambda: ticket.machine in fleet.pool, fleet.grace_left(ticket.machine))
    await fleet.until(lambda: fleet.open_to(repo), fleet.grace_left())
    if not fleet.open_to(repo):
        raise Offline(f"No Machine that may hold {ticket.repo} is connected.")
    if not ticket.workspace:
        return Place(ticket)
    if ticket.machine in fleet.open_to(repo) and ticket.workspace in await fleet.machine(ticket.machine).workspaces():
        return Place(ticket, is_kept=True)
    return Place(await _give_up_place(run, ticket, _LOST))


def _turned_away(ticket: Ticket, refusal: Refused) -> str:
    return (
        f"You cannot be on {ticket.machine} now: {str(refusal).rstrip('.')}. You are on one of the team's machines. "
        "Whatever you changed on that computer has stayed there."
    )


async def _may_come_back(run: Run, ticket: Ticket) -> bool:
    if ticket.machine == LOCAL:
        return False
    async with run.database.read() as reader:
        return await machines.named(reader, ticket.machine) is not None


async def _on_computer(services: Services, run: Run, ticket: Ticket) -> Place:
    fleet = services.workspaces.fleet
    assert ticket.owner is not None
    async with run.database.read() as reader:
        if not await waiting.still_has_computer(reader, ticket):
            raise Refused("it has been unpaired")
        if reason := await computers.why_barred(services, reader, ticket, ticket.owner):
            raise Refused(reason)
    await fleet.until(lambda: ticket.machine in fleet.computers, fleet.grace_left(ticket.machine))
    member, computer = fleet.computers.get(ticket.machine, (None, None))
    if not member or not computer or member.owner != ticket.owner:
        async with run.database.read() as reader:
            has_message = any(item.wakes and item.trigger_id for item in await agents.items(reader, run.key))
        if has_message and fleet.open_to(services.repos[ticket.repo]):  # It may say to do without the computer.
            raise Refused("it is offline, and you have a new message. To wait for it, `move` there again")
        raise Offline(f"The computer {ticket.machine} is not connected.")
    if ticket.folder == ANY_FOLDER and len(computer.folders) == 1:
        ticket = replace(ticket, folder=next(iter(computer.folders)))
        async with run.write() as tx:
            await tickets.update(tx, ticket.id, folder=ticket.folder)
    if ticket.folder not in computer.folders:
        raise Refused(f"the folders that it offers are {', '.join(computer.folders)}")
    return Place(ticket, computer)


async def _give_up_place(run: Run, ticket: Ticket, notice: str) -> Ticket:
    async with run.write() as tx:
        await tickets.update(tx, ticket.id, folder=None, workspace=None)
        await results.make_saves_last(tx, ticket.id)
        await agents.put(tx, run.key, notice=notice)
    return replace(ticket, folder=None, workspace=None)


async def check_out(services: Services, place: Place, position: Position, has_begun: bool) -> Checkout:
    ticket, workspaces = position.ticket, services.workspaces
    repo = services.repos[ticket.repo]
    assert ticket.base is not None
    checkout = await workspaces.describe(ticket.repo, repo, ticket.base, position.trusted)
    if place.computer:
        return checkout
    allowed = workspaces.fleet.open_to(repo)
    # It stays where it was, or has chosen to go.
    stays = place.is_kept or (has_begun and ticket.machine in allowed)
    return await workspaces.place(checkout, [ticket.machine] if stays else allowed)


@asynccontextmanager
async def sandbox(
    services: Services,
    run: Run,
    place: Place,
    position: Position,
    mandate: Mandate,
    checkout: Checkout,
    network: Network,
) -> AsyncIterator[Sandbox]:
    ticket, workspaces = position.ticket, services.workspaces
    if place.computer and ticket.folder:
        try:
            visit = await place.computer.open(ticket.folder, network=network)
        except Refused as refusal:
            await _give_up_place(run, ticket, _turned_away(ticket, refusal))
            raise Turned from refusal
        try:
            yield visit
        finally:
            await visit.close()
        return
    name = ticket.workspace or new_name(f"t{ticket.id}")
    try:
        if place.is_kept:
            async with workspaces.open(checkout.machine, name, checkout.repo.image, network) as kept:
                yield kept
            return
        async with workspaces.create(name, checkout, position.start, mandate.branch, network) as made:
            async with run.write() as tx:
                await tickets.update(tx, ticket.id, workspace=name, machine=checkout.machine)
            yield made
    finally:
        async with run.database.read() as reader:
            is_needed = (await tickets.get(reader, ticket.id)).workspace == name
        if not is_needed:
            await workspaces.remove(checkout.machine, name)


class Turned(Exception):
    """A computer has turned the Worker away, so it begins again in the pool."""
