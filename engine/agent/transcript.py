"""An agent's append-only record, held in memory while its run lasts."""

from collections.abc import Collection

from engine.domain.model import Completion, Message
from engine.runtime import Run
from engine.store import agents

_INTERRUPTED = "Interrupted before a result came back. The call may or may not have had its effect; check first."


class Transcript:
    def __init__(self, run: Run, messages: list[Message], usage: agents.Usage) -> None:
        self.run = run
        self.messages = messages
        self.usage = usage

    @classmethod
    async def load(cls, run: Run) -> "Transcript":
        async with run.database.read() as reader:
            return cls(run, await agents.messages(reader, run.key), await agents.usage(reader, run.key))

    @property
    def characters(self) -> int:
        return sum(len(message.text) + sum(len(call.arguments) for call in message.calls) for message in self.messages)

    async def close_interrupted_calls(self) -> None:
        """Servers refuse a history in which a tool call has no result."""
        answered = set()
        for message in reversed(self.messages):
            if message.role != "tool":
                for call in message.calls:
                    if call.id not in answered:
                        await self.add_result(call.id, _INTERRUPTED)
                return
            answered.add(message.call_id)

    async def add_step(self, news: list[Message], completion: Completion, read: Collection[int]) -> None:
        """News is recorded only with the model's answer, so a request that fails leaves nothing behind."""
        added = [*news, completion.message]
        async with self.run.write() as tx:
            for message in added:
                await agents.append(tx, self.run.key, message)
            await agents.count_step(tx, self.run.key, completion.tokens.total)
            await agents.remove_items(tx, read)
        self.messages += added
        self.usage = agents.Usage(self.usage.steps + 1, self.usage.tokens + completion.tokens.total)

    async def count_lost_step(self) -> None:
        async with self.run.write() as tx:
            await agents.update(tx, self.run.key, steps=self.usage.steps + 1)
        self.usage = agents.Usage(self.usage.steps + 1, self.usage.tokens)

    async def add_result(self, call_id: str, text: str) -> None:
        result = Message("tool", text, call_id=call_id)
        async with self.run.write() as tx:
            await agents.append(tx, self.run.key, result)
        self.messages.append(result)

    async def start_afresh(self) -> None:
        async with self.run.write() as tx:
            await agents.forget(tx, self.run.key)
        self.messages = []
