"""Watching the configured repositories, by polling and, where there is a secret, by webhook."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from engine.domain.source import Intake, Ledger
from integrations.github.incoming.bookmark import load_bookmarks
from integrations.github.incoming.feed import Feed
from integrations.github.incoming.pace import Pace
from integrations.github.incoming.repository import WatchedRepository
from integrations.github.incoming.webhook import Webhook
from integrations.github.source import GitHubSource


class Watcher:
    def __init__(self, webhook: Webhook | None) -> None:
        self._webhook = webhook

    def add_routes(self, app: web.Application) -> None:
        if self._webhook:
            app.router.add_post("/github/webhook", self._webhook.handle)


@asynccontextmanager
async def watch(
    source: GitHubSource, intake: Intake, ledger: Ledger, poll_seconds: float, webhook_secret: str | None
) -> AsyncIterator[Watcher]:
    """Nothing said after entering is missed. Entering never waits for GitHub; a first start takes up to a second."""
    pace = Pace(poll_seconds, len(source.repos))
    bookmarks = await load_bookmarks(ledger, source.repos)
    repositories = [WatchedRepository(Feed(source, intake, bookmark, pace)) for bookmark in bookmarks]
    webhook = Webhook(webhook_secret, repositories) if webhook_secret else None
    loops = [asyncio.create_task(loop) for repository in repositories for loop in repository.loops()]
    try:
        yield Watcher(webhook)
    finally:
        tasks = [*loops, *(webhook.readings if webhook else ())]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
