"""Polling alone, as a GitHub App, with many open pull requests: how soon things are seen, and at what cost."""

import asyncio
import itertools
import random
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from bench.meter import MeteredGitHub
from bench.subjects import CHANNEL, PERSON, REVIEWER, add_repo, file_name
from bench.workers import change, shown
from bot.demo.world import World
from integrations.standins.github.repo import Pull, Repo
from integrations.standins.model import Answer, Request, call
from integrations.standins.model.script import Script, id_of

PULLS = 50
# A token lasts an hour, and is replaced a quarter of an hour early.
TOKEN_CHANGES_AN_HOUR = 2

# Long enough for every pull request's checks to be read once.
SHORTEST_WINDOW = 120
# Any more, and the window would pay for the second pages of listings that they fill.
MOST_SAMPLES = 12

_SAMPLING_SECONDS = 40
_CI_SECONDS = 30
# More than the time between two polls.
_CALM_SECONDS = 11
_CHECKS = {"tests": "actions", "lint": "actions", "coverage": "status"}
_PATIENCE_SECONDS = 600
_REMARK, _QUESTION, _CHANGE = "Just a remark.", "Why this value?", "Please change this value."
_FILE = re.compile(r"part\d+/file\d+\.py")


@dataclass(frozen=True)
class Window:
    seconds: float
    counted: int
    read_again: int
    """What the token change cost. Reading a Thread again is left out: that happens as often as people write."""
    requests: int
    answered: Counter[str]

    @property
    def counted_an_hour(self) -> float:
        return (self.counted - self.read_again) * 3600 / self.seconds + self.read_again * TOKEN_CHANGES_AN_HOUR


def _work(request: Request) -> Answer:
    path = _FILE.findall(request.text.partition("Ticket t")[2])[0]
    if request.step == 0:
        return change(path, "value = 0\n")
    if _CHANGE in request.news:
        return change(
            path, f"value = {request.step}\n", replies=[{"message": id_of(request, _CHANGE), "text": "Done."}]
        )
    if _REMARK in request.news:
        return call("report", outcome="nothing")
    return call("report", outcome="answer", text="It is the simplest one.")


class Polling:
    def __init__(self, world: World, repo: Repo, rng: random.Random) -> None:
        assert isinstance(world.github, MeteredGitHub)
        self._world = world
        self._github = world.github
        self._repo = repo
        self._rng = rng
        self._numbers = itertools.count()

    @classmethod
    async def start(cls, world: World, script: Script, rng: random.Random) -> Self:
        """The service opens the pull requests, and CI passes on each."""
        repo = await add_repo(world, rng)
        polling = cls(world, repo, rng)
        await polling._report_checks(repo.heads[repo.default_branch], "success")
        script.overrides["worker"] = _work
        world.use_github_app()
        await world.start()
        for number in range(PULLS):
            script.story(f"simplify {file_name(number)}")
            await world.slack.say(PERSON, CHANNEL, f"<@UBOT> simplify {file_name(number)}")
        for number in range(PULLS):
            await world.github.until(lambda number=number: len(repo.pulls) > number)
            await polling._report_checks(repo.pulls[number].head_sha, "success")
        await world.until_logged("Ticket moved.*stage=needs_review", PULLS)
        return polling

    async def delays(self, count: int) -> dict[str, list[float]]:
        """At random moments, each on a pull request of its own. For enough samples, far busier than the window."""

        async def sample(pull: Pull, is_review: bool) -> float:
            await asyncio.sleep(self._rng.uniform(0, _SAMPLING_SECONDS))
            return await self._write(pull, _QUESTION if is_review else _REMARK, is_review)

        pulls = self._rng.sample(self._repo.pulls, 2 * count)
        times = await asyncio.gather(*(sample(pull, place >= count) for place, pull in enumerate(pulls)))
        return {"a comment": times[:count], "a review with a line comment": times[count:]}

    async def window(self, seconds: float) -> Window:
        """It begins once polling costs nothing, and holds one token change, one review round and one comment."""
        github = self._github
        await self._until_calm(_CALM_SECONDS)
        first, counted, tokens = len(github.exchanges), github.counted, len(github.access.minted)
        began = time.perf_counter()
        github.expire_tokens()
        reviewed, discussed = self._rng.sample(self._repo.pulls, 2)
        await asyncio.gather(
            asyncio.sleep(seconds), self._review_round(reviewed), self._comment_after(seconds / 2, discussed)
        )
        assert len(github.access.minted) > tokens
        assert [pull.state for pull in self._repo.pulls] == ["open"] * PULLS
        exchanges = github.exchanges[first:]
        return Window(
            seconds=time.perf_counter() - began,
            counted=github.counted - counted,
            read_again=sum(exchange.is_read_again and "/N" not in exchange.request for exchange in exchanges),
            requests=len(exchanges),
            answered=Counter(exchange.request for exchange in exchanges if exchange.status != 304),
        )

    async def cost_of_a_base_push(self) -> int:
        """Until the first lull in asking whether the pull requests still merge."""
        github = self._github
        first, counted = len(github.calls), github.counted
        head = await self._repo.commit({file_name(PULLS): "value = 1\n"}, "Change another file")
        await self._report_checks(head, "success")
        await github.until(lambda: any(head in path for _, path in github.calls[first:]), _PATIENCE_SECONDS)
        await self._until_calm(5)
        return github.counted - counted

    async def _comment_after(self, seconds: float, pull: Pull) -> None:
        await asyncio.sleep(seconds)
        await self._write(pull, _QUESTION, is_review=False)

    async def _review_round(self, pull: Pull) -> None:
        # After the listings have been read with the new token, so that this round is not charged for that.
        await asyncio.sleep(_CALM_SECONDS)
        before = pull.head_sha
        await self._write(pull, _CHANGE, is_review=True)
        await self._github.until(lambda: pull.head_sha != before)
        await self._report_checks(pull.head_sha, None)
        await asyncio.sleep(_CI_SECONDS)
        await self._report_checks(pull.head_sha, "success")

    async def _write(self, pull: Pull, text: str, is_review: bool) -> float:
        """Returns how long it took to reach the Worker's model."""
        model, words = self._world.model, f"{text} ({next(self._numbers)})"
        since, sent_at = len(model.requests), time.perf_counter()
        if is_review:
            await self._repo.review(pull, REVIEWER, "CHANGES_REQUESTED", comments=[(pull.files[0].path, 1, words)])
        else:
            await self._repo.comment(pull, REVIEWER, words)
        return (await shown(model, words, since)).received_at - sent_at

    async def _report_checks(self, sha: str, conclusion: str | None) -> None:
        for name, kind in _CHECKS.items():
            await self._repo.check(sha, name, conclusion, kind=kind)

    async def _until_calm(self, seconds: float) -> None:
        """Until, for that long, nothing is counted, and no listing has more news than fits on a page."""
        github = self._github

        def unrest() -> int:
            return github.counted + sum(exchange.is_later_page for exchange in github.exchanges)

        async with asyncio.timeout(_PATIENCE_SECONDS):
            with suppress(TimeoutError):
                while True:
                    before = unrest()
                    await github.until(lambda before=before: unrest() > before, seconds)
