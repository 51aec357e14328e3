"""The service's end of `hushfix machine join`: pairs Machines, and lends each for as long as it is connected."""

import asyncio
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import structlog
from aiohttp import web
from pydantic import ValidationError

from engine.domain.errors import Refused, StoreDown, Unavailable
from engine.domain.machine import Member, Roster
from integrations.machines.egress import Egress
from integrations.machines.remote import protocol
from integrations.machines.remote.lent import JoinedComputer, JoinedMachine
from integrations.machines.remote.peer import Peer
from integrations.machines.remote.protocol import Goodbye, Hello, Pair, Paired, Welcome, hang_up, receive, send
from integrations.machines.remote.racing import race

log = structlog.get_logger()

REPLACED = "A newer connection with this Machine's token has taken its place."


@dataclass(slots=True)
class Connection:
    peer: Peer
    token_digest: bytes
    dismissed: asyncio.Event = field(default_factory=asyncio.Event)
    returned: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the Roster no longer has it."""


class Hub:
    def __init__(self, roster: Roster, egress: Egress) -> None:
        self._roster = roster
        self._egress = egress
        self._connections: dict[str, Connection] = {}
        self._closed = False

    def add_routes(self, app: web.Application) -> None:
        app.router.add_post(protocol.PAIR, self._pair)
        app.router.add_get(protocol.CONTROL, self._control, allow_head=False)
        app.router.add_get(protocol.LINK, self._link, allow_head=False)

    async def close(self) -> None:
        """Ends every lending. The joiners keep trying to connect."""
        self._closed = True
        await asyncio.gather(*map(self._dismiss, list(self._connections)))

    async def _pair(self, request: web.Request) -> web.Response:
        with refusing():
            check_version(request)
            try:
                async with asyncio.timeout(protocol.GREETING_SECONDS):
                    body = await request.clone(client_max_size=protocol.LONGEST_BODY).read()
                pair = Pair.model_validate_json(body)
            except (ValidationError, TimeoutError):
                raise web.HTTPBadRequest(text="This is not a request to pair.") from None
            token = await self._roster.pair(pair.code, pair.is_personal, pair.old_token)
        return web.json_response(text=Paired(token=token).model_dump_json())

    async def _control(self, request: web.Request) -> web.WebSocketResponse:
        with refusing():
            check_version(request)
            member = await self._roster.identify(token_of(request))
        socket = await accept(request)
        try:
            async with asyncio.timeout(protocol.GREETING_SECONDS):
                hello = await receive(socket, protocol.HELLO)
            await self._serve(member, hello, socket, digest(request))
        except Refused as refusal:
            log.info("A Machine was sent away", machine=member.name, reason=str(refusal))
            with suppress(TimeoutError):
                async with asyncio.timeout(protocol.HANG_UP_SECONDS):
                    await send(socket, goodbye(refusal))
        except (Unavailable, StoreDown, TimeoutError) as error:
            log.info("A Machine's connection failed", machine=member.name, reason=str(error))
        finally:
            await hang_up(socket)
            cut(request)
        return socket

    async def _serve(self, member: Member, hello: Hello, socket: web.WebSocketResponse, token_digest: bytes) -> None:
        if member.owner is None and hello.folders:
            raise Refused(f"{member.name} was paired as a member of the pool, which offers no folders.")
        if member.owner is not None and not hello.folders:
            raise Refused(f"{member.name} was paired as a person's own computer. Offer a folder with --folder.")
        await self._dismiss(member.name)
        if self._closed:
            return
        peer = Peer(member.name, socket)
        connection = self._connections[member.name] = Connection(peer, token_digest)
        try:
            await race(
                self._lend(member, hello, socket, peer),
                peer.listen(),
                self._await_dismissal(connection),
                then=peer.lose,
            )
        finally:
            del self._connections[member.name]
            connection.returned.set()

    async def _lend(self, member: Member, hello: Hello, socket: web.WebSocketResponse, peer: Peer) -> None:
        await send(socket, Welcome(name=member.name))
        if member.owner is None:
            await self._roster.lend_machine(member, JoinedMachine(peer, self._egress))
        else:
            await self._roster.lend_computer(member, JoinedComputer(peer, self._egress, hello.folders))

    async def _await_dismissal(self, connection: Connection) -> None:
        await connection.dismissed.wait()
        if not self._closed:
            raise Refused(REPLACED)

    async def _dismiss(self, name: str) -> None:
        while connection := self._connections.get(name):
            connection.dismissed.set()
            await connection.returned.wait()

    async def _link(self, request: web.Request) -> web.WebSocketResponse:
        shown = digest(request)
        peer = next((known.peer for known in self._connections.values() if known.token_digest == shown), None)
        if not peer or not (exchange := peer.claim(request.match_info["call"])):
            raise web.HTTPNotFound(text="No sandbox was asked of this Machine under that id.")
        socket = await accept(request)
        exchange.link.set_result(socket)
        try:
            await exchange.released.wait()
        finally:
            cut(request)
        return socket


async def accept(request: web.Request) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(
        heartbeat=protocol.HEARTBEAT_SECONDS, max_msg_size=protocol.LONGEST_MESSAGE, compress=False
    )
    await socket.prepare(request)
    return socket


def cut(request: web.Request) -> None:
    """Unlike closing, this waits for no peer, and wakes whoever waits to read or write."""
    if request.transport:
        request.transport.abort()


def token_of(request: web.Request) -> str:
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if not token or not token.isascii():
        raise web.HTTPUnauthorized(text="This address is for `hushfix machine join`.")
    return token


def digest(request: web.Request) -> bytes:
    return hashlib.sha256(token_of(request).encode()).digest()


def check_version(request: web.Request) -> None:
    try:
        theirs = int(request.headers.get(protocol.VERSION_HEADER, "")[:9])
    except ValueError:
        raise web.HTTPBadRequest(text="This address is for `hushfix machine join`.") from None
    if theirs != protocol.VERSION:
        older = "this computer" if theirs < protocol.VERSION else "the service"
        raise Refused(
            f"The service speaks protocol {protocol.VERSION}, and this computer {theirs}. Upgrade Hushfix on {older}."
        )


def goodbye(refusal: Refused) -> Goodbye:
    return Goodbye(reason=str(refusal)[: protocol.LONGEST_TEXT])


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise web.HTTPForbidden(text=goodbye(refusal).model_dump_json(), content_type="application/json") from None
    except (StoreDown, Unavailable):
        raise web.HTTPServiceUnavailable() from None
