"""The joining end: stays connected, and answers the service's calls."""

import asyncio
import random
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn, Protocol

import structlog
from yarl import URL

from engine.domain.errors import Refused, Unavailable
from integrations.machines.opening import open_machine
from integrations.machines.remote import protocol
from integrations.machines.remote.dialer import Dialer, open_dialer
from integrations.machines.remote.offered import Folder
from integrations.machines.remote.pairing import obtain_token
from integrations.machines.remote.personal import COMMAND_MINUTES, PersonalComputer
from integrations.machines.remote.pool import PoolMember
from integrations.machines.remote.protocol import Answer, Call, Cancel, Goodbye, Hello, Socket, Welcome, receive, send
from integrations.machines.remote.racing import finish
from integrations.machines.remote.relay import Dial
from integrations.machines.remote.terminal import Terminal
from integrations.machines.settings import MachineSettings

log = structlog.get_logger()

SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 15.0
MOST_CALLS = 512


class Offer(Protocol):
    @property
    def folders(self) -> Mapping[str, bool]: ...

    async def serve(self, request: protocol.Request, dial: Dial) -> protocol.Result: ...


async def join(
    url: URL,
    code: str | None,
    folders: Mapping[str, Folder],
    settings: MachineSettings,
    state: Path,
    terminal: Terminal,
) -> NoReturn:
    """With folders as a person's computer, else as a member of the pool. Raises `Refused` when it is sent away."""
    if folders and settings.command_minutes is None:
        settings = settings.model_copy(update={"command_minutes": COMMAND_MINUTES})
    async with open_dialer(url, settings.certificates) as dialer, open_machine(settings, state) as machine:
        offer: Offer = PoolMember(machine)
        if folders:
            offer = computer = PersonalComputer(machine, settings, folders, terminal)
            await computer.try_out()
        token = await obtain_token(dialer, state, code, is_personal=bool(folders))
        await Joiner(dialer, token, offer, terminal).stay_connected()


class Joiner:
    def __init__(self, dialer: Dialer, token: str, offer: Offer, terminal: Terminal) -> None:
        self._dialer = dialer
        self._token = token
        self._offer = offer
        self._terminal = terminal
        self._calls: dict[str, asyncio.Task[protocol.Result]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._last_news = ""

    async def stay_connected(self) -> NoReturn:
        pause = SHORTEST_PAUSE
        while True:
            began = time.monotonic()
            try:
                await self._connect()
            except Unavailable as error:
                self._report(f"Cannot connect to {self._dialer.url}: {error}. Still trying.")
            if time.monotonic() - began > LONGEST_PAUSE:
                pause = SHORTEST_PAUSE
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 1.5, LONGEST_PAUSE)

    def _report(self, news: str) -> None:
        if news != self._last_news:
            self._terminal.say(news)
        self._last_news = news

    async def _connect(self) -> None:
        async with self._dialer.connect(protocol.CONTROL, self._token, protocol.HEARTBEAT_SECONDS) as socket:
            name = await self._greet(socket)
            role = "your own computer" if self._offer.folders else "a member of the pool"
            self._report(f"Connected to {self._dialer.url} as {name}, {role}.")
            try:
                while True:
                    self._obey(await next_order(socket), socket)
            except Unavailable as error:
                self._report(f"Lost the connection: {error}. Its commands are ended. Connecting again.")
            finally:
                await self._end_calls()

    async def _greet(self, socket: Socket) -> str:
        try:
            async with asyncio.timeout(protocol.GREETING_SECONDS):
                await send(socket, Hello(folders=dict(self._offer.folders)))
                welcome = await next_order(socket)
        except TimeoutError:
            raise Unavailable("no answer in time") from None
        if not isinstance(welcome, Welcome):
            raise Unavailable("the service broke the protocol")
        return welcome.name

    def _obey(self, order: protocol.Order, socket: Socket) -> None:
        if isinstance(order, Cancel):
            self._cancel(order.id)
        elif isinstance(order, Call) and order.id not in self._calls and len(self._answering) < MOST_CALLS:
            path = protocol.LINK.format(call=order.id)
            serving = self._offer.serve(order.request, lambda: self._dialer.connect(path, self._token))
            self._calls[order.id] = asyncio.create_task(serving)
            answering = asyncio.create_task(self._answer(order.id, socket))
            self._answering.add(answering)
            answering.add_done_callback(self._answering.discard)
        else:
            raise Unavailable("the service broke the protocol")

    def _cancel(self, call: str) -> None:
        """Only once, so that nothing cuts its cleaning up short."""
        if (task := self._calls.get(call)) and not task.cancelling():
            task.cancel()

    async def _answer(self, call: str, socket: Socket) -> None:
        await asyncio.wait([self._calls[call]])
        await send(socket, answer_of(call, self._calls.pop(call)))

    async def _end_calls(self) -> None:
        for call in self._calls:
            self._cancel(call)
        for answering in self._answering:
            answering.cancel()
        ending = asyncio.gather(*self._calls.values(), return_exceptions=True)
        self._calls.clear()
        await finish(ending)


async def next_order(socket: Socket) -> protocol.Order:
    order = await receive(socket, protocol.FROM_SERVICE)
    if isinstance(order, Goodbye):
        raise Refused(order.reason)
    return order


def answer_of(call: str, task: asyncio.Task[protocol.Result]) -> Answer:
    try:
        return Answer(id=call, result=task.result())
    except asyncio.CancelledError:
        return Answer(id=call, failure="it was cancelled")
    except Exception as error:
        if not isinstance(error, Refused | Unavailable | OSError):
            log.error("a call failed", reason=repr(error))
        failure = str(error).encode(errors="replace").decode()[: protocol.LONGEST_TEXT]
        return Answer(id=call, failure=failure, is_refusal=isinstance(error, Refused))
