"""What every stand-in shares: a real HTTP server on a loopback port."""

import asyncio
from collections.abc import Callable
from typing import Self, TypeVar

from aiohttp import web

T = TypeVar("T")


class LoopbackServer:
    """Use as `async with`. Subclasses add routes to `app`, and call `changed` after each change."""

    def __init__(self) -> None:
        self.app = web.Application(client_max_size=256 * 2**20)
        self.port = 0
        self._change = asyncio.Event()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    async def start(self) -> None:
        """Listen; after `stop`, on the same port again."""
        self._runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    def changed(self) -> None:
        self._change.set()
        self._change = asyncio.Event()

    async def until(self, condition: Callable[[], T | None], timeout: float = 60) -> T:
        """Wait until `condition` gives something truthy, and return that."""
        async with asyncio.timeout(timeout):
            while not (result := condition()):
                await self._change.wait()
        return result
