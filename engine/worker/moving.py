"""The tools with which a Worker sees the Machines that its Mandate allows, and goes from one to another."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from engine.agent.jobs import Jobs
from engine.domain.errors import Refused, Unavailable
from engine.domain.machine import Sandbox
from engine.domain.work import Save
from engine.runtime import Run
from engine.services import Services
from engine.store import machines, results, tickets
from engine.store.database import Reader
from engine.tickets import computers, inboxes, links
from engine.worker.branch import Position
from engine.worker.files import Path
from engine.worker.hands import Command
from engine.worker.placing import ANY_FOLDER
from engine.worker.saving import Saver
from engine.workspace import checkouts
from engine.workspace.checkouts import Checkout


class ListMachines(BaseModel):
    """List the machines that you may work on. Use it if the request is about its author's own computer or uncommitted
    work."""


class Move(BaseModel):
    """Go on on another machine. Your jobs end. Your changes follow you among the team's machines. On a person's
    computer you work in their own folder instead, while your changes wait for you to come back."""

    machine: str
    folder: str = Field(default="", description="On a person's computer, if it offers several")
    carry: bool = Field(
        default=False,
        description="When leaving a computer: merge into your files all in which the folder differs from the base "
        "branch, the commits of its own branch included. Of untracked files, only new_files",
    )
    new_files: list[Path] = Field(default=[], max_length=200)


class RunOutside(BaseModel):
    """Run a command on this computer with no sandbox, if it cannot work inside one. The owner has to agree to each."""

    command: Command
    reason: str = Field(min_length=1, max_length=300, description="One sentence for the owner")


@dataclass(frozen=True)
class Mover:
    services: Services
    run: Run
    position: Position
    checkout: Checkout
    sandbox: Sandbox
    saver: Saver
    jobs: Jobs

    async def list(self, _: ListMachines) -> str:
        fleet, here = self.services.workspaces.fleet, self.checkout.machine or self.position.ticket.machine
        found = dict.fromkeys(fleet.open_to(self.checkout.repo), "one of the team's machines")
        async with self.run.database.read() as reader:
            ticket = await tickets.get(reader, self.position.ticket.id)
            for name, owner in (await self._requesters_computers(reader)).items():
                if reason := await computers.why_barred(self.services, reader, ticket, owner):
                    found[name] = f"not for you: {reason}"
                elif name in fleet.computers:
                    folders = fleet.computers[name][1].folders
                    offered = ", ".join(folder + " (read-only)" * (not folders[folder]) for folder in folders)
                    found[name] = f"your requester's computer, with the folders: {offered}"
                else:
                    found[name] = "your requester's computer. It is offline; if you move there, you wait for it"
        lines = [f"{name}: {about}{' (you are here)' * (name == here)}" for name, about in found.items()]
        if found.keys() <= fleet.pool.keys():
            lines.append("No computer is open to you. A requester pairs theirs by saying `pair my computer` in chat.")
        return "\n".join(lines)

    async def _requesters_computers(self, reader: Reader) -> dict[str, str]:
        mandate = await tickets.mandate(reader, self.position.ticket.id)
        ids = set() if mandate.is_silent else await links.ids_of(self.services, reader, mandate.requester)
        paired = [found for found in await machines.listing(reader) if found.is_paired]
        return {found.name: found.owner for found in paired if found.owner and found.owner in ids}

    async def move(self, arguments: Move) -> str:
        """Once this has returned, the run is over."""
        ticket = self.position.ticket
        async with self.run.database.read() as reader:
            folder, owner = await self._destination(reader, arguments)
        if (arguments.machine, folder) == (self.checkout.machine or ticket.machine, ticket.folder):
            raise Refused("you are there already.")
        carries = arguments.carry or bool(arguments.new_files)
        if carries and not ticket.folder:
            raise Refused("`carry` is only for leaving a person's computer. Your own changes follow you anyway.")
        if not folder:
            await self._check_fit(arguments.machine)
        try:
            await self.jobs.close()
            return await self._leave(arguments, carries, folder, owner)
        except Refused as refusal:
            self.saver.note_change()
            raise Refused(f"{refusal} You have not moved, but your jobs have ended.") from refusal

    async def _check_fit(self, machine: str) -> None:
        """It may lack the repository's image."""
        try:
            await self.services.workspaces.on(self.checkout, machine)
        except Unavailable as error:
            raise Refused(f"{machine} cannot be used just now. {error}") from error

    async def _leave(self, arguments: Move, carries: bool, folder: str | None, owner: str | None) -> str:
        ticket, services = self.position.ticket, self.services
        if not (tree := await self.saver.last_tree()):
            raise Refused("your files cannot be saved. Delete what you generated.")
        left_behind = " Nothing was carried: what is in the folder stays there." * bool(ticket.folder)
        save, news = await self._carried(arguments) if carries else (await self.saver.save_of(tree), left_behind)
        async with self.run.write() as tx:
            await self._destination(tx, arguments)  # Someone else may have written meanwhile.
            await results.replace_interim_save(tx, ticket.id, save)
            values = {"machine": arguments.machine, "folder": folder, "owner": owner or ticket.owner}
            await tickets.update(tx, ticket.id, workspace=None, **values)
            if save:
                await inboxes.hold_back(services, tx, ticket.id)
        return f"You are going to {arguments.machine}.{news}"

    async def _destination(self, reader: Reader, arguments: Move) -> tuple[str | None, str | None]:
        """The folder and its owner, if it is a computer."""
        fleet, name = self.services.workspaces.fleet, arguments.machine
        if name in fleet.open_to(self.checkout.repo):
            return None, None
        if not (owner := (await self._requesters_computers(reader)).get(name)):
            raise Refused("you may use no such machine. `machines` lists those that you may.")
        ticket = await tickets.get(reader, self.position.ticket.id)
        if reason := await computers.why_barred(self.services, reader, ticket, owner):
            raise Refused(f"{reason}.")
        if name not in fleet.computers:
            return arguments.folder or ANY_FOLDER, owner
        folders = [*fleet.computers[name][1].folders]
        if (folder := arguments.folder or (folders[0] if len(folders) == 1 else "")) not in folders:
            raise Refused(f"folder must be one of: {', '.join(folders)}.")
        return folder, owner

    async def _carried(self, arguments: Move) -> tuple[Save | None, str]:
        ticket, mirror, start = self.position.ticket, self.checkout.mirror, self.position.start
        # Their clone may be newer than the Ticket's base, and what they have pulled is not their change.
        newest = ticket.base_branch and await mirror.fetch_if_any(ticket.base_branch)
        theirs, since = await checkouts.snapshot_of_folder(
            self.sandbox, mirror, newest or self.checkout.base, arguments.new_files
        )
        tree, conflicts = await mirror.merge(start, theirs, since)
        changed = [change.path for change in await mirror.changes(since, theirs)]
        news = f" Carried: {', '.join(changed[:30]) or 'nothing'}{' and more' * (len(changed) > 30)}."
        if changed:
            news += " That is all in which the folder differs from the base, its branch's commits too. Undo what is no "
            news += "part of your task, and name the new files that are in `new_files` when you submit."
        if conflicts:
            news += (
                f" Resolve the conflicts in: {', '.join(conflicts[:30])}. Between the markers your side comes first."
            )
        return await self.saver.save_of(tree), news
