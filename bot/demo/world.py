"""The real service, in its own process, between stand-ins for Slack, GitHub and the model.

The demo, the scenario tests and the benchmark all run in one of these.
"""

import asyncio
import os
import re
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import tomli_w

from engine.domain.errors import Refused
from integrations.standins.github import GitHubStandin
from integrations.standins.model import ModelStandin
from integrations.standins.model.exchange import Brain
from integrations.standins.slack import SlackStandin

# What the service needs from the user's environment to find programs and a container engine. No secret.
_INHERITED = re.compile(
    r"PATH|HOME|TMPDIR|LANG|LC_\w+|XDG_\w+|DOCKER_\w+|CONTAINER_HOST|SSL_CERT_\w+|(?i:https?_proxy)"
)
_READY = re.compile(r"Hushfix is ready.*address=(\S+)")
_STOP_SECONDS = 30
LONGEST_LINE = 2**24


def inherited_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}


async def spawn_hushfix(
    arguments: Sequence[str], folder: Path, environment: Mapping[str, str], stdin: int
) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "bot", *arguments),
        cwd=folder,
        env=environment,
        stdin=stdin,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        limit=LONGEST_LINE,
    )


class World:
    """Change `config`, `environment` and `spawn` as you like, then `start`."""

    def __init__(self, folder: Path, slack: SlackStandin, github: GitHubStandin, model: ModelStandin) -> None:
        self.folder = folder
        self.slack = slack
        self.github = github
        self.model = model
        self.config: dict[str, Any] = {
            "port": 0,
            "models": {"router": "light", "worker": "strong"},
            "policy": {"people": "members"},
            "repos": {},
            "github": {},
            "git": {},
            "limits": {},
            "sandbox": {},
        }
        self.environment = inherited_environment() | {
            "no_proxy": "127.0.0.1,localhost",
            "HUSHFIX_HOME": str(folder / "state"),
            "SLACK_API_URL": slack.api_url,
            "SLACK_BOT_TOKEN": slack.bot_token,
            "SLACK_APP_TOKEN": slack.app_token,
            "GITHUB_API_URL": github.api_url,
            "GITHUB_TOKEN": github.token,
            "OPENAI_BASE_URL": model.base_url,
            "OPENAI_API_KEY": model.api_key,
        }
        self.spawn = spawn_hushfix
        self.address = ""
        self.log: list[str] = []
        self.logged = asyncio.Condition()
        self._process: asyncio.subprocess.Process | None = None

    def use_http(self) -> None:
        del self.environment["SLACK_APP_TOKEN"]
        self.environment["SLACK_SIGNING_SECRET"] = self.slack.signing_secret

    def use_webhook(self) -> None:
        self.environment["GITHUB_WEBHOOK_SECRET"] = self.github.webhook_secret

    def use_github_app(self) -> None:
        del self.environment["GITHUB_TOKEN"]
        self.environment |= {"GITHUB_APP_ID": self.github.app_id, "GITHUB_PRIVATE_KEY": self.github.private_key}

    async def command(
        self,
        *arguments: str,
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        stdin: int = asyncio.subprocess.DEVNULL,
    ) -> asyncio.subprocess.Process:
        """Run `hushfix` beside the service, or in another `folder` and `environment`. `stdin` is a descriptor."""
        (self.folder / "hushfix.toml").write_text(tomli_w.dumps(self.config), encoding="utf-8")
        environment = self.environment if environment is None else environment
        return await self.spawn(arguments, folder or self.folder, environment, stdin)

    async def start(self) -> None:
        """Raises `Refused` with what the service said if it does not come up."""
        self._process = process = await self.command("up")
        ready: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._reader = asyncio.create_task(self._read_log(process, ready))
        self.address = await ready
        if "SLACK_APP_TOKEN" not in self.environment:
            self.slack.request_url = f"{self.address}/slack/events"
        if "GITHUB_WEBHOOK_SECRET" in self.environment:
            self.github.webhook_url = f"{self.address}/github/webhook"

    async def _read_log(self, process: asyncio.subprocess.Process, ready: asyncio.Future[str]) -> None:
        assert process.stdout is not None
        first = len(self.log)
        async for line in process.stdout:
            self.log.append(line.decode(errors="replace").rstrip())
            if not ready.done() and (found := _READY.search(self.log[-1])):
                ready.set_result(found[1])
            async with self.logged:
                self.logged.notify_all()
        if not ready.done():
            ready.set_exception(Refused("\n".join(self.log[first:]).removeprefix("hushfix: ")))

    async def until_logged(self, pattern: str, times: int = 1, timeout: float = 60) -> None:
        async with asyncio.timeout(timeout), self.logged:
            await self.logged.wait_for(lambda: sum(bool(re.search(pattern, line)) for line in self.log) >= times)

    @property
    def is_running(self) -> bool:
        return self._process is not None and not self._reader.done()

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    async def until_ended(self) -> None:
        if self.is_running:
            await asyncio.wait([self._reader])

    async def stop(self, how: signal.Signals = signal.SIGTERM) -> int | None:
        """Returns the service's exit status."""
        if (process := self._process) is None:
            return None
        self._process = None
        try:
            if process.returncode is None:
                process.send_signal(how)
            async with asyncio.timeout(_STOP_SECONDS):
                await self._reader
        except TimeoutError:
            process.kill()
        return await process.wait()


@asynccontextmanager
async def open_world(
    folder: Path, brain: Brain, github_type: type[GitHubStandin] = GitHubStandin, **github_options: Any
) -> AsyncIterator[World]:
    async with (
        SlackStandin() as slack,
        github_type(folder / "github", **github_options) as github,
        ModelStandin(brain) as model,
    ):
        world = World(folder, slack, github, model)
        try:
            yield world
        finally:
            await world.stop()
