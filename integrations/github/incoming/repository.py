"""One repository, watched: its polling loops, and the readings that a webhook can ask for."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from itertools import count

from engine.domain.audience import Audience
from engine.domain.errors import Unavailable
from integrations.github.conversation import READ_ISSUES, read_issue
from integrations.github.forge import read_pull
from integrations.github.incoming.changes import Changes
from integrations.github.incoming.conflicts import Doubts
from integrations.github.incoming.feed import Feed
from integrations.github.incoming.heads import Heads
from integrations.github.incoming.pulls import Pulls
from integrations.github.incoming.talk import Talk
from integrations.github.keys import Key


class WatchedRepository:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self._talk = Talk(feed)
        self._doubts = Doubts(feed)
        self._pulls = Pulls(feed, self._doubts)
        self._heads = Heads(feed, self._pulls, self._doubts)
        self._changes = Changes(feed, self.read_thread)
        self._audience: Audience | None = None

    def loops(self) -> list[Coroutine[None, None, None]]:
        """Apart, so that a long log or a busy base never delays a comment."""
        tick = self.feed.pace.tick
        return [
            self._repeat(self._changes.poll, tick),
            self._repeat(self._poll_heads, tick),
            self._repeat(lambda _: self._doubts.resolve(self._pulls.read), 0),
        ]

    async def read_thread(self, number: int, is_pull: bool) -> None:
        key = Key(self.feed.repo, number)
        await self.feed.read_afresh(key, lambda: self._read_thread(key, is_pull))

    async def read_checks(self, sha: str) -> None:
        await self.feed.read_afresh(sha, lambda: self._read_checks(sha))

    async def read_branch(self, branch: str) -> None:
        await self._pulls.sync()
        await self._heads.read_bases(only=branch)

    async def read_audience(self) -> None:
        async with self.feed.lock(Audience):
            if (audience := await self.feed.triggers.audience(self.feed.repo)) != self._audience:
                await self.feed.intake.channel_changed(self.feed.repo, audience)
                self._audience = audience

    async def _read_thread(self, key: Key, is_pull: bool) -> None:
        feed, number = self.feed, key.numbered
        if is_pull:
            pull = await read_pull(feed.client, feed.repo, number)
            steps = [lambda: self._talk.deliver(key, pull), lambda: self._pulls.changed(pull)]
            # Either way round, what was said meets a Ticket that is still, or again, alive.
            await feed.steps(*(reversed(steps) if pull.state == "open" else steps))
        elif issue := await feed.if_permitted(READ_ISSUES, lambda: read_issue(feed.client, feed.repo, number)):
            await feed.steps(lambda: self._talk.deliver(key, issue), lambda: self._talk.deliver_state(key, issue))

    async def _read_checks(self, sha: str) -> None:
        await self._pulls.sync()
        if not await self._heads.read_checks(sha):
            # The news of the push may be lost, or still on its way.
            await self._heads.read_bases()
            pushed = [pull for pull in await self._changes.latest_pulls() if pull.head.sha == sha]
            await self.feed.each(pushed, self._pulls.changed)
            await self._heads.read_checks(sha)

    async def _poll_heads(self, sweep: bool) -> None:
        if sweep:
            await self.read_audience()
        bases = [self._heads.read_bases] if sweep else []
        await self.feed.steps(*bases, self._pulls.sync, self._heads.poll)

    async def _repeat(self, poll: Callable[[bool], Awaitable[None]], seconds: float) -> None:
        feed, failures = self.feed, 0
        for turn in count():
            began, wait = time.monotonic(), seconds
            try:
                feed.client.gauges.require_quota(feed.repo)
                await poll(turn % feed.pace.ticks_a_sweep == 0)
                failures = 0
            except Exception as error:
                failures += 1
                await feed.report(error)
                asked = error.retry_after if isinstance(error, Unavailable) else 0.0
                began, wait = time.monotonic(), max(feed.pace.retry_wait(failures), asked)
            await asyncio.sleep(max(0.0, began + wait - time.monotonic()))
