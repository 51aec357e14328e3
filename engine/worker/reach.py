"""What a Worker reaches beyond its sandbox: hosts, named services and MCP tools."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel, Field, RootModel

from engine.agent.tools import Tool
from engine.domain.audience import Circle
from engine.domain.errors import Refused, StoreDown, Unavailable
from engine.domain.network import Network, RemoteTool
from engine.domain.work import Mandate, Ticket
from engine.runtime import Fenced, Run
from engine.services import Services
from engine.store import tickets, writes
from engine.tickets import leaves, mandates

# A service is the team's own: guests and the public do not get to read it through a Worker.
_INSIDERS = (Circle.REPOSITORY, Circle.TEAM, Circle.PRIVATE)
_REFUSALS_AT_ONCE = 5
_TOOL_NAME = 64
_WRITES_TOLD = 10


class RequestHost(BaseModel):
    """Ask an admin to let this ticket reach a host that the proxy refuses, if you cannot do without it."""

    host: str = Field(
        max_length=100,
        pattern=r"^[A-Za-z0-9][A-Za-z0-9.-]*(:[1-9][0-9]{0,4})?$",
        description="name or name:port, not a URL",
    )
    reason: str = Field(min_length=1, max_length=300, description="One sentence")


class _Arguments(RootModel[dict[str, Any]]):
    """The server checks them against its own schema."""


class Reach:
    """The `Warden` of one Worker's sandbox."""

    def __init__(self, services: Services, run: Run, ticket: Ticket, mandate: Mandate) -> None:
        self._services = services
        self._run = run
        self._ticket = ticket
        self._is_silent = mandate.is_silent
        self._hosts: list[str] = []
        self._names = services.repos[ticket.repo].services if ticket.audience.circle in _INSIDERS else ()
        self._refusals: dict[str, None] = {}
        self._has_read = False
        self._under_way: set[int] = set()
        self.network = Network(hosts=self._hosts, services=self._names, warden=self)
        self.for_proof = replace(self.network, warden=_ReadOnly(self))

    async def follow(self, mandate: Mandate) -> None:
        self._is_silent = mandate.is_silent
        async with self._run.database.read() as reader:
            self._hosts[:] = await leaves.hosts_of(self._services, reader, mandate)

    def describe(self) -> list[str]:
        found = [self._services.named.describe(name, may_write=not self._is_silent) for name in self._names]
        hosts = [f"Hosts that you can reach: {', '.join(self._hosts)}"] * bool(self._hosts)
        return [*hosts, *filter(None, found)]

    async def tools(self) -> tuple[list[Tool[Any]], list[str]]:
        """Those of MCP servers, and what to tell of the servers that do not answer."""
        tools: list[Tool[Any]] = []
        notices = []
        listed = await asyncio.gather(*map(self._services.named.tools, self._names), return_exceptions=True)
        for name, found in zip(self._names, listed, strict=True):
            if isinstance(found, Refused | Unavailable):
                notices.append(f"The tools of {name} are missing. {found}")
            elif isinstance(found, BaseException):
                raise found
            else:
                tools += [self._as_tool(name, tool) for tool in found if not (tool.writes and self._is_silent)]
        return list({tool.name: tool for tool in tools}.values()), notices

    async def writes_so_far(self) -> list[str]:
        """A command may have been cut short after its write was answered."""
        if not self._names:
            return []
        async with self._run.database.read() as reader:
            sent = await writes.latest(reader, self._ticket.id, _WRITES_TOLD)
        return [f"Your latest writes, which you must not repeat by mistake: {'; '.join(sent)}."] * bool(sent)

    def _as_tool(self, server: str, tool: RemoteTool) -> Tool[Any]:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}__{tool.spec.name}")[:_TOOL_NAME]
        return Tool(name, _Arguments, partial(self._call, server, tool), given=replace(tool.spec, name=name))

    async def _call(self, server: str, tool: RemoteTool, arguments: _Arguments) -> str:
        call = partial(self._services.named.call, server, tool.spec.name, arguments.root)
        await self.reading(server)
        try:
            if not tool.writes:
                return await call()
            async with self.writing(server, tool.spec.name):
                try:
                    return await call()
                except Refused as refusal:  # A known outcome.
                    return f"Error: {refusal}"
        except Unavailable as error:
            raise Refused(f"{error}{' It may have had its effect all the same.' * tool.writes}") from error

    async def request_host(self, arguments: RequestHost) -> str:
        async with self._run.write() as tx:
            return await leaves.ask_for_host(self._services, tx, self._ticket, arguments.host.lower(), arguments.reason)

    def refused(self, reason: str) -> None:
        if len(self._refusals) < _REFUSALS_AT_ONCE:
            self._refusals[reason] = None

    def take_refusals(self) -> list[str]:
        refusals, self._refusals = self._refusals, {}
        can_ask = not self._is_silent and self._services.policy.admins and any("allow_hosts" in one for one in refusals)
        advice = ["If you cannot do without a host, `request_host` asks an admin."] * bool(can_ask)
        return ["\n".join(["The proxy has refused:", *(f"- {one}" for one in refusals), *advice])] * bool(refusals)

    async def reading(self, service: str) -> None:
        if not self._has_read:
            async with self._run.database.write() as tx:
                await tickets.count_closed_read(tx, self._ticket.id)
            self._has_read = True

    @asynccontextmanager
    async def writing(self, service: str, action: str) -> AsyncIterator[None]:
        try:
            write_id = await self._record(service, action)
        except (Fenced, StoreDown, Unavailable) as error:
            raise Refused("The write was not sent, because its Mandate could not be checked.") from error
        try:
            yield
            async with self._run.database.write() as tx:
                await writes.settle(tx, write_id)
        finally:
            self._under_way.discard(write_id)

    async def _record(self, service: str, action: str) -> int:
        services, ticket = self._services, self._ticket
        async with self._run.database.read() as reader:
            mandate = await tickets.mandate(reader, ticket.id)
        if mandate.is_silent:
            raise Refused("Work that nobody asked for may only read from a service.")
        await mandates.check_standing(services, mandate, ticket.audience)
        async with self._run.write() as tx:
            # The body is not compared: a model that tries again may well word it differently.
            unknown = set(await writes.unsettled(tx, ticket.id, service, action)) - self._under_way
            if not unknown:
                self._under_way.add(write_id := await writes.begin(tx, ticket.id, service, action))
                return write_id
            refusal = await leaves.ask_to_repeat(
                services, tx, await tickets.get(tx, ticket.id), min(unknown), service, action
            )
        raise Refused(refusal)


class _ReadOnly:
    """A proof runs its tests several times, and would repeat each write."""

    def __init__(self, reach: Reach) -> None:
        self.refused, self.reading = reach.refused, reach.reading

    def writing(self, service: str, action: str) -> Any:
        raise Refused("The tests of a proof may only read from a service.")
