"""The Machine and Computer ports, over a joiner's connection. Sandboxes are supervised here, in the service."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from pydantic import ValidationError

from engine.domain.errors import Unavailable
from engine.domain.machine import Disk, Sandbox
from engine.domain.network import NO_NETWORK, Network
from integrations.machines.egress import Egress
from integrations.machines.launcher import Link
from integrations.machines.remote import protocol
from integrations.machines.remote.peer import ENDING_SECONDS, Exchange, Peer
from integrations.machines.sandbox import SupervisedSandbox


async def supervise(peer: Peer, request: protocol.Request, egress: Egress, network: Network) -> Sandbox:
    # Entered first, so that a refusal reaches the caller as it is.
    stack = AsyncExitStack()
    exchange = await stack.enter_async_context(peer.call(request, streams=True))

    @asynccontextmanager
    async def launched() -> AsyncIterator[Link]:
        async with stack:
            yield exchange

    sandbox = SupervisedSandbox(launched(), egress, network)
    await sandbox.started()
    return sandbox


@dataclass(frozen=True, slots=True, eq=False)
class JoinedMachine:
    peer: Peer
    egress: Egress

    async def toolchain(self, image: str | None = None) -> str:
        return await self.peer.ask(protocol.Toolchain(image=image), str)

    async def open(
        self, workspace: str, *, copy_of: str | None = None, image: str | None = None, network: Network = NO_NETWORK
    ) -> Sandbox:
        request = protocol.OpenWorkspace(workspace=workspace, copy_of=copy_of, image=image)
        return await supervise(self.peer, request, self.egress, network)

    async def seal(self, workspace: str, name: str) -> None:
        await self.peer.ask(protocol.Seal(workspace=workspace, name=name), object)

    async def workspaces(self) -> list[str]:
        return await self.peer.ask(protocol.ListWorkspaces(), list)

    async def remove(self, workspace: str) -> None:
        await self.peer.ask(protocol.Remove(workspace=workspace), object)

    async def disk(self) -> Disk:
        return await self.peer.ask(protocol.MeasureDisk(), Disk)


@dataclass(frozen=True, slots=True, eq=False)
class JoinedComputer:
    peer: Peer
    egress: Egress
    folders: Mapping[str, bool]

    async def open(self, folder: str, *, network: Network = NO_NETWORK) -> Sandbox:
        return await supervise(self.peer, protocol.OpenFolder(folder=folder), self.egress, network)

    def outside(self, folder: str, reason: str) -> Sandbox:
        return Outside(self.peer, folder, reason)


@dataclass(slots=True)
class Outside:
    peer: Peer
    folder: str
    reason: str
    _running: set[Exchange] = field(default_factory=set)
    _closed: bool = False

    async def exec(
        self,
        argv: Sequence[str],
        on_output: Callable[[bytes], None],
        stdin: bytes | AsyncIterable[bytes] = b"",
    ) -> int:
        if stdin:
            on_output(b"A command outside the sandbox takes no input.\n")
            return 126
        try:
            request = protocol.RunOutside(folder=self.folder, reason=self.reason, argv=list(argv))
        except ValidationError:
            on_output(b"A command outside the sandbox must be text.\n")
            return 126
        self._require_open()
        async with self.peer.call(request, streams=True) as exchange:
            self._running.add(exchange)
            try:
                self._require_open()
                while data := await exchange.chunk():
                    on_output(data)
                return await exchange.result(int, ENDING_SECONDS)
            finally:
                self._running.remove(exchange)

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*map(self.peer.cancel, self._running))

    def _require_open(self) -> None:
        if self._closed:
            raise Unavailable("The sandbox is gone: it was closed")
