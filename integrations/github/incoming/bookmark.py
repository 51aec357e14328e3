"""How far a repository has been read."""

import asyncio
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

from engine.domain.source import Ledger
from integrations.github.keys import SOURCE

# A listing may show an item a while after the time that it bears. Reading one twice does no harm.
_OVERLAP = 120
_SAVED_EVERY = 30


@dataclass(slots=True)
class Bookmark:
    """Its times are on this machine's clock."""

    ledger: Ledger
    repo: str
    start: int
    """The first start. What is older is history, and never becomes a Trigger."""
    read_until: int

    def floor(self, read_until: float) -> float:
        return max(self.start, read_until - _OVERLAP)

    async def advance(self, read_until: float) -> None:
        if read_until >= self.read_until + _SAVED_EVERY:
            await self.save(int(read_until))

    async def save(self, read_until: int) -> None:
        await self.ledger.set_bookmark(_name(self.repo), f"{self.start} {read_until}")
        self.read_until = read_until


async def load_bookmarks(ledger: Ledger, repos: Iterable[str]) -> list[Bookmark]:
    bookmarks, start = [], 0
    for repo in repos:
        if stored := await ledger.bookmark(_name(repo)):
            bookmarks.append(Bookmark(ledger, repo, *map(int, stored.split())))
        else:
            start = start or math.ceil(time.time())
            bookmarks.append(Bookmark(ledger, repo, start, start))
            await bookmarks[-1].save(start)
    # GitHub's times are whole seconds, so only the start of one divides history from news.
    await asyncio.sleep(max(0.0, start - time.time()))
    return bookmarks


def _name(repo: str) -> str:
    return f"{SOURCE}:{repo}"
