"""Whatever the sizes, a request is a history that a server takes, and holds the essentials and the news."""

from types import SimpleNamespace

import pytest

from engine.agent.cards import Cards
from engine.agent.loop import converse
from engine.agent.reading import Read
from engine.agent.role import News
from engine.agent.sizes import size_of
from engine.agent.tools import Tool
from engine.agent.transcript import Transcript
from engine.domain.audience import TEAM
from engine.domain.model import Completion, CutOff, Message, Mind, Overflow, Tokens, ToolCall
from engine.domain.policy import Policy
from engine.runtime import Run
from engine.store import agents
from engine.store.database import Database

STEPS = 14


class Reader:
    """A role that reads long texts, and hears some news at each step."""

    system_prompt, ceiling, steps_kept, takes_notes = "Work.", agents.Usage(99, 10**9), 8, True

    def __init__(self, filler):
        self.step, self._filler = 0, filler
        self.tools = [Tool("read", Read, self._read)]

    async def _read(self, arguments):
        return f"{self._filler} result {arguments.id}"

    async def essentials(self, room):
        return ["the mandate"]

    async def news(self):
        self.step += 1
        return (
            News(["the mandate"] * (self.step == 1) + [f"{self._filler} news {self.step}."])
            if self.step <= STEPS
            else None
        )

    async def settle(self, message):
        pass


class Window:
    """A model that refuses what is too long, and writes no notes."""

    name = "small"

    def __init__(self, role, size, is_cut=False):
        self._role, self._size, self._is_cut = role, size, is_cut
        self.taken, self.requests = [], 0

    async def complete(self, messages, tools, conversation=""):
        if size_of(messages) > self._size:
            raise Overflow("Too long.")
        if tools[0].name == "notes":
            return Completion(Message("assistant", ""), Tokens(0, 0, 0))
        self.requests += 1
        calls = [ToolCall(name := f"s{self._role.step}c{n}", "read", f'{{"id": "{name}"}}') for n in range(3)]
        completion = Completion(Message("assistant", "", tuple(calls)), Tokens(10, 0, 1))
        if self._is_cut:
            raise CutOff(completion)
        self.taken.append(messages)
        return completion


@pytest.fixture
async def talk(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/store.db")
    await database.migrate()
    async with database.write() as tx:
        await agents.add(tx, "worker:1")
    transcript = await Transcript.load(Run("worker:1", 0, database))
    cards = Cards(SimpleNamespace(database=database, redact=str, policy=Policy(people="members")), TEAM)

    async def talk(role, model, context_tokens):
        await converse(role, Mind("worker", model, context_tokens), transcript, cards)
        return transcript

    yield talk
    await database.close()


@pytest.mark.parametrize("filler", ["short", "a long line " * 3000, "很长的一行" * 3000], ids=["short", "long", "CJK"])
@pytest.mark.parametrize(("context_tokens", "window"), [(4000, 10**6), (100_000, 14_000)], ids=["told", "found out"])
async def test_each_request_has_the_mandate_the_news_and_the_last_results(talk, filler, context_tokens, window):
    model = Window(role := Reader(filler), window)
    await talk(role, model, context_tokens)

    assert len(model.taken) == STEPS and max(map(size_of, model.taken)) <= 14_500
    for step, messages in enumerate(model.taken, start=1):
        text = "\n".join(message.text for message in messages)
        assert "the mandate" in text and f"news {step}." in text
        assert step == 1 or all(f"result s{step - 1}c{number}" in text for number in range(3))
        calls = [call.id for message in messages for call in message.calls]
        assert calls == [message.call_id for message in messages if message.role == "tool"]


async def test_an_answer_that_is_cut_off_twice_is_a_step_and_all_its_tokens_count(talk):
    model = Window(role := Reader("short"), 10**6, is_cut=True)
    transcript = await talk(role, model, 100_000)

    assert transcript.usage == agents.Usage(STEPS, 11 * model.requests) and model.requests <= 2 * STEPS
    assert transcript.proven_room is None
