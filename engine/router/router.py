"""The Router: one Transcript for each Audience, which takes its inbox in batches."""

from typing import Any

import structlog

from engine.agent import prompts
from engine.agent.cards import Cards
from engine.agent.loop import News, OverBudget, converse
from engine.agent.tools import Tool
from engine.agent.transcript import Transcript
from engine.domain.audience import Audience
from engine.domain.errors import Refused, StoreDown, Unavailable
from engine.domain.model import Message
from engine.domain.policy import Repo
from engine.domain.retries import backoff
from engine.router import items
from engine.router.actions import Desk, Reply, Route
from engine.router.items import OpenItem
from engine.runtime import Fenced, Run
from engine.services import Services
from engine.store import agents
from engine.store.agents import Usage
from engine.tickets import history, mandates, speech

log = structlog.get_logger()

_BATCH = 12
_BUDGET = Usage(steps=6, tokens=400_000)
# After this many failures an item is taken alone, so that it holds up no other.
_ALONE = 2
# Each batch brings its own board and context, so little is lost when the Transcript starts afresh.
_TRANSCRIPT_CHARACTERS = 40_000


async def route(services: Services, run: Run) -> None:
    transcript = None
    while batch := await _next_batch(run):
        transcript = transcript or await Transcript.load(run)
        if transcript.characters > _TRANSCRIPT_CHARACTERS:
            await transcript.start_afresh()
        await history.complete(services, [item.trigger for item in batch])
        repos = await mandates.reachable_repos(services, Audience.parse(run.subject))
        await _Turn(services, transcript, repos, batch).take()


async def _next_batch(run: Run) -> list[OpenItem]:
    async with run.database.read() as reader:
        due = await items.load(reader, await agents.items(reader, run.key))
    due.sort(key=lambda item: (not item.is_request, item.is_chatter))
    return [item for item in due if item.inbox.failures < _ALONE][:_BATCH] or due[:1]


class _Turn:
    """The Router's role in the loop, for one batch."""

    def __init__(
        self, services: Services, transcript: Transcript, repos: dict[str, Repo], batch: list[OpenItem]
    ) -> None:
        self._services = services
        self._transcript = transcript
        self._run = transcript.run
        self._batch = batch
        self._cards = Cards(services, Audience.parse(self._run.subject))
        self._desk = Desk(services, self._run, list(repos), batch)
        self._has_begun = self._has_given_up = False
        self._objection = ""
        self.system_prompt = prompts.render(__file__, "router.md", repos=repos)
        self.ceiling = Usage(transcript.usage.steps + _BUDGET.steps, transcript.usage.tokens + _BUDGET.tokens)
        self.tools: list[Tool[Any]] = [
            # First, so that "On it!" beside an accept cannot close the request before the work has begun.
            Tool("route", Route, self._desk.route, goes_first=True),
            Tool("reply", Reply, self._desk.reply),
            self._cards.read_tool,
        ]

    async def take(self) -> None:
        try:
            await converse(self, self._services.minds.router.model, self._transcript, self._cards)
            await self._close_the_rest("My model gave no answer.")
        except Unavailable as error:
            await self._try_later(error)
        except OverBudget:
            await self._close_the_rest("My model gave no usable answer.")
        except Refused as error:
            # The fault may lie in what the Transcript holds, as when it outgrows a small model's context.
            had_history = bool(self._transcript.messages)
            await self._transcript.start_afresh()
            await self._close_the_rest(str(error), retry=had_history)
        except (Fenced, StoreDown):
            raise
        except Exception:
            log.exception("The Router's turn failed")
            await self._close_the_rest("An internal error stopped me.", retry=True)

    async def news(self) -> News | None:
        if not self._desk.open or self._has_given_up:
            return None
        if self._has_begun:
            objection, self._objection = self._objection, ""
            return News(f"{objection}Still open: {', '.join(self._desk.open)}.")
        self._has_begun = True
        async with self._run.database.read() as reader:
            return News(await items.describe(reader, self._cards, self._batch))

    async def settle(self, message: Message) -> None:
        if message.calls:
            return
        answerable = [item for item in self._batch if not item.is_chatter]
        if not message.text.strip() or all(item.is_chatter for item in self._desk.open.values()):
            self._has_given_up = True
        elif len(answerable) > 1:
            self._objection = "Plain text reaches nobody here. Use reply or route. "
        else:
            try:
                await self._desk.reply(Reply(items=[answerable[0].name], text=message.text))
            except Refused as refusal:
                self._objection = f"Error: {refusal} "

    async def _close_the_rest(self, reason: str, retry: bool = False) -> None:
        for item in list(self._desk.open.values()):
            may_be_blameless = retry or (len(self._batch) > 1 and item.is_request)
            if may_be_blameless and not item.report and item.inbox.failures < _ALONE:
                async with self._run.write() as tx:
                    await agents.postpone(tx, [item.inbox.id], _ALONE, 0)
            else:
                await self._desk.close_without_model(item, reason)

    async def _try_later(self, error: Unavailable) -> None:
        for report in [item for item in self._desk.open.values() if item.report]:
            await self._desk.close_without_model(report, str(error))
        if waiting := list(self._desk.open.values()):
            failures = max(item.inbox.failures for item in waiting) + 1
            delay = backoff(failures, error.retry_after)
            requests = [item.trigger for item in waiting if item.is_request]
            async with self._run.write() as tx:
                await agents.postpone(tx, [item.inbox.id for item in waiting], failures, delay)
                await self._services.runtime.wake_later(tx, self._run.key, delay)
                await speech.tell_of_outage(self._services, tx, error, failures, requests)
