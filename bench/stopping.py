"""From a bare "stop" in a Ticket's thread until its sandbox has no process left."""

import asyncio
import random
from dataclasses import dataclass

from bench import processes
from bench.subjects import CHANNEL, PERSON, add_repo
from bench.workers import shown
from bot.demo.world import World
from engine.domain.policy import Limits
from integrations.standins.model import call
from integrations.standins.model.script import Script
from integrations.standins.slack.workspace import Message

# A plain child, an orphan in a session of its own, and a grandchild that ignores SIGTERM.
_JOB = """echo "began {0}"; sleep {0} & (setsid sleep {0} &); bash -c 'trap "" TERM; sleep {0}; true' & wait"""
_SLEEPERS = 3


@dataclass(frozen=True)
class Stop:
    seconds: float
    processes: int


async def stop_to_last_process(world: World, script: Script, rng: random.Random, count: int) -> list[Stop]:
    """As many Workers as there are slots wait on a job each, and are stopped one after the other."""

    async def start_job(length: int) -> Message:
        script.story(f"job {length}", call("bash", command=_JOB.format(length)))
        mention = await world.slack.say(PERSON, CHANNEL, f"<@UBOT> job {length}")
        assert "now as job" in (await shown(world.model, f"began {length}\n", 0)).news
        return mention

    await add_repo(world, rng)
    await world.start()
    # The length of its sleeps tells one sandbox from the others.
    lengths, slots, stops = range(1000, 1000 + count), Limits().workers, []
    for first in range(0, count, slots):
        batch = lengths[first : first + slots]
        for length, mention in zip(batch, await asyncio.gather(*map(start_job, batch)), strict=True):
            await asyncio.sleep(rng.uniform(0.1, 0.3))
            stops.append(await _stop(world, mention, ["sleep", str(length)]))
    return stops


async def _stop(world: World, mention: Message, sleeper: list[str]) -> Stop:
    families = map(processes.family, processes.children(world.pid))
    (sandbox,) = [pids for pids in families if [*map(processes.arguments, pids)].count(sleeper) == _SLEEPERS]
    with processes.exits(sandbox) as exits:
        stop = await world.slack.say(PERSON, CHANNEL, "stop", mention)
        moments = await asyncio.wait_for(asyncio.gather(*exits), 60)
    assert min(moments) > stop.posted_at
    return Stop(max(moments) - stop.posted_at, len(sandbox))
