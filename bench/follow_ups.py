"""From a follow-up to the model request that contains it, for one Ticket with an open pull request."""

import asyncio
import itertools
import random
import time
from collections.abc import Awaitable, Callable

from bench.subjects import CHANNEL, PERSON, REVIEWER, add_repo, file_name
from bench.workers import change, shown
from bot.demo.world import World
from integrations.standins.model import Answer, Request, call
from integrations.standins.model.exchange import say
from integrations.standins.model.script import Script

_TASK, _LONG_JOB = "simplify the first file", "run the long job"
_RESTS = r"Ticket moved.*stage=needs_review"
_RESTING, _WAITING = "rests; needs a new sandbox", "waits on a job"
_SLACK, _GITHUB = "Slack", "GitHub, by webhook"


def _work(request: Request) -> Answer:
    if request.step == 0:
        return change(file_name(0), "value = 0\n")
    if _LONG_JOB in request.news:
        return call("bash", command="sleep 1700")
    return say("Waiting.") if _LONG_JOB in request.text else call("report", outcome="nothing")


async def follow_ups(
    world: World, script: Script, rng: random.Random, count: Callable[[int], int]
) -> dict[tuple[str, str], list[float]]:
    """By the Worker's state and the Source. One follow-up at a time; the first of each kind is left out."""
    script.story(_TASK)
    script.overrides["worker"] = _work
    repo = await add_repo(world, rng)
    world.config["limits"]["steps"] = 100_000  # Each follow-up is a step of the one Ticket.
    world.use_webhook()
    await world.start()
    mention = await world.slack.say(PERSON, CHANNEL, f"<@UBOT> {_TASK}")
    await world.slack.until(lambda: "white_check_mark" in mention.reactions)
    senders: dict[str, Callable[[str], Awaitable[object]]] = {
        _SLACK: lambda words: world.slack.say(PERSON, CHANNEL, words, mention),
        _GITHUB: lambda words: repo.comment(repo.pulls[0], REVIEWER, words),
    }
    numbers, rests = itertools.count(), itertools.count(2)

    async def sample(state: str, source: str) -> float:
        await asyncio.sleep(rng.uniform(0.05, 0.15))
        words, since = f"Mind detail {next(numbers)} too.", len(world.model.requests)
        sent_at = time.perf_counter()
        await senders[source](words)
        request = await shown(world.model, words, since)
        if state == _RESTING:
            await world.until_logged(_RESTS, next(rests))
        return request.received_at - sent_at

    async def series(state: str, source: str, samples: int) -> dict[tuple[str, str], list[float]]:
        return {(state, source): [await sample(state, source) for _ in range(count(samples) + 1)][1:]}

    routed = len(world.model.asked("router"))
    resting = await series(_RESTING, _SLACK, 15) | await series(_RESTING, _GITHUB, 15)
    await senders[_SLACK](_LONG_JOB)
    await shown(world.model, "now as job", 0)
    waiting = await series(_WAITING, _SLACK, 60) | await series(_WAITING, _GITHUB, 20)
    assert len(world.model.asked("router")) == routed
    return waiting | resting
