"""A sandbox that is still being opened, so that its Worker's first request to the model need not wait for it."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from engine.domain.machine import Sandbox


class Opening:
    def __init__(self, task: asyncio.Task[Sandbox]) -> None:
        self._task = task

    async def ready(self) -> Sandbox:
        return await asyncio.shield(self._task)

    async def exec(
        self, argv: Sequence[str], on_output: Callable[[bytes], None], stdin: bytes | AsyncIterable[bytes] = b""
    ) -> int:
        return await (await self.ready()).exec(argv, on_output, stdin)

    async def close(self) -> None:
        await (await self.ready()).close()


@asynccontextmanager
async def in_background(opening: AbstractAsyncContextManager[Sandbox]) -> AsyncIterator[Opening]:
    async with AsyncExitStack() as stack:
        task = asyncio.create_task(stack.enter_async_context(opening))
        try:
            yield Opening(task)
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
