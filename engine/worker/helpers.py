"""`delegate`: a helper runs the same loop in its Worker's sandbox, under the same Mandate and on the same budget."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from engine.agent import prompts
from engine.agent.cards import Cards
from engine.agent.jobs import Jobs
from engine.agent.loop import converse
from engine.agent.reading import Read, Reading
from engine.agent.role import News
from engine.agent.tools import Tool
from engine.agent.transcript import Transcript
from engine.domain.errors import Refused, Unavailable
from engine.domain.model import Message
from engine.domain.wording import one_line
from engine.domain.work import Ticket
from engine.services import Services
from engine.store.agents import Usage
from engine.worker.hands import Hands
from engine.workspace.commands import Finished, Output

_AT_ONCE = 4
_STEPS = 40
# So that the Worker can still use what its helpers found, and report.
_STEPS_SPARED, _TOKENS_SPARED = 10, 0.1


class Delegate(BaseModel):
    """Give a helper a part of the work that would fill your context or can run beside yours, such as a wide search.
    It shares your files and your budget, and knows only the repository's rules and what you write here.
    It runs as a job."""

    task: str = Field(min_length=1, max_length=8000, description="All that it must know, and what to bring back")


class ReadOutput(Read):
    """Read on in a long output (o7) from where it was cut."""


@dataclass(frozen=True)
class Crew:
    """What a Worker shares with its helpers."""

    services: Services
    ticket: Ticket
    transcript: Transcript
    jobs: Jobs
    ceiling: Callable[[], Usage]
    new_hands: Callable[[asyncio.Event], Hands]
    more_tools: Sequence[Tool[Any]]
    brief: Callable[[], Awaitable[list[str]]]

    async def delegate(self, arguments: Delegate) -> str:
        if self.jobs.helpers >= _AT_ONCE:
            raise Refused(f"{_AT_ONCE} helpers are at work. Wait for one.")
        if self.ceiling().steps - self.transcript.usage.steps <= _STEPS_SPARED:
            raise Refused("too few steps are left to share.")
        return self.jobs.adopt(partial(self._help, arguments.task))

    async def _help(self, task: str, name: str, output: Output) -> Finished:
        helper = _Helper(self, "\n\n".join([*await self.brief(), f"Your task:\n{task}"]))
        who = f"(a helper, on “{one_line(task, 60)}”)"
        try:
            await converse(helper, self.services.minds.worker, self.transcript.for_helper(name), helper.cards)
        except (Refused, Unavailable) as error:
            output.add(f"{error} `git status` shows what it has changed.".encode())
            return Finished(None, f"{who} did not finish", output)
        finally:
            await helper.hands.jobs.close()
        output.add((helper.result or "").encode(errors="replace"))
        return Finished(0, f"{who} reports", output)


class _Helper:
    steps_kept = 8
    takes_notes = True

    def __init__(self, crew: Crew, task: str) -> None:
        self._crew = crew
        self._task = task
        self._woken = asyncio.Event()
        self._steps = 0
        self._is_waiting = False
        self.result: str | None = None
        self.cards = Cards(crew.services, crew.ticket.audience, crew.ticket.id)
        self.hands = crew.new_hands(self._woken)
        self.system_prompt = prompts.with_instructions(
            prompts.render(__file__, "helper.md"), crew.services.policy.instructions.worker
        )
        self.tools: list[Tool[Any]] = [*self.hands.tools, Tool("read", ReadOutput, self._read), *crew.more_tools]

    @property
    def ceiling(self) -> Usage:
        whole = self._crew.ceiling()
        spared = int(self._crew.services.limits.tokens * _TOKENS_SPARED)
        return Usage(whole.steps - _STEPS_SPARED if self._steps < _STEPS else 0, whole.tokens - spared)

    async def _read(self, arguments: Read) -> str:
        # Anything else would reach the Worker by a way that an erasure cannot follow.
        if arguments.id.strip("[] ") not in self.cards.spilled:
            raise Refused("you can read only your own long outputs.")
        return await Reading(self.cards).read(arguments)

    async def essentials(self, room: int) -> list[str]:
        return await self.cards.fit([self._told_task()], room)

    def _told_task(self) -> str:
        # The Worker wrote it, so it is erased with the Worker's steps.
        self.cards.note(f"w{self._crew.ticket.id}", self._crew.ticket.audience)
        return self._task

    async def news(self) -> News | None:
        if self.result is not None:
            return None
        while not (results := await self.hands.take_results(self.cards)) and self._is_waiting:
            await self._woken.wait()
            self._woken.clear()
        parts = results if self._steps else [self._told_task()]
        if min(_STEPS - self._steps, self.ceiling.steps - self._crew.transcript.usage.steps) == 1:
            parts.append("This is your last step. Give your result now, with no tool call.")
        return self.hands.news(parts)

    async def settle(self, message: Message) -> None:
        self._steps += 1
        self._is_waiting = not message.calls and bool(self.hands.jobs.names)
        if not message.calls and not self._is_waiting:
            self.result = message.text
