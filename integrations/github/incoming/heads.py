"""The commits whose checks matter: the head of the base branch, and of each watched pull request."""

import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from engine.domain.source import Details, Event
from integrations.github.client import Missing
from integrations.github.forge import read_head
from integrations.github.incoming.checks import Checks
from integrations.github.incoming.commits import lineage, read_commit
from integrations.github.incoming.conflicts import Doubts
from integrations.github.incoming.feed import Feed
from integrations.github.incoming.pulls import Pulls
from integrations.github.keys import Key, Part
from integrations.github.results import Result
from integrations.github.triggers import fact

# A base's newest commits may not have been checked yet.
_BASE_COMMITS_SEARCHED = 5


@dataclass(frozen=True, slots=True)
class _Head:
    number: int | None
    """None for the base branch."""
    sha: str


@dataclass(slots=True)
class _Schedule:
    results: dict[str, Result] = field(default_factory=dict)
    changed_at: float = field(default_factory=time.monotonic)
    due: float = 0.0


class Heads:
    def __init__(self, feed: Feed, pulls: Pulls, doubts: Doubts) -> None:
        self._feed = feed
        self._pulls = pulls
        self._doubts = doubts
        self._checks = Checks(feed)
        self._base = ""
        self._branch_heads: dict[str, str] = {}
        self._schedules: dict[_Head, _Schedule] = {}

    async def read_bases(self, only: str | None = None) -> None:
        feed = self._feed
        self._base = feed.configured_base or (await feed.client.repository(feed.repo)).default_branch
        bases = {self._base, *(pull.base.ref for pull in self._pulls.open)}
        await feed.each((base for base in bases if only in (None, base)), self._read_base)

    async def poll(self) -> None:
        self._schedules = {head: self._schedules.get(head) or _Schedule() for head in self._heads()}
        waiting = sorted(self._schedules, key=lambda head: self._schedules[head].due)
        due = [head for head in waiting if self._schedules[head].due <= time.monotonic()]
        await self._feed.each(due[: self._feed.pace.heads_a_tick], self._poll)

    async def read_checks(self, sha: str) -> bool:
        """False if `sha` is not known as a head that matters."""
        heads = [head for head in self._heads() if head.sha == sha]
        await self._feed.each(heads, self._read)
        return bool(heads)

    def _heads(self) -> list[_Head]:
        base = [_Head(None, sha)] if (sha := self._branch_heads.get(self._base)) else []
        return base + [_Head(pull.number, pull.head.sha) for pull in self._pulls.open]

    async def _read_base(self, branch: str) -> None:
        async with self._feed.lock(Heads, branch):
            try:
                sha = await read_head(self._feed.client, self._feed.repo, branch)
            except Missing:
                if branch == self._feed.configured_base:
                    raise
                sha = ""  # An empty repository, or a base that was deleted.
            if sha != self._branch_heads.get(branch):
                self._branch_heads[branch] = sha
                for pull in self._pulls.open:
                    if pull.base.ref == branch:
                        self._doubts.add(pull.number)

    async def _poll(self, head: _Head) -> None:
        schedule = self._schedules[head]

        async def read() -> None:
            if (results := await self._read(head)) != schedule.results:
                schedule.results, schedule.changed_at = results, time.monotonic()

        worked = await self._feed.attempt(read())
        now, running = time.monotonic(), not worked or any(not each.conclusion for each in schedule.results.values())
        pace = self._feed.pace
        shortest = pace.tick * (pace.ticks_a_sweep - 1) if head.number is None else 0.0
        schedule.due = now + max(shortest, pace.check_wait(now - schedule.changed_at, running))

    async def _read(self, head: _Head) -> dict[str, Result]:
        async with self._feed.lock(head):
            results = await self._checks.of(head.sha)
            failures = [each for each in results.values() if each.failed and await self._is_untold(head, each)]
            if failures and await self._is_current(head):
                await self._deliver(head, failures)
            return results

    async def _is_untold(self, head: _Head, failure: Result) -> bool:
        feed = self._feed
        is_history = head.number is None and failure.at is not None and feed.local(failure.at) < feed.bookmark.start
        return not is_history and not await feed.knows(self._key(head, failure))

    async def _is_current(self, head: _Head) -> bool:
        if head.number is None:
            await self._read_base(self._base)
        else:
            await self._pulls.read(head.number)
        return head in self._heads()

    async def _earlier(self, head: _Head) -> AsyncIterator[str]:
        """The commits on which a check may have failed before, newest first."""
        if head.number is None:
            for parent in (await read_commit(self._feed, head.sha)).parents[:1]:
                yield parent.sha
        for base in [pull.base.ref for pull in self._pulls.open if pull.number == head.number]:
            async for sha in lineage(
                self._feed, await read_head(self._feed.client, self._feed.repo, base), _BASE_COMMITS_SEARCHED
            ):
                yield sha

    async def _failed_before(self, head: _Head, names: set[str]) -> set[str]:
        verdicts: dict[str, bool] = {}
        async for sha in self._earlier(head):
            for result in (await self._checks.of(sha, with_passes=True)).values():
                if result.failed or result.conclusion == "success":
                    verdicts.setdefault(result.name, result.failed)
            if names <= verdicts.keys():
                break
        return {name for name in names if verdicts.get(name)}

    async def _deliver(self, head: _Head, failures: list[Result]) -> None:
        feed, triggers = self._feed, []
        failed_before = await self._failed_before(head, {failure.name for failure in failures})
        thread = await feed.triggers.thread(Key(feed.repo, head.number))
        where = self._base if head.number is None else f"pull request #{head.number}"
        for failure in sorted(failures, key=lambda each: each.name):
            outcome = "timed out" if failure.conclusion == "timed_out" else "failed"
            text = f'The check "{failure.name}" {outcome} on {where}, at commit {head.sha[:7]}.'
            before = failure.name in failed_before
            details = Details(pull=head.number, commit=head.sha, check=failure.name, failed_before=before)
            key, at = self._key(head, failure), failure.at or datetime.now(UTC)
            evidence = await self._checks.evidence(failure)
            triggers.append(fact(key, thread, Event.CHECK_FAILED, text, at, failure.url, details, evidence))
        await feed.intake.receive(*triggers)

    def _key(self, head: _Head, result: Result) -> Key:
        return Key(self._feed.repo, head.number).at(Part.CHECK, head.sha, result.name)
