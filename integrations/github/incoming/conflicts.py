"""The pull requests that may have come to conflict with their base. No event says so: each has to be asked."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from itertools import islice

from integrations.github.incoming.feed import Feed

_BURST = 100
_AT_ONCE = 10
_TRIES_IN_A_ROW = 3


class Doubts:
    """Every answer counts against the quota, so a base that moves all the time is followed at a bounded rate."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self.round = 0
        """Rises with each doubt. Only an answer that was asked for after a doubt settles it."""
        self._since: dict[int, int] = {}
        self._tries: dict[int, int] = {}
        self._any = asyncio.Event()
        self._allowance = float(_BURST)
        self._counted_at = time.monotonic()

    def add(self, number: int) -> None:
        self.round += 1
        self._since[number] = self.round
        self._any.set()

    def settle(self, number: int, asked_in: int) -> None:
        if self._since.get(number, 0) <= asked_in:
            self._since.pop(number, None)
            self._tries.pop(number, None)
        if not self._since:
            self._any.clear()

    async def resolve(self, read: Callable[[int], Awaitable[object]]) -> None:
        """Wait for doubts, and ask about a few."""
        await self._any.wait()
        await asyncio.sleep(self._feed.pace.merge_wait)
        now = time.monotonic()
        self._allowance = min(_BURST, self._allowance + (now - self._counted_at) / self._feed.pace.merge_refill)
        self._counted_at = now
        asked = list(islice(self._since, min(_AT_ONCE, int(self._allowance))))
        self._allowance -= len(asked)
        # One that has no answer yet stays in front, or the base might move again before its next turn.
        for number in asked:
            self._tries[number] = self._tries.get(number, 0) + 1
            if self._tries[number] % _TRIES_IN_A_ROW == 0:
                self._since[number] = self._since.pop(number)
        await self._feed.each(asked, lambda number: self._feed.attempt(read(number)))
