"""The one loop that every role runs: tell the model the news, do what it asks, record both."""

from collections.abc import Awaitable, Callable

from engine.agent import tools
from engine.agent.cards import Cards
from engine.agent.context import Context
from engine.agent.role import Role
from engine.agent.transcript import Transcript
from engine.domain.errors import Refused
from engine.domain.model import Mind, NoAnswer


class OverBudget(Refused):
    pass


async def converse(
    role: Role,
    mind: Mind,
    transcript: Transcript,
    cards: Cards,
    tools_ready: Callable[[], Awaitable[object]] | None = None,
) -> None:
    context = Context(role, mind, transcript, cards)
    ranks = {tool.name: tool.rank for tool in role.tools}
    await transcript.close_interrupted_calls()
    while (news := await role.news()) is not None:
        if transcript.usage.steps >= role.ceiling.steps:
            raise OverBudget("I used up the steps that one request may take.")
        if transcript.usage.tokens >= role.ceiling.tokens:
            raise OverBudget("I used up the tokens that one request may take.")
        try:
            told, completion, shows = await context.ask(news)
        except NoAnswer:
            await transcript.count_lost_step()
            raise
        if tools_ready:  # Before the step is recorded, which would count as progress.
            try:
                await tools_ready()
            except Exception:
                await transcript.count_tokens(mind, completion.tokens)
                raise
        await transcript.add_step(mind, told, completion, news.read, shows)
        calls, room = sorted(completion.message.calls, key=lambda call: ranks.get(call.name, 0)), context.results_room
        for done, call in enumerate(calls):
            cards.limit_to(room // (len(calls) - done))
            result = await cards.inline(await tools.call(role.tools, call))
            await transcript.add_result(call.id, result, cards.take_shown())
            room -= len(result.encode())
        await role.settle(completion.message)
