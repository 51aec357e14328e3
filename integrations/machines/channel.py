"""The host's end of one stream, with flow control so that a slow stream holds up no other."""

import asyncio
from collections.abc import Awaitable, Callable

from integrations.machines.supervisor.frames import ACK, CHUNK, DATA, END, NUMBER, WINDOW, frame


class Channel:
    def __init__(self, number: int, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._number = number
        self._send = send
        self._credit = WINDOW
        self._credited = asyncio.Event()
        self._received = bytearray()
        self._arrived = asyncio.Event()
        self._ended = False

    def deliver(self, kind: int, payload: bytes) -> None:
        """Take a frame from the sandbox. Raises ValueError if it breaks the protocol."""
        if kind == ACK and len(payload) == NUMBER.size:
            self._credit = min(WINDOW, self._credit + NUMBER.unpack(payload)[0])
            self._credited.set()
        elif kind in (DATA, END) and len(self._received) + len(payload) <= WINDOW:
            self._received += payload
            self._ended |= kind == END
            self._arrived.set()
        else:
            raise ValueError("a frame is out of place")

    async def read(self) -> bytes:
        """The next bytes, or none at the end."""
        while not self._received and not self._ended:
            self._arrived.clear()
            await self._arrived.wait()
        data = bytes(self._received)
        self._received.clear()
        if data:
            await self._send(frame(ACK, self._number, NUMBER.pack(len(data))))
        return data

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):
            chunk = data[start : start + CHUNK]
            while self._credit < len(chunk):
                self._credited.clear()
                await self._credited.wait()
            self._credit -= len(chunk)
            await self._send(frame(DATA, self._number, chunk))

    async def end(self) -> None:
        await self._send(frame(END, self._number))
