"""The Machines that are connected just now."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from engine.domain.machine import LOCAL, Computer, Machine, Member, Offline
from engine.domain.policy import Machines, Repo

Lent = TypeVar("Lent")


class Fleet:
    def __init__(self, settings: Machines, local: Machine | None) -> None:
        self.settings = settings
        self.pool: dict[str, Machine] = {LOCAL: local} if local else {}
        self.computers: dict[str, tuple[Member, Computer]] = {}
        self.load = Counter[str]()
        """Open sandboxes."""
        self._started_at = time.monotonic()
        self._lost_at: dict[str, float] = {}
        self._changed = asyncio.Event()

    def is_online(self, name: str) -> bool:
        return name in self.pool or name in self.computers

    def machine(self, name: str) -> Machine:
        if name not in self.pool:
            raise Offline(f"The Machine {name} is not connected.")
        return self.pool[name]

    def open_to(self, repo: Repo) -> list[str]:
        return [name for name in self.pool if not repo.machines or name in repo.machines]

    @contextmanager
    def lending(self, table: dict[str, Lent], name: str, lent: Lent) -> Iterator[None]:
        table[name] = lent
        self._changed.set()
        self._changed = asyncio.Event()
        try:
            yield
        finally:
            if table.get(name) is lent:
                del table[name]
                self._lost_at[name] = time.monotonic()

    async def until(self, holds: Callable[[], object], seconds: float) -> None:
        """Looks again whenever a Machine joins, and gives up after `seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not holds():
                    await self._changed.wait()

    async def until_joined(self, seconds: float) -> None:
        await self.until(self._changed.is_set, seconds)

    def grace_left(self, name: str | None = None) -> float:
        """A Machine that has only blinked, or has yet to notice a restart of the service, is not lost.

        With no name, for the one that left last.
        """
        moments = [moment for lost, moment in self._lost_at.items() if name in (None, lost)]
        return max(moments, default=self._started_at) + self.settings.grace_seconds - time.monotonic()
