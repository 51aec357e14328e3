"""In the background, for each member of the pool: `setup` runs before a Ticket needs it, and the disk is cleared."""

import asyncio
import time
from contextlib import suppress

import structlog

from engine.domain.errors import Refused
from engine.domain.machine import Machine
from engine.domain.policy import Repo
from engine.domain.work import RUNNABLE, Ticket
from engine.proof import parts
from engine.services import Services
from engine.store import results, tickets
from engine.tickets import speech
from engine.worker import branch
from engine.workspace import checkouts, stored_elsewhere
from engine.workspace.checkouts import Checkout, EnvironmentFailed
from engine.workspace.names import Warm, digest, warm_among

log = structlog.get_logger()

_DAY = 86400
_RETRY_SECONDS = 3600


async def keep_machines(services: Services) -> None:
    fleet, kept = services.workspaces.fleet, dict[Machine, asyncio.Task[None]]()
    async with asyncio.TaskGroup() as group:
        while True:
            for machine in kept.keys() - set(fleet.pool.values()):
                kept.pop(machine).cancel()
            for name, machine in fleet.pool.items():
                if machine not in kept:
                    kept[machine] = group.create_task(_Keeper(services, name, machine).run())
            await fleet.until_joined(fleet.settings.refresh_seconds)


class _Keeper:
    def __init__(self, services: Services, name: str, machine: Machine) -> None:
        self._services = services
        self._workspaces = services.workspaces
        self._name = name
        self._machine = machine
        self._repos = {
            repo: table for repo, table in services.repos.items() if name in self._workspaces.fleet.open_to(table)
        }
        self._failed_at: dict[str, float] = {}
        self._evicted: set[str] = set()
        """Families. One that made room is not made again until a Ticket needs it, or the two would take turns."""
        self._current: dict[str, str] = {}

    async def run(self) -> None:
        while True:
            for name, repo in self._repos.items():
                try:
                    await self._warm(name, repo)
                except Exception as error:
                    log.info("A workspace was not warmed", repo=name, machine=self._name, error=str(error))
            try:
                await self._clean()
            except Exception as error:
                log.warning("Workspaces were not cleaned up", machine=self._name, error=str(error))
            await asyncio.sleep(self._workspaces.fleet.settings.refresh_seconds)

    async def _warm(self, name: str, repo: Repo) -> None:
        services, workspaces, family = self._services, self._workspaces, digest(name)
        newest = await branch.newest_of(workspaces.mirror(name), await branch.usual_base(services, name))
        try:
            checkout = await workspaces.on(await workspaces.describe(name, repo, newest, newest), self._name)
        except Refused as refusal:
            await self._tell(
                f"image:{name}:{self._name}:{speech.today()}", f"{self._name} cannot hold {name}: {refusal}"
            )
            return
        if missing := parts.missing_paths(repo, checkout.files):
            text = f"`paths` or `depends_on` in hushfix.toml names what {name} does not have: {', '.join(missing)}."
            await self._tell(f"paths:{name}:{missing}:{speech.today()}", text)
        self._current[family] = checkout.setup
        warm = await workspaces.find_warm(checkout)
        if warm:
            self._evicted.discard(family)
        # With time the base drifts, and each new workspace has more to catch up on.
        is_fresh = warm and (warm.commit == newest or warm.made_at > time.time() - _DAY)
        has_failed = self._failed_at.get(checkout.setup, 0) > time.time() - _RETRY_SECONDS
        if not (is_fresh or has_failed or family in self._evicted):
            await self._set_up(checkout, has_older=warm is not None)

    async def _set_up(self, checkout: Checkout, has_older: bool) -> None:
        services = self._services
        try:
            await self._workspaces.set_up(checkout)
        except EnvironmentFailed as failure:
            self._failed_at[checkout.setup] = time.time()
            if has_older:
                text = f"{failure} Its last good result stays in use."
                await self._tell(f"refresh:{failure}:{speech.today()}", text, failure.output)
                return
            async with services.database.write() as tx:
                await speech.tell_of_broken_environment(services, tx, str(failure), failure.output)
            return
        if missing := await stored_elsewhere.describe(checkout):
            await self._tell(f"elsewhere:{checkout.mirror.repo}", missing)
        await self._clean()

    async def _clean(self) -> None:
        workspaces, names = self._workspaces, await self._machine.workspaces()
        warm = warm_among(names)
        # Before the store is read: a workspace is in use until it has been noted there.
        known = {*workspaces.in_use, *(found.name for found in warm)}
        async with self._services.database.read() as reader:
            holders = await tickets.with_workspace_on(reader, self._name)
        for name in set(names) - known - {ticket.workspace for ticket in holders}:
            await self._machine.remove(name)

        resting = [ticket for ticket in holders if ticket.stage not in RUNNABLE and ticket.workspace in names]
        newest = {found.setup: found for found in reversed(warm)}
        families = {digest(name) for name in self._repos}
        current = [
            one
            for one in newest.values()
            if one.family in families and self._current.get(one.family, one.setup) == one.setup
        ]
        outdated = [found for found in warm if found not in current]
        # What is cheapest to lose comes first.
        for found in sorted(outdated, key=self._used_at):
            is_wanted = found == newest[found.setup] and self._used_at(found) > time.time() - _DAY
            if not is_wanted or await self._is_over_budget():
                await self._remove(found)
        for ticket in resting:
            if ticket.updated_at < time.time() - _DAY or await self._is_over_budget():
                with suppress(Refused):  # Its files cannot be saved, so they stay.
                    await self._put_away(ticket)
        for found in sorted(current, key=self._used_at):
            if await self._is_over_budget() and await self._remove(found):
                self._evicted.add(found.family)
                text = (
                    f"The workspaces on {self._name} do not fit its `budget_gb` under [sandbox]. I have removed a "
                    "result of `setup`, so some work will start slowly."
                )
                await self._tell(f"disk:{self._name}:{speech.today()}", text)

    def _used_at(self, warm: Warm) -> float:
        return self._workspaces.used_at.get((self._name, warm.setup), 0)

    async def _is_over_budget(self) -> bool:
        disk = await self._machine.disk()
        return disk.used > disk.budget

    async def _remove(self, warm: Warm) -> bool:
        if is_idle := warm.name not in self._workspaces.in_use:
            await self._machine.remove(warm.name)
        return is_idle

    async def _put_away(self, ticket: Ticket) -> None:
        """A stop destroys nothing, so the files are saved first."""
        services, workspaces, mirror = self._services, self._workspaces, self._workspaces.mirror(ticket.repo)
        assert ticket.workspace and ticket.base
        if (turn := workspaces.turn_of(ticket.id)).locked():
            return
        async with turn:
            async with services.database.read() as reader:
                if await tickets.get(reader, ticket.id) != ticket:
                    return
                given = await results.save(reader, ticket.id, with_interim=False)
            start = given.head if given else ticket.base
            image = services.repos[ticket.repo].image if ticket.repo in services.repos else None
            async with workspaces.open(self._name, ticket.workspace, image) as sandbox:
                tree = await checkouts.snapshot(sandbox, mirror, ticket.base, start)
            save = await branch.save_if_changed(mirror, ticket, tree, start)
            async with services.database.write() as tx:
                if await tickets.get(tx, ticket.id) != ticket:
                    return
                await results.replace_interim_save(tx, ticket.id, save)
                await tickets.update(tx, ticket.id, workspace=None, updated_at=ticket.updated_at)
            await self._machine.remove(ticket.workspace)
        log.info("Workspace put away", ticket=f"t{ticket.id}")

    async def _tell(self, once: str, text: str, details: str = "") -> None:
        async with self._services.database.write() as tx:
            await speech.tell_admins(self._services, tx, once, text, details)
