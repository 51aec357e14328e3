"""Carries a supervisor's stdin and stdout over a link."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from aiohttp import WSMsgType

from integrations.machines.launcher import Link
from integrations.machines.remote.protocol import Socket
from integrations.machines.remote.racing import finish, race

Dial = Callable[[], AbstractAsyncContextManager[Socket]]


async def relay(
    launch: AbstractAsyncContextManager[Link], dial: Dial, check: Callable[[bytes], None] = lambda _: None
) -> None:
    """Until either side ends. Whatever happens, the sandbox has ended when this does."""
    stack = AsyncExitStack()
    try:
        link = await stack.enter_async_context(launch)
        async with dial() as socket:
            await race(pass_in(socket, link, check), pass_out(link, socket))
    finally:
        await finish(stack.aclose())


async def pass_in(socket: Socket, link: Link, check: Callable[[bytes], None]) -> None:
    while (message := await socket.receive()).type is WSMsgType.BINARY:
        check(message.data)
        await link.write(message.data)
        await asyncio.sleep(0)  # a read of buffered messages does not let other tasks run


async def pass_out(link: Link, socket: Socket) -> None:
    while True:
        await socket.send_bytes(await link.read())
        await asyncio.sleep(0)
