"""A cache of lookups that expire, and that concurrent callers share."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    def __init__(self, load: Callable[[str], Awaitable[T]], lifetime: float) -> None:
        self._load = load
        self._lifetime = lifetime
        self._entries: dict[str, tuple[float, T]] = {}
        self._loading: dict[str, asyncio.Task[T]] = {}
        self._tasks: set[asyncio.Task[T]] = set()

    def peek(self, key: str) -> T | None:
        """The last known value, however old."""
        entry = self._entries.get(key)
        return entry[1] if entry else None

    def put(self, key: str, value: T, as_of: float) -> None:
        """Keep a value that was true at `as_of` on the monotonic clock, unless a newer one is known."""
        if key not in self._entries or self._entries[key][0] <= as_of:
            self._entries[key] = (as_of, value)

    def forget(self, key: str) -> None:
        """Also disowns a lookup in flight, whose answer may be from before the change."""
        self._entries.pop(key, None)
        self._loading.pop(key, None)

    async def get(self, key: str, max_age: float = math.inf) -> T:
        while True:
            entry = self._entries.get(key)
            if entry and time.monotonic() - entry[0] < min(self._lifetime, max_age):
                return entry[1]
            await asyncio.shield(self._loading.get(key) or self._start(key))
            # No entry, or the same one, means that the lookup was disowned meanwhile.
            if (loaded := self._entries.get(key)) and loaded is not entry:
                return loaded[1]

    async def refresh(self, key: str) -> T:
        """Look up now. Other callers keep getting the old value until the new one is here."""
        return await asyncio.shield(self._start(key))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, key: str) -> asyncio.Task[T]:
        task = self._loading[key] = asyncio.create_task(self._look_up(key))
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def _look_up(self, key: str) -> T:
        asked_at = time.monotonic()
        try:
            value = await self._load(key)
        finally:
            if owned := self._loading.get(key) is asyncio.current_task():
                del self._loading[key]
        if owned:
            self.put(key, value, asked_at)
        return value

    def _finished(self, task: asyncio.Task[T]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Callers get it; if they have all left, it is no news.
