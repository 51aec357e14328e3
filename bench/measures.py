"""Each figure is taken from the stand-ins' own clocks and records."""

import asyncio
import json
import random
import time

from bench.subjects import CHANNEL, PERSON
from bot.demo.world import World
from integrations.standins.model import call
from integrations.standins.model.script import Script
from integrations.standins.slack import SlackStandin

WARM_UP = 5
_SENDERS_AT_ONCE = 32
_WORDS = ("the", "build", "is", "green", "again", "after", "lunch", "we", "should", "ship", "that", "old", "ticket")


def _chatter(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(_WORDS, k=words))


async def mention_to_reaction(slack: SlackStandin, rng: random.Random, count: int, words: int) -> list[float]:
    """At random moments, four a second on average, so some arrive while earlier ones are being answered."""

    async def mention(delay: float) -> tuple[str, float]:
        await asyncio.sleep(delay)
        message = await slack.say(PERSON, CHANNEL, f"<@UBOT> {_chatter(rng, words)}")
        return message.ts, message.posted_at

    def reacted() -> dict[str, float]:
        seen = [(arguments, at) for method, arguments, at in slack.calls if method == "reactions.add"]
        return {arguments["timestamp"]: at for arguments, at in seen if arguments["name"] == "eyes"}

    for _ in range(WARM_UP):
        await mention(0.3)
    sent = dict(await asyncio.gather(*(mention(rng.uniform(0, count / 4)) for _ in range(count))))
    await asyncio.sleep(0.5)
    await slack.until(lambda: sent.keys() <= reacted().keys())
    return [at - sent[ts] for ts, at in reacted().items() if ts in sent]


async def events_a_second(slack: SlackStandin, rng: random.Random, count: int) -> float:
    remarks = iter([_chatter(rng, rng.randint(3, 60)) for _ in range(count)])

    async def send() -> None:
        for remark in remarks:
            assert (await slack.say(PERSON, CHANNEL, remark)).acked

    started = time.perf_counter()
    await asyncio.gather(*(send() for _ in range(_SENDERS_AT_ONCE)))
    return count / (time.perf_counter() - started)


async def stored_messages(world: World) -> int:
    status = await world.command("status", "--json")
    return sum(json.loads((await status.communicate())[0])["decisions"].values())


async def mention_to_first_command(world: World, script: Script, count: int) -> list[float]:
    """Until the model receives the command's output. The first figure includes the clone and `setup`."""
    times = []
    for number in range(count + 1):
        phrase = f"task {number}."
        script.story(phrase, call("bash", command="echo $((6 * 7))"), call("report", outcome="answer", text="Done."))
        mention = await world.slack.say(PERSON, CHANNEL, f"<@UBOT> {phrase}")
        await world.slack.until(lambda mention=mention: "white_check_mark" in mention.reactions, timeout=300)
        (second,) = [request for request in world.model.asked("worker", f": {phrase}\n") if request.step == 1]
        assert second.news == "42\n"
        times.append(second.received_at - mention.posted_at)
        await asyncio.sleep(0.5)
    return times
