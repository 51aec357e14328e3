"""One joiner's connection as the service sees it: the calls that are under way, and their links."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from aiohttp import WSMsgType, web

from engine.domain.errors import Refused, Unavailable
from integrations.machines.remote.protocol import ANSWER, Answer, Call, Cancel, Request, receive, send

T = TypeVar("T")

ANSWER_SECONDS = 30 * 60  # an image may have to be pulled first
ENDING_SECONDS = 20


class Exchange:
    """One call. For a sandbox, it is the `Link` too."""

    def __init__(self, name: str, streams: bool) -> None:
        self.id = secrets.token_hex(16)
        self.awaits_link = streams
        self.answer: asyncio.Future[Answer] = asyncio.Future()
        self.link: asyncio.Future[web.WebSocketResponse] = asyncio.Future()
        self.released = asyncio.Event()
        self._name = name

    def fail(self, why: str) -> None:
        if not self.answer.done():
            self.answer.set_result(Answer(id=self.id, failure=why))
        self.released.set()

    async def result(self, kind: type[T], seconds: float = ANSWER_SECONDS) -> T:
        await asyncio.wait([self.answer], timeout=seconds)
        if not self.answer.done():
            raise Unavailable(f"The Machine {self._name} did not answer.")
        answer = self.answer.result()
        if answer.failure is not None:
            raise (Refused if answer.is_refusal else Unavailable)(answer.failure)
        if not isinstance(answer.result, kind):
            raise Unavailable(f"The Machine {self._name} gave an answer of the wrong kind.")
        return answer.result

    async def linked(self) -> None:
        either: list[asyncio.Future[Any]] = [self.link, self.answer]
        await asyncio.wait(either, timeout=ANSWER_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not self.link.done():
            await self.result(object, seconds=0)
            raise Unavailable(f"The Machine {self._name} started nothing.")

    async def chunk(self) -> bytes:
        """The link's next bytes, or none at its end."""
        message = await self.link.result().receive()
        await asyncio.sleep(0)  # a read of buffered messages does not let other tasks run
        if message.type is WSMsgType.BINARY:
            return bytes(message.data)
        if message.type is WSMsgType.CLOSE:
            return b""
        raise await self._broken()

    async def read(self) -> bytes:
        if data := await self.chunk():
            return data
        raise await self._broken()

    async def write(self, data: bytes) -> None:
        try:
            await self.link.result().send_bytes(data)
        except OSError:
            raise await self._broken() from None

    async def _broken(self) -> OSError:
        """Why a link ended is in the answer, which travels apart from it."""
        await asyncio.wait([self.answer], timeout=ENDING_SECONDS)
        why = self.answer.result().failure if self.answer.done() else None
        return OSError(why or f"its connection to the Machine {self._name} ended")


class Peer:
    def __init__(self, name: str, socket: web.WebSocketResponse) -> None:
        self.name = name
        self._socket = socket
        self._exchanges: dict[str, Exchange] = {}
        self._why_lost: str | None = None

    async def listen(self) -> None:
        """Until the connection is lost, when it raises `Unavailable`."""
        while True:
            answer = await receive(self._socket, ANSWER)
            if (exchange := self._exchanges.get(answer.id)) and not exchange.answer.done():
                exchange.answer.set_result(answer)

    def lose(self) -> None:
        self._why_lost = f"The Machine {self.name} is no longer connected."
        for exchange in self._exchanges.values():
            exchange.fail(self._why_lost)

    def claim(self, call: str) -> Exchange | None:
        """The call for which a link is dialled. Each has one at most."""
        if not (exchange := self._exchanges.get(call)) or not exchange.awaits_link:
            return None
        exchange.awaits_link = False
        return exchange

    async def ask(self, request: Request, kind: type[T]) -> T:
        async with self.call(request, streams=False) as exchange:
            return await exchange.result(kind)

    @asynccontextmanager
    async def call(self, request: Request, *, streams: bool) -> AsyncIterator[Exchange]:
        """Leaving it cancels the call, and waits until the joiner has ended what it started."""
        if self._why_lost:
            raise Unavailable(self._why_lost)
        exchange = Exchange(self.name, streams)
        self._exchanges[exchange.id] = exchange
        try:
            async with asyncio.timeout(ENDING_SECONDS):
                await send(self._socket, Call(id=exchange.id, request=request))
            if streams:
                await exchange.linked()
            yield exchange
        except OSError as error:
            raise Unavailable(str(error) or f"The Machine {self.name} takes no calls.") from error
        finally:
            try:
                if not exchange.answer.done():
                    await self.cancel(exchange)
            finally:
                exchange.released.set()
                del self._exchanges[exchange.id]

    async def cancel(self, exchange: Exchange) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(ENDING_SECONDS):
                await send(self._socket, Cancel(id=exchange.id))
                exchange.released.set()
                await asyncio.wait([exchange.answer])
