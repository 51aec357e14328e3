"""The sandboxes that are running, so that closing the Machine can end them all."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from engine.domain.errors import Unavailable
from integrations.machines.launcher import Link


class Launches:
    def __init__(self) -> None:
        self._running: dict[asyncio.Task[None], asyncio.Event] = {}
        self._closed = False

    @asynccontextmanager
    async def track(self, launch: AbstractAsyncContextManager[Link]) -> AsyncIterator[Link]:
        """The launch lives in a task of its own, where no caller's cancellation can cut it short."""
        if self._closed:
            raise Unavailable("The Machine is closed.")
        linked: asyncio.Future[Link] = asyncio.Future()
        released = asyncio.Event()

        async def hold() -> None:
            async with launch as link:
                linked.set_result(link)
                await released.wait()

        holding = asyncio.create_task(hold())
        self._running[holding] = released
        holding.add_done_callback(self._running.pop)
        try:
            outcomes: list[asyncio.Future[Any]] = [linked, holding]
            await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
            if not linked.done():
                holding.result()
            yield linked.result()
        finally:
            released.set()
            await asyncio.shield(holding)

    async def close(self) -> None:
        self._closed = True
        for released in self._running.values():
            released.set()
        await asyncio.gather(*self._running, return_exceptions=True)
