"""The state of Hushfix's own pull requests: pushes, conflicts, and how they end."""

import time
from dataclasses import dataclass
from datetime import datetime

from engine.domain.source import Details, Event
from integrations.github.client import Missing, Need
from integrations.github.forge import READ_PULLS, read_pull
from integrations.github.incoming.commits import read_commit
from integrations.github.incoming.conflicts import Doubts
from integrations.github.incoming.feed import Feed
from integrations.github.keys import Key, Part
from integrations.github.payloads import IssueEvent, Pull
from integrations.github.triggers import fact


@dataclass(slots=True)
class _Failing:
    times: int = 0
    retry_at: float = 0.0


class Pulls:
    def __init__(self, feed: Feed, doubts: Doubts) -> None:
        self._feed = feed
        self._doubts = doubts
        self._watched: dict[int, Pull] = {}
        self._failing: dict[int, _Failing] = {}

    @property
    def open(self) -> list[Pull]:
        return [pull for pull in self._watched.values() if pull.state == "open"]

    async def sync(self) -> None:
        """Follow the Ledger's list, and read those that are new on it."""
        listed = await self._feed.ledger.open_pulls(self._feed.repo)
        self._watched = {number: self._watched[number] for number in listed if number in self._watched}
        self._failing = {number: self._failing[number] for number in listed if number in self._failing}
        await self._feed.each((number for number in listed if number not in self._watched), self._start_watching)

    async def changed(self, pull: Pull) -> None:
        """Any pull request. Most are not Hushfix's, and cost no request."""
        feed = self._feed
        if (
            pull.number in await feed.ledger.open_pulls(feed.repo)
            or pull.user.id == f"@{await feed.client.login(feed.repo)}"
            or await self._count(pull.number, Part.CLOSED)
        ):
            await self.read(pull.number)

    async def read(self, number: int) -> Pull:
        feed = self._feed
        async with feed.lock(Pulls, number):
            listed, round_ = number in await feed.ledger.open_pulls(feed.repo), self._doubts.round
            try:
                pull = await read_pull(feed.client, feed.repo, number)
            except Missing:
                self._watched.pop(number, None)
                self._doubts.settle(number, round_)
                raise
            await self._deliver_state(pull, listed)
            if listed and pull.state == "open":
                await self._deliver_head(pull)
            if listed:
                self._watched[number] = pull
            if listed and pull.state == "open" and pull.mergeable is None:
                self._doubts.add(number)
            else:
                self._doubts.settle(number, round_)
            return pull

    async def _start_watching(self, number: int) -> None:
        failing = self._failing.setdefault(number, _Failing())
        if number in self._watched or time.monotonic() < failing.retry_at:
            return
        if not await self._feed.attempt(self.read(number)):
            failing.times += 1
            failing.retry_at = time.monotonic() + self._feed.pace.retry_wait(failing.times)

    async def _deliver_state(self, pull: Pull, listed: bool) -> None:
        # Counted, not timed: a pull request can be closed and reopened twice within one of GitHub's seconds.
        closings = await self._count(pull.number, Part.CLOSED)
        told_closed = closings > await self._count(pull.number, Part.REOPENED)
        if pull.merged_at:
            if listed or closings:
                await self._tell(pull, Part.MERGED, 1, Event.MERGED, f"was merged into {pull.base.ref}", pull.merged_at)
        elif pull.state != "open":
            if listed and not told_closed:
                at = pull.closed_at or pull.updated_at
                await self._tell(pull, Part.CLOSED, closings + 1, Event.CLOSED, "was closed without merging", at)
        elif told_closed or (not listed and not closings and await self._was_just_reopened(pull)):
            await self._tell(pull, Part.REOPENED, closings, Event.REOPENED, "was reopened", pull.updated_at)

    async def _deliver_head(self, pull: Pull) -> None:
        feed, sha = self._feed, pull.head.sha
        if not await feed.knows(Key(feed.repo, pull.number).at(Part.PUSH, sha)):
            head = await read_commit(feed, sha)
            text = f"has a new head, {sha[:7]} by {head.author_name}: {head.subject}"
            # A commit bears whatever time its maker gave it.
            at = min(max(head.committed_at or pull.updated_at, pull.created_at), pull.updated_at)
            await self._tell(pull, Part.PUSH, sha, Event.PUSH, text, at, commit=sha)
        if pull.mergeable is False:
            text = f"conflicts with {pull.base.ref}"
            await self._tell(pull, Part.CONFLICT, sha, Event.CONFLICT, text, pull.updated_at, commit=sha)

    async def _tell(
        self, pull: Pull, part: Part, which: int | str, event: Event, text: str, at: datetime, commit: str = ""
    ) -> None:
        feed = self._feed
        key = Key(feed.repo, pull.number).at(part, which)
        if not await feed.knows(key):
            thread, details = await feed.triggers.thread(key), Details(pull=pull.number, commit=commit)
            text = f"Pull request #{pull.number} {text}"
            await feed.intake.receive(fact(key, thread, event, text, at, pull.html_url, details))

    async def _count(self, number: int, part: Part) -> int:
        count = 0
        while await self._feed.knows(Key(self._feed.repo, number).at(part, count + 1)):
            count += 1
        return count

    async def _was_just_reopened(self, pull: Pull) -> bool:
        """For one that left the Ledger's list without a CLOSED from here."""
        feed, need = self._feed, Need(f"list the events of pull request {pull.number} of", READ_PULLS)
        path = f"/issues/{pull.number}/events"
        events = await feed.if_permitted("events", lambda: feed.client.every(feed.repo, path, IssueEvent, need))
        return any(each.event == "reopened" and feed.is_news(each.created_at) for each in events or ())
