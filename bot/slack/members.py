"""Who is in a channel. A short list is read every time, a long one only when it seems to have changed."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, replace

from bot.slack.client import LARGEST_PAGE, SlackClient, next_cursor


@dataclass(frozen=True, slots=True)
class _Listing:
    ids: frozenset[str]
    count: int | None
    """Slack's `num_members` for these ids, which may leave some of them out."""
    long: bool
    read_at: float


class Members:
    def __init__(self, client: SlackClient, lifetime: float) -> None:
        self._client = client
        self._lifetime = lifetime
        self._listings: dict[str, _Listing] = {}
        self._reading: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def of(self, channel_id: str, count: int | None) -> frozenset[str]:
        """`count` is what conversations.info has just said."""
        async with self._reading[channel_id]:
            known = self._listings.get(channel_id)
            unchanged = known and known.long and count is not None and count == known.count
            if not (known and unchanged and time.monotonic() - known.read_at < self._lifetime):
                known = self._listings[channel_id] = await self._read(channel_id, count)
            return known.ids

    def moved(self, channel_id: str, user_id: str, joined: bool) -> None:
        """Spares a long list from being read again. If the event was out of order, the count will not match."""
        known = self._listings.get(channel_id)
        if known and known.count is not None:
            ids = known.ids | {user_id} if joined else known.ids - {user_id}
            self._listings[channel_id] = replace(known, ids=ids, count=known.count + len(ids) - len(known.ids))

    def channels_with(self, user_id: str) -> set[str]:
        return {channel_id for channel_id, listing in self._listings.items() if user_id in listing.ids}

    async def _read(self, channel_id: str, count: int | None) -> _Listing:
        started, cursor = time.monotonic(), None
        ids: set[str] = set()
        while True:
            page = await self._client.conversations_members(channel=channel_id, cursor=cursor, limit=LARGEST_PAGE)
            ids.update(page["members"])
            if not (following := next_cursor(page)):
                return _Listing(frozenset(ids), count, long=cursor is not None, read_at=started)
            cursor = following
