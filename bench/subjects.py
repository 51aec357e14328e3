"""What is measured: Hushfix and the bare Bolt app, each in its own process behind the same stand-ins."""

import asyncio
import random
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bot.demo.world import World, open_world
from integrations.standins.github import GitHubStandin
from integrations.standins.github.repo import Repo
from integrations.standins.model.script import Script
from integrations.standins.slack import SlackStandin

PERSON, CHANNEL = "U1", "C1"
REVIEWER = "reviewer"


def _set_the_scene(slack: SlackStandin) -> None:
    slack.add_user(PERSON, "support")
    slack.add_channel(CHANNEL, "dev")


@asynccontextmanager
async def hushfix(
    database_url: str | None,
    transport: str,
    script: Script | None = None,
    github_type: type[GitHubStandin] = GitHubStandin,
) -> AsyncIterator[World]:
    """With bubblewrap and otherwise default settings, and not yet started."""
    with tempfile.TemporaryDirectory(prefix="hushfix-bench-") as folder:
        async with open_world(Path(folder), script or Script(), github_type) as world:
            _set_the_scene(world.slack)
            world.config["sandbox"] = {"kind": "bubblewrap"}
            if database_url:
                world.environment["DATABASE_URL"] = database_url
            if transport == "HTTP":
                world.use_http()
            yield world


def file_name(number: int) -> str:
    return f"part{number % 100}/file{number}.py"


def generated_files(rng: random.Random, count: int) -> dict[str, str]:
    return {file_name(number): f"value = {rng.random()}\n" * 40 for number in range(count)}


async def add_repo(world: World, rng: random.Random, files: int = 100) -> Repo:
    repo = await world.github.add_repo("acme/api", generated_files(rng, files))
    repo.permissions[REVIEWER] = "write"
    world.config["repos"][repo.name] = {"test": "pytest {targets} --junitxml={report}"}
    return repo


@asynccontextmanager
async def bare_bolt(transport: str) -> AsyncIterator[SlackStandin]:
    async with SlackStandin() as slack:
        _set_the_scene(slack)
        app_token = "" if transport == "HTTP" else slack.app_token
        arguments = (slack.api_url, slack.bot_token, app_token, slack.signing_secret)
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "bench.bare_bolt", *arguments, stdout=asyncio.subprocess.PIPE, env={}
        )
        try:
            address = (await process.stdout.readline()).decode().strip()
            slack.request_url = address if transport == "HTTP" else None
            yield slack
        finally:
            process.kill()
            await process.wait()
