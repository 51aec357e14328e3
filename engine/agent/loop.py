"""The one loop that every role runs: tell the model the news, do what it asks, record both."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from engine.agent import tools
from engine.agent.cards import Cards
from engine.agent.tools import Tool
from engine.agent.transcript import Transcript
from engine.domain.errors import Refused
from engine.domain.model import Message, Model, NoAnswer
from engine.store.agents import Usage


class OverBudget(Refused):
    pass


@dataclass(frozen=True)
class News:
    text: str = ""
    read: Sequence[int] = ()
    """Inbox items that count as read once the model has answered."""
    images: tuple[str, ...] = ()


class Role(Protocol):
    @property
    def system_prompt(self) -> str: ...

    @property
    def tools(self) -> Sequence[Tool[Any]]: ...

    @property
    def ceiling(self) -> Usage:
        """The totals at which the Transcript may take no further step."""

    async def news(self) -> News | None:
        """What has happened since the last step, or None if there is nothing more to do."""

    async def settle(self, message: Message) -> None:
        """Called once all of a message's tool calls have their results."""


async def converse(role: Role, model: Model, transcript: Transcript, cards: Cards) -> None:
    system = Message("system", role.system_prompt)
    specs = [tool.spec for tool in role.tools]
    first = {tool.name for tool in role.tools if tool.goes_first}
    await transcript.close_interrupted_calls()
    while (news := await role.news()) is not None:
        if transcript.usage.steps >= role.ceiling.steps:
            raise OverBudget("I used up the steps that one request may take.")
        if transcript.usage.tokens >= role.ceiling.tokens:
            raise OverBudget("I used up the tokens that one request may take.")
        told = [Message("user", news.text, images=news.images)] if news.text else []
        try:
            completion = await model.complete([system, *transcript.messages, *told], specs)
        except NoAnswer:
            await transcript.count_lost_step()
            raise
        await transcript.add_step(told, completion, news.read)
        for call in sorted(completion.message.calls, key=lambda call: call.name not in first):
            await transcript.add_result(call.id, await cards.inline(await tools.call(role.tools, call)))
        await role.settle(completion.message)
