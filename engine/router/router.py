"""The Router: one Transcript for each Audience, which takes its inbox in batches."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import structlog

from engine.agent import prompts
from engine.agent.cards import Cards
from engine.agent.loop import OverBudget, converse
from engine.agent.reading import Read, Reading
from engine.agent.role import News
from engine.agent.searching import Search, search
from engine.agent.sizes import BYTES_PER_TOKEN
from engine.agent.tools import Tool
from engine.agent.transcript import Transcript
from engine.domain.audience import Audience
from engine.domain.errors import Refused, StoreDown, Unavailable
from engine.domain.model import Message
from engine.domain.policy import Repo
from engine.domain.retries import backoff
from engine.router import board, items
from engine.router.actions import Desk, Reply, Route
from engine.router.items import OpenItem
from engine.router.requests import ChangePolicy, Remember, Requests
from engine.runtime import Fenced, Run
from engine.services import Services
from engine.store import agents
from engine.store.agents import Usage
from engine.tickets import history, mandates, speech

log = structlog.get_logger()

_BATCH, _BATCH_SHARE = 12, 0.2
_BUDGET = Usage(steps=10, tokens=400_000)
# After this many failures an item is taken alone, so that it holds up no other.
_ALONE = 2
_LOOKUPS = ("read", "search")
_WAITING_SHOWN = 50


async def route(services: Services, run: Run) -> None:
    transcript = None
    while due := await _due(run):
        batch = _batch_of(due, services.minds.router.context_tokens)
        transcript = transcript or await Transcript.load(run)
        await history.complete(services, [item.trigger for item in batch])
        repos = await mandates.reachable_repos(services, Audience.parse(run.subject))
        await _Turn(services, transcript, repos, batch, [item for item in due if item not in batch]).take()


async def _due(run: Run) -> list[OpenItem]:
    async with run.database.read() as reader:
        due = await items.load(reader, await agents.items(reader, run.key))
    return sorted(due, key=lambda item: (not item.is_request, item.is_chatter))


def _batch_of(due: list[OpenItem], context_tokens: int) -> list[OpenItem]:
    """As many as leave room for their neighbours and the board."""
    fresh = [item for item in due if item.inbox.failures < _ALONE][:_BATCH] or due[:1]
    room = context_tokens * BYTES_PER_TOKEN * _BATCH_SHARE
    return fresh[: max(1, sum(size <= room for size in accumulate(item.size for item in fresh)))]


class _Turn:
    """The Router's role in the loop, for one batch."""

    # All that outlasts a batch is in the store, where the board and `search` find it.
    takes_notes = False

    def __init__(
        self,
        services: Services,
        transcript: Transcript,
        repos: dict[str, Repo],
        batch: list[OpenItem],
        waiting: list[OpenItem],
    ) -> None:
        self._services = services
        self._transcript = transcript
        self._run = transcript.run
        self._batch = batch
        self._waiting = [item.name for item in waiting if item.is_request]
        self._audience = Audience.parse(self._run.subject)
        self._cards = Cards(services, self._audience)
        self._desk = desk = Desk(self._cards, self._run, list(repos), batch)
        self._has_begun = self._has_given_up = False
        self._objection = ""
        self.steps_kept = 0
        prompt = prompts.render(__file__, "router.md", repos=repos)
        self.system_prompt = prompts.with_instructions(prompt, services.policy.instructions.router)
        self.ceiling = Usage(transcript.usage.steps + _BUDGET.steps, transcript.usage.tokens + _BUDGET.tokens)
        requests = Requests(services, self._run, desk, list(repos))
        at_hand = [item.trigger.id for item in batch if not item.report]
        # A reply comes last, so that "On it!" or "Done!" cannot close a request before that is true.
        self.tools: list[Tool[Any]] = [
            Tool("route", Route, desk.route, rank=-1),
            Tool("reply", Reply, desk.reply),
            Tool("read", Read, Reading(self._cards).read),
            Tool("search", Search, lambda arguments: search(self._cards, arguments, without=at_hand)),
            Tool("remember", Remember, requests.remember, rank=-3),
            Tool("change_policy", ChangePolicy, requests.change_policy, rank=-2),
        ]

    async def take(self) -> None:
        try:
            await converse(self, self._services.minds.router, self._transcript, self._cards)
            await self._close_the_rest("My model gave no answer.")
        except Unavailable as error:
            await self._try_later(error)
        except OverBudget:
            await self._close_the_rest("My model gave no usable answer.")
        except Refused as error:
            # The fault may lie in something that the Transcript holds.
            if had_history := any(message.role == "assistant" for message in self._transcript.messages):
                opening = Message("user", await self._board(told=()))
                await self._transcript.begin_again([opening], self._cards.take_shown(), is_derived=False)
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
            return News([f"{objection}Still open: {', '.join(self._desk.open)}."])
        self._has_begun = True
        parts = [await self._board(self._transcript.messages), *await self._describe(self._batch)]
        if waiting := self._waiting:
            more = f" and {len(waiting) - _WAITING_SHOWN} more" * (len(waiting) > _WAITING_SHOWN)
            parts.append(f"Not open yet; they come in a later turn: {', '.join(waiting[:_WAITING_SHOWN])}{more}.")
        return News([*filter(None, parts)])

    async def essentials(self, room: int) -> list[str]:
        still_open = await self._describe(list(self._desk.open.values())) if self.steps_kept else []
        if not self._transcript.proven_room:
            return [await self._board(told=()), *still_open]
        return await self._cards.fit([await self._board(told=()), *still_open], room)

    async def _board(self, told: Sequence[Message]) -> str:
        async with self._run.database.read() as reader:
            return await board.changes(reader, self._cards, self._audience, self._batch, told)

    async def _describe(self, open_items: list[OpenItem]) -> list[str]:
        async with self._run.database.read() as reader:
            return await items.describe(reader, self._cards, open_items)

    async def settle(self, message: Message) -> None:
        self.steps_kept += 1
        if message.calls:
            is_settled = not self._desk.failed_for and not any(call.name in _LOOKUPS for call in message.calls)
            await self._desk.confirm(may_close=is_settled)
            return
        answerable = [item for item in self._batch if not item.is_chatter]
        if not message.text.strip() or all(item.is_chatter for item in self._desk.open.values()):
            self._has_given_up = True
        elif len(answerable) > 1:
            self._objection = "Plain text reaches nobody here. Use reply or route. "
        else:
            try:
                asks = message.text.rstrip().endswith(("?", "\uff1f"))
                await self._desk.reply(Reply(items=[answerable[0].name], text=message.text, asks=asks))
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
