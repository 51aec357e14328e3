"""One HTTP request from a sandbox, and its answer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

import h11

from engine.domain.errors import Refused, Unavailable
from integrations.services.upstream import Answer, Headers

# A body is whole before anything is sent, so that a client that gives up leaves no half of a write.
_LARGEST_BODY_MB = 10
_LONGEST_TARGET = 2**14


class Client(Protocol):
    async def read(self) -> bytes: ...

    async def write(self, data: bytes) -> None: ...


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    target: str
    headers: Headers
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]

    @property
    def form(self) -> str:
        """The body, if a server might look for fields in it."""
        kind = self.header(b"content-type").lower()
        has_fields = not kind or any(word in kind for word in ("form", "multipart", "json"))
        if not has_fields or self.method != "POST":
            return ""
        if self.header(b"content-encoding"):
            raise Refused("Send this request uncompressed, so that its fields can be checked.")
        return self.body.decode("latin-1")

    def header(self, name: bytes) -> str:
        return ",".join(value.decode("latin-1") for key, value in self.headers if key.lower() == name)


class Exchange:
    def __init__(self, client: Client, opening: bytes) -> None:
        self._client = client
        self._connection = h11.Connection(h11.SERVER, max_incomplete_event_size=2**16)
        if opening:
            self._connection.receive_data(opening)

    async def receive(self) -> Request:
        head, body = await self._next(), bytearray()
        if not isinstance(head, h11.Request) or len(head.target) > _LONGEST_TARGET:
            raise Refused("The request is empty, or its address is too long.")
        if self._connection.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(part := await self._next(), h11.Data):
            body += part.data
            if len(body) > _LARGEST_BODY_MB * 2**20:
                raise Refused(f"A request to a service may carry {_LARGEST_BODY_MB} MB at most.")
        return Request(head.method.decode(), head.target.decode(), head.headers.raw_items(), bytes(body))

    @asynccontextmanager
    async def while_client_waits(self) -> AsyncIterator[None]:
        """Cut short with `Unavailable` if the client hangs up."""

        async def watch() -> None:
            with suppress(Unavailable):
                while await self._client.read():
                    pass
            patience.reschedule(0)

        try:
            async with asyncio.timeout(None) as patience:
                watching = asyncio.create_task(watch())
                try:
                    yield
                finally:
                    watching.cancel()
        except TimeoutError:
            raise Unavailable("The client closed its connection before the answer came.") from None

    async def reply(self, answer: Answer) -> None:
        headers = [*answer.headers, (b"Connection", b"close")]
        # If the service breaks off, so does this, and the client sees that the body is not whole.
        with suppress(Unavailable, h11.LocalProtocolError):
            await self._send(h11.Response(status_code=answer.status, reason=answer.reason, headers=headers))
            async for chunk in answer.body:
                await self._send(h11.Data(chunk))
            await self._send(h11.EndOfMessage())

    async def _next(self) -> object:
        try:
            while (event := self._connection.next_event()) is h11.NEED_DATA:
                self._connection.receive_data(await self._client.read())
        except h11.RemoteProtocolError:
            raise Refused("This is no whole HTTP request. A service is reached with plain http://.") from None
        return event

    async def _send(self, event: h11.Event) -> None:
        await self._client.write(self._connection.send(event) or b"")
