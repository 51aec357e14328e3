"""The tools that act in a sandbox, for a Worker and for each of its helpers."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field

from engine.agent.cards import Cards
from engine.agent.jobs import Jobs
from engine.agent.role import News
from engine.agent.tools import Tool
from engine.domain.machine import Sandbox
from engine.worker.files import EditFile, Files, ReadFile, WriteFile

_JOB_RESULTS = 12_000

Command = Annotated[str, Field(max_length=30_000, pattern=r"^[^\x00]*$")]


class Bash(BaseModel):
    """Run a command in /workspace, in a new shell with no input. If it takes over 5 seconds it goes on as a
    job, and its result comes later."""

    command: Command


class StopJob(BaseModel):
    """Kill a job with its children, and get its output."""

    job: str


class Hands:
    def __init__(
        self, sandbox: Sandbox, seconds: float, woken: asyncio.Event, first_job: int, on_change: Callable[[], None]
    ) -> None:
        self.jobs = Jobs(sandbox, seconds, woken, first_job)
        self.files = Files(sandbox)
        self._on_change = on_change
        self.tools: list[Tool[Any]] = [
            Tool("bash", Bash, lambda arguments: self._changing(self.jobs.start(arguments.command))),
            Tool("stop_job", StopJob, lambda arguments: self._changing(self.jobs.stop(arguments.job))),
            Tool("read_file", ReadFile, self.files.read),
            Tool("write_file", WriteFile, lambda arguments: self._changing(self.files.write(arguments))),
            Tool("edit_file", EditFile, lambda arguments: self._changing(self.files.edit(arguments))),
        ]

    async def _changing(self, call: Awaitable[str]) -> str:
        result = await call
        self._on_change()
        return result

    async def take_results(self, cards: Cards) -> list[str]:
        if results := self.jobs.take_results():
            self._on_change()
        return await cards.fit(results, _JOB_RESULTS)

    def news(self, parts: list[str], read: Sequence[int] = ()) -> News:
        """With the images that have been looked at."""
        images = tuple(self.files.images)
        self.files.images.clear()
        return News(parts or ["Here is what you looked at."] * bool(images), read, images)
