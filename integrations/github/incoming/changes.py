"""Which issues and pull requests have changed, from listings of the whole repository."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime

from integrations.github.client import Missing, Need
from integrations.github.conversation import READ_ISSUES
from integrations.github.forge import READ_PULLS
from integrations.github.incoming.feed import Feed
from integrations.github.payloads import Issue, IssueComment, LineComment, Pull
from integrations.github.recent import Recent

# Times are whole seconds, so a second change may leave a listing as it was. A Thread is read until that second is over.
_SETTLED_AFTER = 2.0
_GIVEN_UP_AFTER = 24 * 3600
_PAGE = 30
# No `since`: only an address that stays the same can be answered with "not modified".
_LATEST_FIRST = {"sort": "updated", "direction": "desc"}

_Item = Pull | Issue | IssueComment | LineComment


@dataclass(slots=True)
class _Listing:
    path: str
    shape: type[_Item]
    query: dict[str, str]
    need: Need
    read_until: float


@dataclass(slots=True)
class _Unread:
    is_pull: bool
    stamp: datetime
    holds: float
    """The bookmark must not pass this until the Thread is read."""
    noticed_at: float
    failures: int = 0
    retry_at: float = 0.0


class Changes:
    def __init__(self, feed: Feed, read_thread: Callable[[int, bool], Awaitable[None]]) -> None:
        self._feed = feed
        self._read_thread = read_thread
        self._unread: dict[int, _Unread] = {}
        self._sees_issues = False
        self._settled: Recent[int, datetime] = Recent(10_000)
        until, any_state = feed.bookmark.read_until, {"state": "all", **_LATEST_FIRST}
        comments = Need("list the comments of", READ_PULLS)
        # A new comment, review or push updates its issue or pull request. An edit may not, hence the last two.
        self._pulls = _Listing("/pulls", Pull, any_state, Need("list pull requests of", READ_PULLS), until)
        self._issues = _Listing("/issues", Issue, any_state, Need("list the issues of", READ_ISSUES), until)
        self._comments = _Listing("/issues/comments", IssueComment, _LATEST_FIRST, comments, until)
        self._lines = _Listing("/pulls/comments", LineComment, _LATEST_FIRST, comments, until)

    async def poll(self, sweep: bool) -> None:
        feed, listings = self._feed, [self._pulls, self._issues, self._comments, self._lines]
        # The issues include the pull requests, whose own listing also changes with every push to any branch.
        due = listings if sweep else [self._issues if self._sees_issues else self._pulls]
        await feed.steps(
            lambda: feed.each(due, self._list),
            lambda: feed.each(sorted(self._unread, key=lambda number: self._unread[number].stamp), self._read),
        )
        holds = [unread.holds for unread in self._unread.values()]
        await feed.bookmark.advance(min([*holds, *(listing.read_until for listing in listings)]))

    async def latest_pulls(self) -> list[Pull]:
        feed, listing = self._feed, self._pulls
        return await feed.client.first(feed.repo, listing.path, Pull, listing.need, listing.query, _PAGE)

    async def _list(self, listing: _Listing) -> None:
        feed, began = self._feed, time.time()
        if listing is self._issues:
            permitted = await feed.if_permitted(READ_ISSUES, lambda: self._walk(listing))
            self._sees_issues = permitted is not None and not feed.client.tokens.lacks(feed.repo, "issues")
            if not self._sees_issues:
                await feed.warn_lacking("Issues: write", "Hushfix may miss issues there, and cannot answer in them")
        elif listing is self._comments:
            await feed.if_permitted(listing.path, lambda: self._walk(listing))
        else:
            await self._walk(listing)
        listing.read_until = began

    async def _walk(self, listing: _Listing) -> bool:
        feed, floor = self._feed, self._feed.bookmark.floor(listing.read_until)
        items: AsyncIterator[_Item] = feed.client.each(
            feed.repo, listing.path, listing.shape, listing.need, listing.query, size=_PAGE
        )
        async for item in items:
            if feed.local(item.updated_at) < floor:
                break
            if unread := self._unread.get(item.number):
                unread.stamp = max(unread.stamp, item.updated_at)
            elif not (settled := self._settled.get(item.number)) or item.updated_at > settled:
                self._unread[item.number] = _Unread(item.is_pull, item.updated_at, listing.read_until, time.time())
        return True

    async def _read(self, number: int) -> None:
        feed, unread, began = self._feed, self._unread[number], time.time()
        if began < unread.retry_at:
            return
        try:
            await self._read_thread(number, unread.is_pull)
        except Missing:
            # Deleted or transferred, unless it is the repository that is gone.
            await feed.client.repository(feed.repo)
        except Exception as error:
            await feed.report(error)
            if began < unread.noticed_at + _GIVEN_UP_AFTER:
                unread.failures += 1
                unread.retry_at = began + feed.pace.retry_wait(unread.failures)
                return
        if began >= feed.local(unread.stamp) + _SETTLED_AFTER:
            self._settled.put(number, self._unread.pop(number).stamp)
