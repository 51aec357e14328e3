"""The Router in a store with a year of traffic: how long it waits for `search` and `read`, and what it is sent."""

import itertools
import json
import os
import random
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import history
from bench.subjects import CHANNEL, PERSON, add_repo
from bot.demo.world import World
from engine.store.database import Database
from engine.store.search import index
from integrations.standins.model import Answer, Request, call
from integrations.standins.model.script import Script, open_items

TRIGGERS_PER_TICKET = 50
_PATIENCE = 3600
# What people ask the Router for, and how often.
_MIX = {"answer": 45, "work": 25, "work that asks back": 5, "recall": 20, "remember": 5}
_REPLY = "It is being looked at, and nothing is blocked. I will write here when there is a result, or if I need more."


@dataclass(frozen=True)
class Traffic:
    tokens: list[int]
    repeated: list[float]
    """Of each request, the share with which the one before it began too."""


async def store_a_year(world: World, triggers: int, seed: int) -> float:
    """Returns the seconds that indexing took."""
    home = Path(world.environment["HUSHFIX_HOME"])
    home.mkdir()
    database = Database(world.environment.get("DATABASE_URL", f"sqlite:///{home}/hushfix.db"))
    try:
        await database.migrate()
        await history.fill(database, triggers, triggers // TRIGGERS_PER_TICKET, seed)
        began = time.perf_counter()
        await index.catch_up(database)
        return time.perf_counter() - began
    finally:
        await database.close()


class Recall:
    def __init__(self, world: World, script: Script, seed: int) -> None:
        self._world = world
        self._random = random.Random(seed)
        self._questions = iter(history.questions(10_000, seed + 1000))
        self._plan: Iterator[str] = iter(())
        self._item = self._words = ""
        self._asks_back = False
        self._called: tuple[str, float] | None = None
        self.waits: dict[str, list[float]] = defaultdict(list)
        script.overrides["router"] = self._route
        script.overrides["worker"] = self._work

    async def start(self) -> None:
        world = self._world
        await add_repo(world, self._random)
        world.config["limits"] |= {"chatter_days": 400, "transcript_days": 400}
        await world.start()
        await world.until_logged("What is old has been deleted", timeout=_PATIENCE)

    async def traffic(self, count: int) -> Traffic:
        before = len(self._world.model.requests)
        for kind in self._random.choices(list(_MIX), list(_MIX.values()), k=count):
            await self._ask(CHANNEL, ["search", "read", "read"] if kind == "recall" else [kind])
        sent = [request for request in self._world.model.requests[before:] if request.role == "router"]
        bodies = [json.dumps([request.body["tools"], request.messages], ensure_ascii=False) for request in sent]
        shares = [len(os.path.commonprefix(pair)) / len(pair[1]) for pair in itertools.pairwise(bodies)]  # noqa: RUF071
        return Traffic([request.tokens for request in sent], shares)

    async def lookups(self, count: int) -> None:
        """In turn from the team's channel and from a direct message."""
        channels = itertools.cycle([CHANNEL, self._world.slack.direct_channel(PERSON)])
        for channel in itertools.islice(channels, count):
            await self._ask(channel, ["search", "read", "search again", "search again", "read"])

    async def _ask(self, channel: str, plan: list[str]) -> None:
        self._plan, self._words = iter(plan), next(self._questions)
        self._asks_back = plan == ["work that asks back"]
        mention = await self._world.slack.say(PERSON, channel, f"<@UBOT> {self._words}")
        await self._world.slack.until(lambda: {"white_check_mark", "question"} & set(mention.reactions), timeout=120)

    def _route(self, request: Request) -> Answer:
        if self._called:
            (tool, at), self._called = self._called, None
            assert "Error" not in request.news[:10] and "still being built" not in request.news, request.news
            self.waits[tool].append(request.received_at - at)
        if "Still open" not in request.news:
            ((kind, self._item, words),) = open_items(request)
            if kind == "REPORT":
                return call("reply", items=[self._item], text=words)
        match step := next(self._plan, "answer"):
            case "search":
                answer = call("search", words=self._words)
            case "search again":
                answer = call("search", words=next(self._questions))
            case "read":
                leads = re.findall(r"\b(?:th|[tpm])\d{1,9}\b", request.news.rpartition("Still open")[0])
                answer = call("read", id=self._random.choice(leads[:6] or ["tickets"]))
            case "remember":
                return call("remember", item=self._item, keep=[{"words": ""}])
            case "answer":
                return call("reply", items=[self._item], text=_REPLY)
            case _:
                return call("route", actions=[{"item": self._item, "action": "accept", "title": self._words[:60]}])
        self._called = step, time.perf_counter()
        return answer

    def _work(self, _: Request) -> Answer:
        if self._asks_back:
            return call("report", outcome="question", text="Should this hold for old orders too, or only for new ones?")
        return call("report", outcome="answer", text=_REPLY)
