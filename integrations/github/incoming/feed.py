"""What every reader of one repository works with."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from itertools import count
from typing import TypeVar
from weakref import WeakValueDictionary

import structlog

from engine.domain.errors import Refused, StoreDown, Unavailable
from engine.domain.source import Intake
from integrations.github.api import RateLimited
from integrations.github.incoming.bookmark import Bookmark
from integrations.github.incoming.pace import Pace
from integrations.github.keys import SOURCE, Key
from integrations.github.permissions import Permissions
from integrations.github.recent import Recent
from integrations.github.source import GitHubSource

T = TypeVar("T")

log = structlog.get_logger()

_WARNED_SECONDS = 3600


class Feed:
    def __init__(self, source: GitHubSource, intake: Intake, bookmark: Bookmark, pace: Pace) -> None:
        self.repo = bookmark.repo
        self.configured_base = source.repos[self.repo]
        self.client = source.client
        self.triggers = source.triggers
        self.intake = intake
        self.ledger = bookmark.ledger
        self.bookmark = bookmark
        self.pace = pace
        self.permissions = Permissions(self.client, self.repo, pace.permission_retry)
        self.if_permitted = self.permissions.if_permitted
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._moments = count(1)
        self._read_from: Recent[object, int] = Recent(1000)
        self._quiet_until: dict[str, float] = {}

    def lock(self, *subject: object) -> asyncio.Lock:
        """Held from reading to storing, so that an older state is never stored after a newer one."""
        return self._locks.setdefault(subject, asyncio.Lock())

    async def read_afresh(self, subject: object, read: Callable[[], Awaitable[None]]) -> None:
        """Callers that wait together share one reading: a review with thirty comments is thirty-one webhooks."""
        asked = next(self._moments)
        async with self.lock(subject):
            if (self._read_from.get(subject) or 0) < asked:
                began = next(self._moments)
                await read()
                self._read_from.put(subject, began)

    def local(self, stamp: datetime) -> float:
        """One of GitHub's times on this machine's clock."""
        return stamp.timestamp() - self.client.gauges.skew

    def is_news(self, stamp: datetime) -> bool:
        return self.local(stamp) >= self.bookmark.floor(self.bookmark.read_until)

    async def knows(self, key: Key) -> bool:
        return await self.ledger.knows(str(key))

    async def warn_lacking(self, permission: str, loss: str) -> None:
        if self._first_warning(permission):
            text = f'The GitHub credential lacks the permission "{permission}" on {self.repo}, so {loss}.'
            await self.ledger.warn(f"{SOURCE}:{self.repo}:{permission}", text)

    async def report(self, error: Exception) -> None:
        """Log a failure. The admins hear of one that will not pass by itself."""
        expected = isinstance(error, Refused | Unavailable | StoreDown)
        log.warning("could not read github", repo=self.repo, error=str(error), exc_info=False if expected else error)
        if isinstance(error, Refused) and self._first_warning("refused"):
            try:
                await self.ledger.warn(f"{SOURCE}:{self.repo}:refused", str(error))
            except Exception:
                log.exception("could not warn the admins", repo=self.repo)

    async def attempt(self, reading: Awaitable[object]) -> bool:
        """Whether it worked. A failure is reported, and the caller chooses when to try again."""
        try:
            await reading
        except Exception as error:
            await self.report(error)
            return False
        return True

    async def each(self, items: Iterable[T], read: Callable[[T], Awaitable[object]]) -> None:
        """One item's failure stops no other, and is raised at the end."""
        failure: Exception | None = None
        for item in list(items):
            self.client.gauges.require_quota(self.repo)
            try:
                await read(item)
            except RateLimited:
                raise
            except Exception as error:
                failure = failure or error
        if failure:
            raise failure

    async def steps(self, *steps: Callable[[], Awaitable[object]]) -> None:
        await self.each(steps, lambda step: step())

    def _first_warning(self, subject: str) -> bool:
        """The Ledger drops repeats too, but that takes a write."""
        now = time.monotonic()
        if first := now >= self._quiet_until.get(subject, 0.0):
            self._quiet_until[subject] = now + _WARNED_SECONDS
        return first
