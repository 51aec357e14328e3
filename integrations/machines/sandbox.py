"""The Sandbox port, spoken to a supervisor. Nothing that the supervisor sends is trusted."""

import asyncio
import itertools
import os
from collections.abc import AsyncIterable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field

import structlog

from engine.domain.errors import Unavailable
from engine.domain.network import Network
from integrations.machines.channel import Channel
from integrations.machines.egress import Egress
from integrations.machines.launcher import Link
from integrations.machines.supervisor import frames

log = structlog.get_logger()

START_SECONDS = 120
KILL_SECONDS = 10


@dataclass(slots=True)
class Command:
    stdin: Channel
    on_output: Callable[[bytes], None]
    status: int | None = None
    failure: Exception | None = None
    decided: asyncio.Event = field(default_factory=asyncio.Event)
    gone: asyncio.Event = field(default_factory=asyncio.Event)

    def fail(self, failure: Exception) -> None:
        if not self.decided.is_set():
            self.failure = failure
            self.decided.set()

    def deliver(self, kind: int, payload: bytes) -> None:
        if kind == frames.EXIT and len(payload) == frames.NUMBER.size:
            (self.status,) = frames.NUMBER.unpack(payload)
            self.decided.set()
            self.gone.set()
        elif kind != frames.DATA:
            self.stdin.deliver(kind, payload)
        elif not self.decided.is_set():
            try:
                self.on_output(payload)
            except Exception as error:
                self.fail(error)

    async def feed(self, stdin: bytes | AsyncIterable[bytes]) -> None:
        try:
            if isinstance(stdin, AsyncIterable):
                async for chunk in stdin:
                    await self.stdin.write(chunk)
            else:
                await self.stdin.write(stdin)
            await self.stdin.end()
        except Exception as error:  # the command must not take half its input for the whole
            self.fail(error)


class SupervisedSandbox:
    def __init__(self, launch: AbstractAsyncContextManager[Link], egress: Egress, network: Network) -> None:
        self._egress = egress
        self._network = network
        self._numbers = itertools.count(1, 2)
        self._commands: dict[int, Command] = {}
        self._connections: dict[int, tuple[Channel, asyncio.Task[None]]] = {}
        self._started = asyncio.Event()
        self._listening: asyncio.Task[None] | None = None
        self._why_gone: str | None = None
        self.life = asyncio.create_task(self._live(launch))
        """Done once every process has ended."""

    async def started(self) -> None:
        try:
            # Not `wait_for`, which on Python 3.11 swallows a cancellation that comes with the result.
            async with asyncio.timeout(START_SECONDS):
                await self._started.wait()
        except TimeoutError:
            self._end(f"no answer in {START_SECONDS} seconds")
        except asyncio.CancelledError:
            await self.close()
            raise
        if self._why_gone:
            await self.close()
            raise Unavailable(f"The sandbox did not start: {self._why_gone}")
        variables = "\0".join(f"{name}={value}" for name, value in self._egress.environment(self._network).items())
        await self._send(frames.frame(frames.ENVIRONMENT, 0, variables.encode()))

    async def exec(
        self,
        argv: Sequence[str],
        on_output: Callable[[bytes], None],
        stdin: bytes | AsyncIterable[bytes] = b"",
    ) -> int:
        if not argv or not argv[0] or any("\0" in argument for argument in argv):
            on_output(b"A command needs a program, and cannot hold a NUL character.\n")
            return 126
        number = next(self._numbers)
        request = frames.frame(frames.RUN, number, os.fsencode("\0".join(argv)))
        command = self._commands[number] = Command(Channel(number, self._send), on_output)
        feeding = asyncio.create_task(command.feed(stdin))  # first runs once the request is queued
        try:
            await self._send(request)
            await command.decided.wait()
        finally:
            feeding.cancel()
            try:
                if command.status is None:
                    await self._kill(number, command)
            finally:
                del self._commands[number]
        if command.failure:
            raise command.failure
        assert command.status is not None
        return command.status

    async def close(self) -> None:
        self._end("it was closed")
        await asyncio.shield(self.life)

    async def _kill(self, number: int, command: Command) -> None:
        try:
            async with asyncio.timeout(KILL_SECONDS):
                with suppress(Unavailable):
                    await self._send(frames.frame(frames.ABORT, number))
                    await command.gone.wait()
        except TimeoutError:
            self._end("a command could not be killed")

    async def _send(self, frame: bytes) -> None:
        try:
            if not self._why_gone:
                return await self._link.write(frame)
        except OSError as error:
            self._end(str(error))
        raise Unavailable(f"The sandbox is gone: {self._why_gone}")

    def _end(self, why: str) -> None:
        self._why_gone = self._why_gone or why
        self._started.set()
        if self._listening:
            self._listening.cancel()
        for command in self._commands.values():
            command.fail(Unavailable(f"The sandbox is gone: {self._why_gone}"))
            command.gone.set()
        for _, serving in self._connections.values():
            serving.cancel()

    async def _live(self, launch: AbstractAsyncContextManager[Link]) -> None:
        """Starting and cleaning up happen here, where no caller's cancellation can cut them short."""
        try:
            async with launch as self._link:
                if not self._why_gone:
                    self._listening = asyncio.create_task(self._listen())
                    await asyncio.wait([self._listening])
        except (OSError, Unavailable) as error:
            log.warning("sandbox failed", reason=str(error))
            self._end(str(error))
        finally:
            self._end("it ended")

    async def _listen(self) -> None:
        buffer = bytearray()
        try:
            while True:
                buffer += await self._link.read()
                for kind, number, payload in frames.take_frames(buffer, frames.CHUNK):
                    self._dispatch(kind, number, payload)
                await asyncio.sleep(0)  # a read of buffered bytes does not let other tasks run
        except (OSError, ValueError) as error:
            log.warning("sandbox lost", reason=str(error))
            self._end(str(error))

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        if kind == frames.READY:
            self._started.set()
        elif kind == frames.CONNECT:
            if number in self._connections or len(self._connections) >= frames.MAX_CONNECTIONS:
                raise ValueError("too many connections")
            channel = Channel(number, self._send)
            self._connections[number] = channel, asyncio.create_task(self._serve(number, channel))
        elif number in self._commands:
            self._commands[number].deliver(kind, payload)
        elif number in self._connections:
            if kind == frames.ABORT:
                self._connections.pop(number)[1].cancel()
            else:
                self._connections[number][0].deliver(kind, payload)

    async def _serve(self, number: int, channel: Channel) -> None:
        with suppress(Unavailable):
            await self._egress.serve(channel, self._network)
            self._connections.pop(number, None)
            await channel.end()
