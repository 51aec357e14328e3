"""Runs things side by side until one of them ends."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def race(*runners: Coroutine[Any, Any, T], then: Callable[[], None] = lambda: None) -> T:
    """The outcome of the first to end. The others are cancelled and, after a call of `then`, waited for."""
    tasks = [asyncio.create_task(runner) for runner in runners]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        then()
        await finish(asyncio.gather(*tasks, return_exceptions=True))
    return min(ended, key=tasks.index).result()


async def finish(cleaning: Awaitable[object]) -> None:
    """One cancellation waits until this is done."""
    future = asyncio.ensure_future(cleaning)
    try:
        await asyncio.shield(future)
    finally:
        await future
